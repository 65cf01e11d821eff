#pragma once

// The forms in which winnow detect says what it found.

#include "cli/json_output.h"
#include "cli/print.h"

namespace winnow::cli {

Summary summary_of(const DetectReply& reply);
/// A row for each detection, in columns that winnow nms can read.
Sheet detections_sheet(const DetectReply& reply, bool is_scene);
Json json_of(const DetectReply& reply, bool is_scene);
/// Writes COCO results. `ids` are those of the images; if there are none, their numbers stand in.
void write_coco(std::ostream& out, const DetectReply& reply, std::span<const std::string> ids);
void write_svg(std::ostream& out, const Detections& found, const std::string& title);

}  // namespace winnow::cli
