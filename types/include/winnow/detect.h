#pragma once

// From a detector's raw output to detections, for the client and the kernels alike. docs/api.md defines the answer.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "winnow/array.h"
#include "winnow/masks.h"
#include "winnow/nms.h"

namespace winnow {

/// For B images, N anchors and C classes. Each also sets the defaults of some options.
enum class Layout {
  kYolov8 = 1,      ///< [B, 4+C+extra, N]: cx, cy, w, h, class scores.
  kYolov8Obb,       ///< [B, 4+C+extra+1, N]: the same, and last an angle in radians.
  kYolov5,          ///< [B, N, 5+C+extra]: cx, cy, w, h, objectness, class scores.
  kEndToEnd,        ///< [B, N, 6+extra]: a box in `nms.box_format`, score, class, and last the angle if it has one.
  kBoxesScores,     ///< [B, N, 4], and scores [B, N, C] apart.
  kDetr,            ///< Normalized cxcywh, and logits apart: softmax, whose last class is the background. No NMS.
  kRtdetr,          ///< Normalized cxcywh, and logits apart: sigmoid, any classes of an anchor, the best 300. No NMS.
  kYolov7EndToEnd,  ///< [N, 7]: image, x1, y1, x2, y2, class, score.
  kYolox,           ///< As `kYolov5`, but the box is an offset from its cell and the logarithms of its sides.
  kYolov8Strides,   ///< For each stride, maps of distances [B, 4R, rows, columns] and of scores [B, C, rows, columns].
  kPriors,          ///< Deltas [B, N, 4] on `DetectInput::priors`, and scores [B, N, C] apart.
};

template <>
inline constexpr auto kNames<Layout> = names("", "yolov8", "yolov8_obb", "yolov5", "end_to_end", "boxes_scores", "detr",
                                             "rtdetr", "yolov7_end_to_end", "yolox", "yolov8_strides", "priors");

/// What turns the logits into scores, where those are a tensor of their own.
enum class Activation { kNone, kSigmoid, kSoftmax };

template <>
inline constexpr auto kNames<Activation> = names("none", "sigmoid", "softmax");

/// How the source image was fitted to the network's input.
enum class Resize {
  kLetterbox,  ///< Scaled alike on both axes, and padded evenly on both sides.
  kTopLeft,    ///< Scaled alike on both axes, and padded on the right or below.
  kStretch,
  kUltralytics,  ///< As `kLetterbox`, but each axis has the gain that its side had once rounded to whole pixels.
};

template <>
inline constexpr auto kNames<Resize> = names("letterbox", "top_left", "stretch", "ultralytics");

struct ImageSize {
  int32_t width = 0;
  int32_t height = 0;
};

template <>
inline constexpr auto kFields<ImageSize> = std::tuple{
    field(&ImageSize::width, "width"),
    field(&ImageSize::height, "height"),
};

/// An element q of an int8 or uint8 tensor stands for `float(q - zero_point) * scale`.
struct Quantization {
  float scale = 1;
  int32_t zero_point = 0;
};

template <>
inline constexpr auto kFields<Quantization> = std::tuple{
    field(&Quantization::scale, "scale"),
    field(&Quantization::zero_point, "zero_point"),
};

struct KeypointShape {
  int64_t count = 0;
  int64_t numbers = 0;  ///< Of one keypoint: x and y, or those and a third, which is not moved.

