#include "support/exports.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "support/tensors.h"

namespace winnow::testing {
namespace {

using enum Layout;

class ExportMaker {
 public:
  ExportMaker(Random& random, Layout layout, int32_t side, bool is_spoiled)
      : random_(random),
        layout_(layout),
        is_spoiled_(is_spoiled),
        network_{side, side - 2 * static_cast<int32_t>(random.below(9))} {}

  Export make() {
    options_.layout = layout_;
    options_.network_size = network_;
    options_.channels_last = channels_last_;
    if (random_.one_in(3) && (layout_ == kYolox || layout_ == kYolov8Strides)) options_.strides = strides_ = {4, 64};
    for (const int32_t stride : strides_) anchors_ += cells(network_.width, stride) * cells(network_.height, stride);
    if (layout_ == kYolov8Strides) {
      add_maps();
    } else if (layout_ == kBoxesScores || layout_ == kDetr || layout_ == kRtdetr || layout_ == kPriors) {
      add_boxes_and_scores();
    } else {
      add_rows();
    }
    choose_filters();
    place_images();
    return std::move(out_);
  }

 private:
  using Number = std::function<float(int64_t channel)>;

  static int64_t cells(int64_t side, int64_t stride) { return (side + stride - 1) / stride; }
  bool is_one_of(std::initializer_list<Layout> layouts) const { return std::ranges::count(layouts, layout_) > 0; }
  float probability() { return random_.one_in(8 * classes_) ? random_.between(0.2F, 1) : random_.between(0, 0.04F); }
  float logit() { return random_.one_in(8 * classes_) ? random_.between(-1, 6) : random_.between(-8, -4); }
  float pixels(int64_t channel) { return channel < 2 ? random_.between(0, 60) : random_.between(61, 100); }

  /// `axes` are those of the anchors. An int8 or uint8 element is a multiple of `step`; with 0 the type is a float.
  TensorView add(int64_t images, Shape axes, int64_t channels, bool channels_last, float step, const Number& number) {
    using enum DType;
    const DType dtype = step == 0 || random_.one_in(2)
                            ? random_.pick({kFloat32, kFloat32, kFloat16, kBFloat16, kFloat64})
                            : random_.pick({kInt8, kUInt8});
    const int32_t zero = (dtype == kInt8 ? -128 : 0) + (step < 0.01F ? 0 : 128);
    if (size_of(dtype) == 1) options_.quantization.push_back({step, zero});
    const auto anchors = static_cast<int64_t>(element_count(axes));
    axes.insert(channels_last ? axes.end() : axes.begin(), channels);
    axes.insert(axes.begin(), images);
    Tensor& tensor = out_.tensors.emplace_back(Tensor{dtype, axes, {}});
    for (int64_t at = 0; at < images * anchors * channels; ++at) {
      const float value = number((channels_last ? at : at / anchors) % channels);
      if (size_of(dtype) == 1) {
        tensor.data.push_back(static_cast<std::byte>(zero + std::lround(value / step)));
      } else {
        tensor.data.resize(tensor.data.size() + size_of(dtype));
        store(&tensor.data[at * size_of(dtype)], dtype,
              is_spoiled_ && random_.one_in(300) ? random_.pick({NAN, INFINITY, -INFINITY, 90.0F}) : value);
      }
    }
    return tensor;
  }

  Number any_scores() {
    options_.activation = random_.pick({Activation::kNone, Activation::kSigmoid, Activation::kSoftmax});
    const bool has_own = is_one_of({kDetr, kRtdetr});
    if (has_own && options_.activation == Activation::kNone && random_.one_in(2))
      options_.explicit_defaults = {"activation"};
    if (random_.one_in(2)) options_.background_class = 0;
    if (options_.activation == Activation::kNone && !has_own) return [this](int64_t) { return probability(); };
    return [this](int64_t label) { return label == options_.background_class ? 0 : logit(); };
  }

  void add_maps() {
    const auto bins = random_.pick<int64_t>({1, 5, 16, 17});
    const Number score = any_scores();
    for (const int32_t stride : strides_) {
      const Shape grid{cells(network_.height, stride), cells(network_.width, stride)};
      input_.maps.push_back(
          {add(images_, grid, 4 * bins, channels_last_, 0.05F, [&](int64_t) { return random_.between(0, 6); }), {}});
    }
    for (size_t i = 0; i < strides_.size(); ++i) {
      const Shape grid{cells(network_.height, strides_[i]), cells(network_.width, strides_[i])};
      input_.maps[i].scores = add(images_, grid, classes_, channels_last_, random_.between(0.07F, 0.1F), score);
    }
  }

  void add_boxes_and_scores() {
    const Number number = [this](int64_t channel) {
      return layout_ == kBoxesScores ? pixels(channel) : random_.between(layout_ == kPriors ? -1 : 0, 1);
    };
    input_.head = add(images_, {anchors_}, 4, true, layout_ == kBoxesScores ? 1 : 0.02F, number);
    input_.scores = add(images_, {anchors_}, classes_, channels_last_, 0.1F, any_scores());
    if (layout_ != kPriors) return;
    options_.nms.box_format = static_cast<BoxFormat>(random_.below(4));
    if (random_.one_in(2)) options_.explicit_defaults = {"box_format"};
    if (random_.one_in(2)) options_.delta_weights = {10, 10, 5, 5};
    input_.priors = add(random_.pick<int64_t>({1, images_}), {anchors_}, 4, true, 0,
                        [this](int64_t channel) { return pixels(channel); });
  }

