#include <iostream>

#include "cli/calls.h"
#include "cli/detect_report.h"
#include "cli/terminal.h"

namespace winnow::cli {
namespace {

size_t images_in(const Tensor& head) { return head.shape[0]; }

size_t bytes_per_image(const Tensor& head) { return head.data.size() / images_in(head); }

TensorView images_of(const Tensor& head, size_t first, size_t count) {
  const size_t bytes = bytes_per_image(head);
  return {{head.data.data() + first * bytes, count * bytes / size_of(head.dtype), head.dtype},
          {static_cast<int64_t>(count), head.shape[1], head.shape[2]}};
}

std::optional<Tensor> read_scores(const DetectArguments& arguments) {
  if (arguments.scores_path.empty()) return std::nullopt;
  files::ReadOptions options = arguments.file.read;
  options.shape = arguments.scores_shape;
  if (!options.shape) options.dtype.reset();
  return read_aloud(files::read_head, arguments.scores_path, options);
}

DetectReply detect(Client& client, const Tensor& head, const DetectArguments& arguments) {
  const std::string name = files::name_of(arguments.file.path);
  const std::optional<Tensor> scores = read_scores(arguments);
  const std::vector<ImageSize>& sizes = arguments.image_sizes;
  const size_t images = images_in(head);
  if (scores && images_in(*scores) != images)
    throw invalid_argument(name, " has ", images, " images, but --scores has ", images_in(*scores));
  if (sizes.size() > 1 && sizes.size() != images)
    throw invalid_argument(name, " has ", images, " images, but --image-size is given ", sizes.size(), " times");

  DetectOptions options = arguments.options;
  options.nms.per_class = per_class_of(arguments.classes, [](const std::string& text) {
    const std::optional<int64_t> id = files::number_in<int64_t>(text);
    return id ? id : throw invalid_argument("a head's classes are numbers, and ", files::quote(text), " is not one");
  });

  DetectReply all;
  const auto call = [&](size_t first, size_t count) {
    DetectInput input{images_of(head, first, count)};
    if (scores) input.scores = images_of(*scores, first, count);
    const std::span<const ImageSize> own = sizes.size() > 1 ? std::span(sizes).subspan(first, count) : std::span(sizes);
    input.image_sizes.assign(own.begin(), own.end());
    DetectReply reply = client.detect(input, options);
    if (reply.images.size() != count) throw Error(Code::kInternal, "the server did not answer every image");
    std::move(reply.images.begin(), reply.images.end(), std::back_inserter(all.images));
    return reply.execution;
  };
  const std::vector<size_t> bytes(images, bytes_per_image(head) + (scores ? bytes_per_image(*scores) : 0));
  const auto place = [&name](size_t image, std::optional<size_t> anchor) {
    return concat(name, ": image ", image, anchor ? concat(": anchor ", *anchor) : "");
  };
  all.execution = call_in_turn(client, {bytes, std::span(options.nms.per_class).size_bytes(), call, place});
  return all;
}

size_t image_to_draw(size_t images, const OutputFlags& output) {
  if (!output.svg_image && images > 1) note("drawing only image 0; --svg-image chooses another");
  const std::optional<size_t> image = files::number_in<size_t>(output.svg_image.value_or("0"));
  if (!image || *image >= images) throw invalid_argument("--svg-image must be a number from 0 to ", images - 1);
  return *image;
}

}  // namespace

void run_detect(Client& client, const DetectArguments& arguments, const OutputFlags& output) {
  check_extension(output.rows_path, ".csv");
  const Tensor head = read_aloud(files::read_head, arguments.file.path, arguments.file.read);
  const size_t drawn = output.svg_path.empty() ? 0 : image_to_draw(images_in(head), output);

  const DetectReply reply = detect(client, head, arguments);

  if (!output.svg_path.empty()) {
    const std::string title = concat(files::name_of(arguments.file.path), ", image ", drawn);
    write_file(output.svg_path, [&](std::ostream& out) { write_svg(out, reply.images[drawn], title); });
  }
  if (!output.rows_path.empty())
    write_file(output.rows_path, [&](std::ostream& out) { write_csv(out, detections_sheet(reply)); });
  if (output.json) {
    std::cout << json_of(reply) << '\n';
    return;
  }
  if (wants_table(output)) print_sheet(std::cout, detections_sheet(reply));
  print_summary(summary_of(reply), output);
}

}  // namespace winnow::cli
