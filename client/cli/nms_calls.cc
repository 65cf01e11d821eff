#include "cli/nms_calls.h"

#include <algorithm>

#include "cli/calls.h"

namespace winnow::cli {

NmsOptions options_for(const files::Boxes& input, const NmsArguments& arguments, const OutputFlags& output,
                       const std::function<void(const std::string&)>& on_absent_class) {
  NmsOptions options = arguments.options;
  options.box_format = input.format;
  options.return_overlap = output.explain;
  options.return_keeper = output.explain || (!output.svg_path.empty() && !is_soft(options.method)) ||
                          (!output.rows_path.empty() && is_merging(options.method));
  options.per_class = per_class_of(arguments.classes, [&](const std::string& name) -> std::optional<int64_t> {
    const auto found = std::find(input.class_names.begin(), input.class_names.end(), name);
    if (found != input.class_names.end()) return found - input.class_names.begin();
    on_absent_class(name);
    return std::nullopt;
  });
  return options;
}

void suppress(Engine& engine, NmsReport& report, const std::string& file_name) {
  const files::Boxes& input = report.input;
  std::vector<NmsFrame> frames;
  std::vector<size_t> bytes;
  for (const files::Image& image : input.images) {
    const NmsFrame& frame = frames.emplace_back(input.frame(image));
    bytes.push_back(frame.boxes.bytes() + frame.scores.bytes() + frame.classes.value_or(ArrayView()).bytes() +
                    frame.tiles.size_bytes());
  }
  const auto call = [&](size_t first, size_t count) {
    NmsReply reply = engine.nms_frames(std::span(frames).subspan(first, count), report.options);
    if (reply.frames.size() != count) throw Error(Code::kInternal, "the server did not answer every frame");
    std::move(reply.frames.begin(), reply.frames.end(), std::back_inserter(report.results));
    return reply.execution;
  };
  const auto place = [&](size_t image, std::optional<size_t> row) {
    if (row && *row < input.images[image].count)
      return concat(file_name, ": ", input.source->place_of(report.file_row({image, *row})));
    return input.names_images() ? concat(file_name, ": image ", files::quote(input.images[image].name)) : file_name;
  };
  report.execution = call_in_batches(engine, {bytes, std::span(report.options.per_class).size_bytes(), call, place});
}

}  // namespace winnow::cli
