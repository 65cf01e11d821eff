#include "detect/request.h"

#include <algorithm>
#include <cmath>

#include "detect/options.h"
#include "nms/request.h"

namespace winnow {
namespace decoding {
namespace {

constexpr int64_t kMostChannels = 1 << 20;  // So that a block's count of candidates fits 32 bits.

/// A head read along the wrong axis still fits its layout. More classes than this, and than anchors, give that away.
constexpr int64_t kMostPlausibleClasses = 1024;

void check_tensor(const TensorView& tensor, const char* name) {
  try {
    check(tensor);
    if (is_integer(checked(tensor.elements.dtype, "dtype")))
      throw invalid_argument("the dtype is ", to_string(tensor.elements.dtype), "; dequantize it to floats first");
  } catch (const Error& error) {
    throw error.within(name);
  }
}

void check_size(const ImageSize& size, const std::string& name) {
  if (size.width < 1 || size.height < 1)
    throw invalid_argument(name, " is ", size.width, " x ", size.height, ", but both must be positive");
}

Plane plane_of(const TensorView& tensor, bool channels_last) {
  return {nullptr, channels_last ? tensor.shape[2] : 1, channels_last ? 1 : tensor.shape[2], tensor.elements.dtype};
}

float lowest_stored_score(const Head& head) {
  const float floor = head.lowest_floor;
  if (head.layout == Layout::kEndToEnd || head.activation == Activation::kSoftmax) return NAN;
  if (head.activation == Activation::kNone) return floor;
  // The logit of a little less, to allow for rounding.
  return floor >= 1e-30F ? std::log(std::min(floor, 1.0F) * 0.999F / (1 - std::min(floor, 1.0F) * 0.999F)) : NAN;
}

int64_t bytes_per_image(const TensorView& tensor) {
  return tensor.shape[0] == 0 ? 0 : static_cast<int64_t>(tensor.elements.bytes()) / tensor.shape[0];
}

}  // namespace

Request::Request(const DetectInput& input, const DetectOptions& options, const std::optional<ArrayView>& late_sizes)
    : input_(input),
      options_(options),
      late_sizes_(late_sizes),
      channels_last_(options.channels_last.value_or(columns_of(options.layout).channels_last)),
      nms_options_(options.nms) {
  check_options(options);
  head_.layout = options.layout;
  head_.activation = options.activation;
  head_.format = format_of(options);
  head_.multi_label = options.multi_label;
  read_shapes();
  check_sizes();

  nms_options_.score_threshold = options.nms.score_threshold.value_or(kDetectScoreThreshold);
  per_class_ = suppression::per_class_table(nms_options_);
  head_.thresholds = suppression::threshold_table(nms_options_, nullptr);
  head_.lowest_floor = head_.thresholds.usual.score_floor;
  for (const suppression::Thresholds& own : per_class_)
    head_.lowest_floor = std::min(head_.lowest_floor, own.score_floor);
  head_.lowest_stored_score = lowest_stored_score(head_);

  nms_options_.box_format = head_.format == BoxFormat::kCxcywha ? BoxFormat::kCxcywha : BoxFormat::kXyxy;
  if (options.class_agnostic && !per_class_.empty()) {  // NMS will see no classes, and decoding has filtered by them.
    nms_options_.per_class.clear();
    nms_options_.score_threshold.reset();
  }
  if (!suppresses(options)) {
    nms_options_.iou_threshold = 1;
    for (ClassThresholds& own : nms_options_.per_class) own.iou_threshold.reset();
  }
}

Error Request::shape_error(const std::string& cause) const {
  const Layout layout = options_.layout;
  const std::string classes = options_.class_count ? concat(*options_.class_count) : "C";
  const std::string extra = options_.class_count ? "+extra" : "";
  const std::string channels = layout == Layout::kBoxesScores ? classes
                               : layout == Layout::kEndToEnd  ? (options_.return_extras ? "6+extra" : "6")
                                                              : concat(columns_of(layout).before_classes, "+", classes,
                                                                       extra, layout == Layout::kYolov8Obb ? "+1" : "");
  const std::string expected = channels_last_ ? concat("[B, N, ", channels, "]") : concat("[B, ", channels, ", N]");
  const std::string given = to_string(input_.head.shape);
  if (layout != Layout::kBoxesScores)
    return invalid_argument("head has shape ", given, ", but layout ", to_string(layout), " needs ", expected, cause);
  return invalid_argument("the boxes have shape ", given, " and the scores ",
                          input_.scores ? to_string(input_.scores->shape) : "are missing",
                          ", but layout boxes_scores needs [B, N, ", numbers_per_box(), "] and ", expected, cause);
}

void Request::read_shapes() {
  const bool apart = options_.layout == Layout::kBoxesScores;
  if (input_.scores && !apart) throw invalid_argument("scores makes no sense with layout ", to_string(options_.layout));
  if (apart && !input_.scores) throw shape_error();
  const TensorView& boxes = input_.head;
  const TensorView& scores = apart ? *input_.scores : boxes;
  if (boxes.shape.size() != 3 || scores.shape.size() != 3) throw shape_error();
  check_tensor(boxes, "head");
  check_tensor(scores, "scores");

  const int64_t anchors = scores.shape[channels_last_ ? 1 : 2];
  const int64_t channels = scores.shape[channels_last_ ? 2 : 1];
  if (apart && boxes.shape != Shape{scores.shape[0], anchors, static_cast<int64_t>(numbers_per_box())})
    throw shape_error();
  if (anchors > static_cast<int64_t>(kMaxNmsRows) || channels > kMostChannels) {
    throw Error(Code::kResourceExhausted, concat("shape ", to_string(scores.shape), " has more than the ", kMaxNmsRows,
                                                 " anchors or ", kMostChannels, " channels that one call takes"));
  }
  head_.boxes = plane_of(boxes, apart || channels_last_);
  head_.scores = plane_of(scores, channels_last_);
  head_.anchors = static_cast<uint32_t>(anchors);
  read_channels(channels);
  shape_ = {static_cast<size_t>(scores.shape[0]), head_.anchors, head_.classes, head_.extras, numbers_per_box()};
}

void Request::read_channels(int64_t channels) {
  const Layout layout = options_.layout;
  const int64_t room = channels - columns_of(layout).before_classes - columns_of(layout).after_extras;
  const int64_t classes = layout == Layout::kEndToEnd ? 1 : options_.class_count.value_or(room);
  const bool may_have_extras =
      layout != Layout::kBoxesScores && (layout != Layout::kEndToEnd || options_.return_extras);
  if (classes < 1 || classes > room || (classes < room && !may_have_extras)) throw shape_error();
  if (layout != Layout::kBoxesScores && !options_.class_count && !options_.channels_last &&
      classes > kMostPlausibleClasses && classes > head_.anchors) {
    throw shape_error(concat(", which would make it ", classes, " classes of ", head_.anchors,
                             " anchors; set channels_last to ", channels_last_ ? "false" : "true",
                             " if the axes are the other way round, or else set class_count"))
        .about("channels_last");
  }
  head_.classes = static_cast<uint32_t>(classes);
  head_.extras = static_cast<uint32_t>(options_.return_extras ? room - classes : 0);
  head_.first_class = columns_of(layout).before_classes;
  head_.first_extra = head_.first_class + head_.classes;
  head_.angle = static_cast<uint32_t>(layout == Layout::kBoxesScores ? 4 : channels - 1);

  head_.background = kNoClass;
  if (!options_.background_class) return;
  const int64_t background = *options_.background_class;
  if (background < -classes || background >= classes || classes == 1)
    throw invalid_option("background_class", " is ", background, ", but the scores have ", classes,
                         classes == 1 ? " class" : " classes");
  head_.background = static_cast<uint32_t>(background < 0 ? background + classes : background);
}

void Request::check_sizes() const {
  if (options_.network_size) check_size(*options_.network_size, "the network's size");
  const std::vector<ImageSize>& sizes = input_.image_sizes;
  if (sizes.empty() && !late_sizes_) return;
  if (late_sizes_) {
    checked(late_sizes_->dtype, "dtype of the image sizes");
    if (!sizes.empty()) throw invalid_argument("the image sizes are given twice");
    if (late_sizes_->size % 2 != 0)
      throw invalid_argument("the image sizes have ", late_sizes_->size, " numbers, which is not 2 an image");
  }
  const size_t count = late_sizes_ ? late_sizes_->size / 2 : sizes.size();
  if (count != 1 && count != shape_.images)
    throw invalid_argument("there are ", count, " image sizes for ", shape_.images,
                           " images; give one for each, or one for all");
  for (size_t i = 0; i < sizes.size(); ++i) check_size(sizes[i], concat("the size of image ", i));
  if (!options_.network_size && !options_.normalized)
    throw invalid_argument("image sizes need the network's size too, unless the coordinates are normalized")
        .about("network_size");
  if (head_.format != BoxFormat::kCxcywha) return;
  for (const ImageSize& size : sizes) {
    if (!options_.network_size && size.width != size.height)
      throw invalid_argument(
          "normalized rotated boxes need the network's size, since stretching them to the image would not leave "
          "rectangles")
          .about("network_size");
    if (!Fit(options_.network_size.value_or(size), size, options_.resize).keeps_angles())
      throw invalid_option("resize", " stretch makes no sense with rotated boxes, which it would not leave rectangles");
  }
}

size_t Request::most_kept(size_t candidates) const {
  return std::min<size_t>(candidates, suppression::cap_of(nms_options_.max_output));
}

Images Request::images(const void* head, const void* scores, const suppression::Thresholds* per_class,
                       const ImageSize* sizes) const {
  static_assert(sizeof(ImageSize) == 2 * sizeof(int32_t));
  const std::vector<ImageSize>& given = input_.image_sizes;
  Images out{.first = head_,
             .boxes_step = bytes_per_image(input_.head),
             .scores_step = bytes_per_image(input_.scores ? *input_.scores : input_.head),
             .sizes = {given.size() > 1 ? sizes : nullptr, 2, DType::kInt32},
             .size = given.size() == 1 ? given[0] : ImageSize{},
             .network = options_.network_size.value_or(ImageSize{}),
             .resize = options_.resize,
             .normalized = options_.normalized};
  if (late_sizes_) out.sizes = {late_sizes_->data, late_sizes_->size == 2 ? 0 : 2, late_sizes_->dtype};
  out.first.boxes.data = head;
  out.first.scores.data = input_.scores ? scores : head;
  out.first.thresholds.per_class = per_class;
  return out;
}

Images Request::images_on_host() const {
  return images(input_.head.elements.data, input_.scores ? input_.scores->elements.data : nullptr, per_class_.data(),
                input_.image_sizes.data());
}

Images Request::images_on_device(const void* head, const void* scores, MemoryPlan& memory) const {
  const std::vector<ImageSize>& sizes = input_.image_sizes;
  const auto* per_class = memory.table<suppression::Thresholds>(
      per_class_.size(), [this]() -> auto& { return per_class_; });
  return images(head, scores, per_class,
                memory.table<ImageSize>(
                    sizes.size() > 1 ? sizes.size() : 0, [&]() -> auto& { return sizes; }));
}

NmsFrame Request::frame_of(const Candidates& candidates, size_t rows) const {
  return {{candidates.boxes, rows * numbers_per_box(), DType::kFloat32},
          {candidates.scores, rows, DType::kFloat32},
          options_.class_agnostic ? std::nullopt : std::optional(ArrayView(candidates.labels, rows, DType::kInt32))};
}

Detections Request::no_detections(const ImageReport& report) const {
  return {.truncated = report.truncated,
          .dropped = report.dropped,
          .numbers_per_box = numbers_per_box(),
          .extras_per_box = shape_.extras};
}

}  // namespace decoding

DetectShape shape_of(const DetectInput& input, const DetectOptions& options) {
  return decoding::Request(input, options).shape();
}

}  // namespace winnow
