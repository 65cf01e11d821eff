#include <iostream>

#include "cli/calls.h"
#include "cli/detect_report.h"
#include "cli/terminal.h"

namespace winnow::cli {
namespace {

/// The tensors that the files hold.
class HeadFiles {
 public:
  explicit HeadFiles(const DetectArguments& arguments) : arguments_(arguments) {
    const auto read = has_maps() ? files::read_map : files::read_head;
    for (const std::string& path : arguments.paths) boxes_.push_back(read_with_progress(read, path, arguments.read));
    files::ReadOptions options = arguments.read;
    options.shape = arguments.scores_shape;
    if (!options.shape) options.dtype.reset();
    for (const std::string& path : arguments.scores_paths) scores_.push_back(read_with_progress(read, path, options));
    options.shape.reset();
    options.dtype.reset();
    if (!arguments.priors_path.empty()) priors_ = read_with_progress(files::read_head, arguments.priors_path, options);
    if (!arguments.prototypes_path.empty())
      prototypes_ = read_with_progress(files::read_map, arguments.prototypes_path, options);

    for (size_t i = 0; i < boxes_.size(); ++i)
      check_count(boxes_[i].shape[0], files::name_of(arguments.paths[i]) + " has ", "");
    for (const Tensor& scores : scores_) check_count(scores.shape[0], "--scores has ", "");
    if (priors_ && priors_->shape[0] > 1) check_count(priors_->shape[0], "--priors has ", "");
    if (prototypes_) check_count(prototypes_->shape[0], "--prototypes has ", "");
    if (is_one_list()) return;
    if (arguments.image_sizes.size() > 1) check_count(arguments.image_sizes.size(), "--image-size is given ", " times");
    if (arguments.transforms.size() > 1) check_count(arguments.transforms.size(), "--transform is given ", " times");
  }

  std::string name() const { return files::name_of(arguments_.paths[0]); }
  bool is_one_list() const { return arguments_.options.layout == Layout::kYolov7EndToEnd; }
  size_t images() const { return boxes_[0].shape[0]; }

  DetectInput part(size_t first, size_t count) const {
    const auto of_tensor = [&](const Tensor& tensor) {
      TensorView view(tensor);
      if (tensor.shape[0] == 1) return view;
      const size_t bytes = tensor.data.size() / tensor.shape[0];
      view.elements = {tensor.data.data() + first * bytes, count * bytes / size_of(tensor.dtype), tensor.dtype};
      view.shape[0] = static_cast<int64_t>(count);
      return view;
    };
    const auto of_list = [&]<class T>(const std::vector<T>& list) {
      return list.size() <= 1 || count == images() ? list
                                                   : std::vector<T>(list.data() + first, list.data() + first + count);
    };
    DetectInput input{.head = {},
                      .image_sizes = of_list(arguments_.image_sizes),
                      .transforms = of_list(arguments_.transforms),
                      .tile_offsets = arguments_.tile_offsets};
    for (size_t i = 0; has_maps() && i < boxes_.size(); ++i)
      input.maps.push_back({of_tensor(boxes_[i]), of_tensor(scores_[i])});
    if (!has_maps()) input.head = of_tensor(boxes_[0]);
    if (!has_maps() && !scores_.empty()) input.scores = of_tensor(scores_[0]);
    if (priors_) input.priors = of_tensor(*priors_);
    if (prototypes_) input.prototypes = of_tensor(*prototypes_);
    return input;
  }

 private:
  bool has_maps() const { return arguments_.options.layout == Layout::kYolov8Strides; }

  void check_count(size_t count, const std::string& before, const char* after) const {
    if (count != images()) throw invalid_argument(name(), " has ", images(), " images, but ", before, count, after);
  }

  const DetectArguments& arguments_;
  std::vector<Tensor> boxes_, scores_;
  std::optional<Tensor> priors_, prototypes_;
};

DetectReply detect(Engine& engine, const HeadFiles& head, const DetectArguments& arguments) {
  DetectOptions options = arguments.options;
  options.nms.per_class = per_class_of(arguments.classes, [](const std::string& text) {
    const std::optional<int64_t> id = files::number_in<int64_t>(text);
    return id ? id : throw invalid_argument("a head's classes are numbers, and ", files::quote(text), " is not one");
  });

  const bool needs_one_call = head.is_one_list() || options.merge;
  DetectReply all;
  const auto call = [&](size_t first, size_t count) {
    DetectReply reply = engine.detect(head.part(first, count), options);
    if (reply.images.empty() || (!needs_one_call && reply.images.size() != count))
      throw Error(Code::kInternal, "the server did not answer every image");
    std::move(reply.images.begin(), reply.images.end(), std::back_inserter(all.images));
    return reply.execution;
  };
  size_t image_bytes = 0;
  const DetectInput one = head.part(0, 1);
  for_each_tensor(one, [&image_bytes](const TensorView& tensor) { image_bytes += tensor.elements.bytes(); });
  const auto place = [&head](size_t image, std::optional<size_t> anchor) {
    return concat(head.name(), ": image ", image, anchor ? concat(": anchor ", *anchor) : "");
  };
  const std::vector<size_t> bytes(head.images(), image_bytes);
  all.execution =
      call_in_batches(engine, {bytes, std::span(options.nms.per_class).size_bytes(), call, place, needs_one_call});
  return all;
}

size_t image_to_draw(size_t images, const OutputFlags& output) {
  if (!output.svg_image && images > 1) note("drawing only image 0; --svg-image chooses another");
  const std::optional<size_t> image = files::number_in<size_t>(output.svg_image.value_or("0"));
  if (!image || *image >= images) throw invalid_argument("--svg-image must be a number from 0 to ", images - 1);
  return *image;
}

}  // namespace

void run_detect(Engine& engine, const DetectArguments& arguments, const OutputFlags& output) {
  if (!output.writes_json_file()) check_extension(output.rows_path, ".csv");
  const HeadFiles head(arguments);

  const DetectReply reply = detect(engine, head, arguments);

  note_warnings(reply.images, head.name());
  const bool is_scene = arguments.options.merge.has_value();
  if (!output.svg_path.empty()) {
    const size_t drawn = image_to_draw(reply.images.size(), output);
    const std::string title = is_scene ? head.name() : concat(head.name(), ", image ", drawn);
    write_file(output.svg_path, [&](std::ostream& out) { write_svg(out, reply.images[drawn], title); });
  }
  if (output.writes_json_file()) {
    write_file(output.rows_path, [&](std::ostream& out) { write_coco(out, reply, arguments.image_ids); });
  } else if (!output.rows_path.empty()) {
    write_file(output.rows_path, [&](std::ostream& out) { write_csv(out, detections_sheet(reply, is_scene)); });
  }
  if (output.json) return print_json(std::cout, json_of(reply, is_scene));
  if (wants_table(output)) print_sheet(std::cout, detections_sheet(reply, is_scene));
  print_summary(summary_of(reply), output);
}

}  // namespace winnow::cli
