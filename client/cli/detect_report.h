#pragma once

// The forms in which winnow detect says what it found.

#include "cli/print.h"

namespace winnow::cli {

Summary summary_of(const DetectReply& reply);
/// Its columns are ones that winnow nms reads.
Sheet detections_sheet(const DetectReply& reply, bool is_scene);
std::string json_of(const DetectReply& reply, bool is_scene);
void write_svg(std::ostream& out, const Detections& found, const std::string& title);

}  // namespace winnow::cli
