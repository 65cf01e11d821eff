#pragma once

// The forms in which winnow detect says what it found.

#include "cli/print.h"

namespace winnow::cli {

Summary summary_of(const DetectReply& reply);
/// Its columns are ones that winnow nms reads.
Sheet detections_sheet(const DetectReply& reply, bool is_scene);
std::string json_of(const DetectReply& reply, bool is_scene);
/// As COCO results. `ids` are those of the images; if there are none, their numbers stand in.
void write_coco(std::ostream& out, const DetectReply& reply, std::span<const std::string> ids);
void write_svg(std::ostream& out, const Detections& found, const std::string& title);

}  // namespace winnow::cli