  bool operator==(const KeypointShape&) const = default;
};

template <>
inline constexpr auto kFields<KeypointShape> = std::tuple{
    field(&KeypointShape::count, "count"),
    field(&KeypointShape::numbers, "numbers"),
};

/// A source image's x lies at `x * gain_x + pad_x` in the network's input, and y likewise.
struct Transform {
  double gain_x = 1;
  double gain_y = 1;
  double pad_x = 0;
  double pad_y = 0;
};

template <>
inline constexpr auto kFields<Transform> = std::tuple{
    field(&Transform::gain_x, "gain_x"),
    field(&Transform::gain_y, "gain_y"),
    field(&Transform::pad_x, "pad_x"),
    field(&Transform::pad_y, "pad_y"),
};

/// Where a tile's top left corner lies in its scene.
struct TileOffset {
  double x = 0;
  double y = 0;
};

template <>
inline constexpr auto kFields<TileOffset> = std::tuple{field(&TileOffset::x, "x"), field(&TileOffset::y, "y")};

inline constexpr float kDetectIouThreshold = 0.7F;
inline constexpr float kDetectScoreThreshold = 0.25F;

struct DetectOptions {
  Layout layout{};
  /// An unset `score_threshold` is 0.25 here. The YOLO layouts fix their `box_format`.
  NmsOptions nms{.iou_threshold = kDetectIouThreshold};
  std::optional<bool> suppress{};  ///< False only filters, sorts and caps. Unset, the layout's choice.
  bool class_agnostic = false;     ///< Boxes of different classes suppress each other too.
  bool multi_label = false;        ///< An anchor is a candidate for each class above the threshold, not just the best.
  std::optional<bool> channels_last{};   ///< Overrides the layout's axis order; where the scores are apart, theirs.
  std::optional<int64_t> class_count{};  ///< Needed where extra columns follow the classes.
  Activation activation = Activation::kNone;  ///< Where the scores are apart, as is the next.
  std::optional<int64_t> background_class{};  ///< Never detected. Negative counts from the end.
  bool normalized = false;                    ///< Coordinates are fractions of the network's size, or else the image's.
  std::optional<ImageSize> network_size{};
  Resize resize = Resize::kLetterbox;
  bool return_extras = false;
  std::vector<int64_t> only_classes{};            ///< Unless empty, a candidate of any other class is left out.
  std::optional<bool> clip{};                     ///< False leaves boxes and keypoints unclipped.
  bool objectness_only = false;                   ///< The score is the objectness alone.
  std::optional<KeypointShape> keypoint_shape{};  ///< The last columns are keypoints.
  /// One for all int8 and uint8 tensors, or one for each: those of boxes, then of scores, then of prototypes.
  std::vector<Quantization> quantization{};
  std::vector<int32_t> strides{};      ///< Of each grid of `kYolox` or `kYolov8Strides`.
  std::vector<float> delta_weights{};  ///< For `kPriors`: four numbers, by which the deltas are divided. Empty, ones.
  /// Makes the images the tiles of one scene, which NMS with these options merges. See `DetectInput::tile_offsets`.
  std::optional<NmsOptions> merge{};
  /// `activation`, `multi_label`, `normalized`, `resize` and `box_format` yield to the layout's own while they have
  /// their default values, unless they are named here.
  std::vector<std::string> explicit_defaults{};
  std::optional<MaskFormat> masks{};      ///< With `DetectInput::prototypes`. Unset, `kRle`.
  bool prototypes_channels_last = false;  ///< They are [B, rows, columns, M].
};

template <>
inline constexpr auto kFields<DetectOptions> = std::tuple{
    field(&DetectOptions::layout, "layout", "The detector's; it is never guessed"),
    field(&DetectOptions::channels_last, "channels_last",
          "The head is [images, anchors, channels], whatever the layout's usual order", "", "--channels-first"),
    field(&DetectOptions::class_count, "class_count", "Needed where extra columns follow the classes"),
    field(&DetectOptions::normalized, "normalized",
          "Coordinates are fractions of the network's size, or else the image's"),
    field(&DetectOptions::network_size, "network_size", "Of the network's input, padding included"),
    field(&DetectOptions::resize, "resize", "How the image was fitted to the network"),
    field(&DetectOptions::activation, "activation", "Where the scores are apart: what turns logits into scores"),
    field(&DetectOptions::background_class, "background_class",
          "Where the scores are apart: a column that is never detected"),
    field(&DetectOptions::multi_label, "multi_label", "An anchor is a candidate for each class above the threshold"),
    field(&DetectOptions::return_extras, "return_extras", "Give the extra columns too, as the network gave them",
          "--extras"),
    field(&DetectOptions::class_agnostic, "class_agnostic", "Boxes of different classes suppress each other too"),
    field(&DetectOptions::suppress, "suppress", "Run NMS; unless set, the layout decides"),
    field(&DetectOptions::only_classes, "only_classes", "Leave out candidates of any other class"),
    field(&DetectOptions::clip, "clip", "Clip boxes and keypoints to the image, as is done unless told not to"),
    field(&DetectOptions::objectness_only, "objectness_only", "The score is the objectness alone"),
    field(&DetectOptions::keypoint_shape, "keypoint_shape", "The last columns are keypoints, such as 17,3"),
    field(&DetectOptions::quantization, "quantization", "Of int8 or uint8 tensors; once, or once for each"),
    field(&DetectOptions::strides, "strides", "For yolox and yolov8_strides: of each grid"),
    field(&DetectOptions::delta_weights, "delta_weights", "For priors: four numbers, by which the deltas are divided"),
    field(&DetectOptions::prototypes_channels_last, "prototypes_channels_last",
          "The prototypes are [images, rows, columns, M]"),
    field(&DetectOptions::masks, "masks"),
    field(&DetectOptions::nms, "nms"),
    field(&DetectOptions::merge, "merge"),
    field(&DetectOptions::explicit_defaults, "explicit_defaults"),
};

/// The two maps of one stride.
struct StrideMaps {
  TensorView boxes, scores;
};

struct DetectInput {
  TensorView head;                     ///< Where the scores are apart, the boxes. Not with `maps`.
  std::optional<TensorView> scores{};  ///< Where they are apart.
  /// Of the source images: one for each, or one for all. Without them boxes are not clipped.
  std::vector<ImageSize> image_sizes{};
  std::vector<Transform> transforms{};  ///< In place of `resize`: one for each image, or one for all.
  std::vector<StrideMaps> maps{};       ///< For `kYolov8Strides`.
  /// For `kPriors`: [N, 4], or [B, N, 4]. For the layouts with grids, it may list each anchor's column, row and stride
  /// in place of the grids: [N, 3], or [B, N, 3].
  std::optional<TensorView> priors{};
  /// One for each image. They make the images the tiles of one scene, and the answer one `Detections`.
  std::vector<TileOffset> tile_offsets{};
  /// [B, M, rows, columns]. The head's last M columns, before any keypoints, are their coefficients. They give masks.
  std::optional<TensorView> prototypes{};
};

/// Calls `visit` with each of the tensors of a `DetectInput`.
template <class Input, class Visit>
void for_each_tensor(Input& input, Visit visit) {
  if (input.maps.empty()) visit(input.head);
  if (input.scores) visit(*input.scores);
  for (auto& maps : input.maps) visit(maps.boxes);
  for (auto& maps : input.maps) visit(maps.scores);
  if (input.priors) visit(*input.priors);
  if (input.prototypes) visit(*input.prototypes);
}

inline bool is_scene(const DetectInput& input, const DetectOptions& options) {
  return options.merge || !input.tile_offsets.empty();
}

/// Of one image or scene, best first.
struct Detections {
  std::vector<float> boxes{};  ///< xyxy; cxcywha for rotated boxes.
  std::vector<float> scores{};
  std::vector<int64_t> classes{};
  std::vector<int64_t> indices{};  ///< The anchor of each.
  std::vector<float> extras{};     ///< With `return_extras`: `extras_per_box` for each, as the network gave them.
  bool truncated = false;          ///< One of the three caps removed something.
  int64_t dropped = 0;             ///< How many invalid candidates were left out.
  size_t numbers_per_box = 4;
  size_t extras_per_box = 0;
  std::vector<float> keypoints{};  ///< With `keypoint_shape`: so many numbers for each, in the pixels of the boxes.
  KeypointShape keypoint_shape{};
  std::vector<int64_t> tiles{};  ///< In a scene: the tile of each.
  std::vector<Warning> warnings{};
  std::optional<Masks> masks{};  ///< With prototypes.

  size_t size() const { return scores.size(); }
  bool operator==(const Detections&) const = default;
};

}  // namespace winnow