  void add_rows() {
    const bool is_labelled = is_one_of({kEndToEnd, kYolov7EndToEnd});
    const bool has_objectness = is_one_of({kYolov5, kYolox});
    if (layout_ == kEndToEnd) options_.nms.box_format = static_cast<BoxFormat>(random_.below(5));
    is_rotated_ = layout_ == kYolov8Obb || options_.nms.box_format == BoxFormat::kCxcywha;
    options_.objectness_only = has_objectness && random_.one_in(3);
    const int64_t first = layout_ == kYolov7EndToEnd ? 1 : 0;
    const int64_t end = first + (is_labelled ? 6 : 4 + (has_objectness ? 1 : 0) + classes_);
    // A NaN among the keypoints would not compare equal.
    if (!is_spoiled_ && !is_rotated_ && layout_ != kYolox && random_.one_in(2)) {
      options_.keypoint_shape = {2, 2 + random_.below(2)};
      options_.return_extras = random_.one_in(2);
    }
    const int64_t count =
        is_rotated_ || first == 1 || random_.one_in(2) ? 0 : random_.pick({1, 3, 18});  // Of prototypes.
    const int64_t others = is_rotated_ ? 1 : options_.keypoint_shape ? 2 * options_.keypoint_shape->numbers : 0;
    const Number number = [=, this](int64_t channel) -> float {
      if (channel < first) return static_cast<float>(random_.below(images_));
      if (channel < first + 4) return layout_ == kYolox ? random_.between(0, 1) : pixels(channel - first) / 100;
      if (channel >= end) return random_.between(0, 1);
      if (is_labelled) return channel == 5 ? static_cast<float>(random_.below(classes_)) : random_.between(0, 0.3F);
      return has_objectness && channel == 4 ? random_.between(0, 1) * random_.between(0, 1) : probability();
    };
    options_.normalized = layout_ != kYolox && !random_.one_in(8);
    input_.head = add(first == 1 ? 1 : images_, {anchors_}, end + count + others, channels_last_,
                      is_labelled ? 0 : 0.004F, number);
    if (count == 0) return;
    options_.masks = static_cast<MaskFormat>(random_.below(3));
    options_.prototypes_channels_last = random_.one_in(2);
    const auto stride = random_.pick<int64_t>({1, 4, 16});
    input_.prototypes =
        add(images_, {cells(network_.height, stride), cells(network_.width, stride)}, count,
            options_.prototypes_channels_last, 0.05F, [this](int64_t) { return random_.between(-3, 3); });
  }

  void choose_filters() {
    NmsOptions& nms = options_.nms;
    if (!is_one_of({kEndToEnd, kYolov7EndToEnd}) && !options_.objectness_only) options_.multi_label = random_.one_in(3);
    if (random_.one_in(3)) options_.only_classes = {2, 1};
    if (random_.one_in(3)) nms.per_class = {{.class_id = 1, .score_threshold = 0.1F}};
    if (random_.one_in(4)) nms.score_threshold = random_.pick({0.02F, 0.6F});
    if (random_.one_in(4)) nms.max_output = random_.below(30);
    if (is_spoiled_ && !random_.one_in(3)) nms.invalid = InvalidRows::kDrop;
    options_.class_agnostic = random_.one_in(4);
  }

  void place_images() {
    const bool has_transforms = random_.one_in(3);
    const int64_t count = layout_ == kYolov7EndToEnd || random_.one_in(2) ? images_ : 1;
    for (int64_t i = 0; i < count; ++i) {
      const double gain = random_.between(0.2F, 2);
      if (has_transforms) input_.transforms.push_back({gain, is_rotated_ ? gain : 0.7, 3, -1.5});
      input_.image_sizes.push_back({static_cast<int32_t>(50 + random_.below(300)), 77});
    }
    if (has_transforms && !input_.prototypes && random_.one_in(2)) input_.image_sizes.clear();
    if (!has_transforms && random_.one_in(2)) options_.resize = Resize::kUltralytics;
    if (random_.one_in(3)) options_.clip = false;
    if (input_.prototypes || !random_.one_in(4)) return;
    for (int64_t i = 0; i < images_; ++i) input_.tile_offsets.push_back({20.0 * static_cast<double>(i), 5});
    options_.merge = {.metric = Metric::kIos, .method = is_rotated_ ? NmsMethod::kGreedy : NmsMethod::kMergeUnion};
  }

  Random& random_;
  const Layout layout_;
  const bool is_spoiled_;
  const ImageSize network_;
  const int64_t images_ = 1 + random_.below(3);
  const int64_t classes_ = random_.pick({3, 40});
  const bool channels_last_ = random_.one_in(2);
  std::vector<int32_t> strides_{8, 16, 32};
  int64_t anchors_ = 0;
  bool is_rotated_ = false;
  Export out_;
  DetectOptions& options_ = out_.options;
  DetectInput& input_ = out_.input;
};

}  // namespace

Export any_export(Random& random, Layout layout, int32_t side, bool is_spoiled) {
  return ExportMaker(random, layout, side, is_spoiled).make();
}

}  // namespace winnow::testing
