#include <algorithm>
#include <iostream>

#include "cli/calls.h"
#include "cli/nms_calls.h"
#include "cli/terminal.h"

namespace winnow::cli {
namespace {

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

void run_nms(Engine& engine, const NmsArguments& arguments, const OutputFlags& output) {
  const std::string name = files::name_of(arguments.paths[0]);
  NmsReport report{read_with_progress(files::read_boxes, arguments.paths[0], arguments.read)};
  const files::Boxes& input = report.input;
  report.options = options_for(input, arguments, output, [&name](const std::string& absent) {
    note(concat(name, ": no row is of class ", files::quote(absent)));
  });
  check_extension(output.rows_path, input.source->extension());
  const size_t drawn = output.svg_path.empty() ? 0 : image_to_draw(input, output);

  suppress(engine, report, name);

  note_warnings(report.results, name);
  if (!output.svg_path.empty()) {
    const std::string title = input.names_images() ? concat(name, ", image ", input.images[drawn].name) : name;
    write_file(output.svg_path, [&](std::ostream& out) { write_svg(out, report, drawn, title); });
  }
  if (!output.rows_path.empty())
    write_file(output.rows_path, [&](std::ostream& out) { input.source->write(out, kept_rows(report)); });
  if (output.json) return print_json(std::cout, json_of(report));
  if (wants_table(output)) print_sheet(std::cout, kept_sheet(report));
  if (output.explain) print_sheet(std::cout << (wants_table(output) ? "\n" : ""), explanation_sheet(report));
  print_summary(summary_of(report), output);
}

}  // namespace winnow::cli
