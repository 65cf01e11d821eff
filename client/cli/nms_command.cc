#include <algorithm>
#include <iostream>

#include "cli/calls.h"
#include "cli/nms_report.h"
#include "cli/terminal.h"

namespace winnow::cli {
namespace {

NmsOptions options_for(const files::Boxes& input, const NmsArguments& arguments, const OutputFlags& output) {
  NmsOptions options = arguments.options;
  options.box_format = input.format;
  options.return_overlap = output.explain;
  options.return_keeper = output.explain || (!output.svg_path.empty() && !is_soft(options.method)) ||
                          (!output.rows_path.empty() && is_merging(options.method));
  options.per_class = per_class_of(arguments.classes, [&](const std::string& name) -> std::optional<int64_t> {
    const auto found = std::find(input.class_names.begin(), input.class_names.end(), name);
    if (found != input.class_names.end()) return found - input.class_names.begin();
    note(concat(files::name_of(arguments.file.path), ": no row is of class ", files::quote(name)));
    return std::nullopt;
  });
  return options;
}

void suppress(Client& client, NmsReport& report, const std::string& file_name) {
  const files::Boxes& input = report.input;
  std::vector<NmsFrame> frames;
  std::vector<size_t> bytes;
  for (const files::Image& image : input.images) {
    const NmsFrame& frame = frames.emplace_back(input.frame(image));
    bytes.push_back(frame.boxes.bytes() + frame.scores.bytes() + frame.classes.value_or(ArrayView()).bytes() +
                    frame.tiles.size_bytes());
  }
  const auto call = [&](size_t first, size_t count) {
    NmsReply reply = client.nms_frames(std::span(frames).subspan(first, count), report.options);
    if (reply.frames.size() != count) throw Error(Code::kInternal, "the server did not answer every frame");
    std::move(reply.frames.begin(), reply.frames.end(), std::back_inserter(report.results));
    return reply.execution;
  };
  const auto place = [&](size_t image, std::optional<size_t> row) {
    if (row && *row < input.images[image].count)
      return concat(file_name, ": ", input.source->place_of(report.file_row({image, *row})));
    return input.names_images() ? concat(file_name, ": image ", files::quote(input.images[image].name)) : file_name;
  };
  report.execution = call_in_turn(client, {bytes, std::span(report.options.per_class).size_bytes(), call, place});
}

size_t image_to_draw(const files::Boxes& input, const OutputFlags& output) {
  if (!output.svg_image) {
    if (input.images.size() > 1)
      note(concat("drawing only image ", files::quote(input.images[0].name), "; --svg-image chooses another"));
    return 0;
  }
  const auto found = std::find_if(input.images.begin(), input.images.end(), [&output](const files::Image& image) {
    return image.name == files::composed(*output.svg_image);
  });
  if (found == input.images.end())
    throw invalid_argument("--svg-image: no row is of image ", files::quote(*output.svg_image));
  return found - input.images.begin();
}

}  // namespace

void run_nms(Client& client, const NmsArguments& arguments, const OutputFlags& output) {
  const std::string name = files::name_of(arguments.file.path);
  NmsReport report{read_aloud(files::read_boxes, arguments.file.path, arguments.file.read)};
  const files::Boxes& input = report.input;
  report.options = options_for(input, arguments, output);
  check_extension(output.rows_path, input.source->extension());
  const size_t drawn = output.svg_path.empty() ? 0 : image_to_draw(input, output);

  suppress(client, report, name);

  note_warnings(report.results, name);
  if (!output.svg_path.empty()) {
    const std::string title = input.names_images() ? concat(name, ", image ", input.images[drawn].name) : name;
    write_file(output.svg_path, [&](std::ostream& out) { write_svg(out, report, drawn, title); });
  }
  if (!output.rows_path.empty())
    write_file(output.rows_path, [&](std::ostream& out) { input.source->write(out, kept_rows(report)); });
  if (output.json) {
    std::cout << json_of(report) << '\n';
    return;
  }
  if (wants_table(output)) print_sheet(std::cout, kept_sheet(report));
  if (output.explain) print_sheet(std::cout << (wants_table(output) ? "\n" : ""), explanation_sheet(report));
  print_summary(summary_of(report), output);
}

}  // namespace winnow::cli
