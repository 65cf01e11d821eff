#pragma once

// From a file's boxes to the results of NMS.

#include "cli/nms_report.h"

namespace winnow::cli {

/// `on_absent_class` is told of each class that a flag names and the file lacks.
NmsOptions options_for(const files::Boxes& input, const NmsArguments& arguments, const OutputFlags& output,
                       const std::function<void(const std::string&)>& on_absent_class);

/// Fills in the report's results.
void suppress(Engine& engine, NmsReport& report, const std::string& file_name);

}  // namespace winnow::cli
