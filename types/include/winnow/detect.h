#pragma once

// From a detector's raw output to detections, for the client and the kernels alike. docs/api.md defines the answer.

#include <cstdint>
#include <optional>
#include <vector>

#include "winnow/array.h"
#include "winnow/nms.h"

namespace winnow {

/// For B images, N anchors and C classes.
enum class Layout {
  kYolov8 = 1,   ///< [B, 4+C+extra, N]: cx, cy, w, h, class scores.
  kYolov8Obb,    ///< [B, 4+C+extra+1, N]: the same, and last an angle in radians.
  kYolov5,       ///< [B, N, 5+C+extra]: cx, cy, w, h, objectness, class scores.
  kEndToEnd,     ///< [B, N, 6+extra]: x1, y1, x2, y2, score, class.
  kBoxesScores,  ///< [B, N, 4], and scores [B, N, C] apart.
};

template <>
inline constexpr auto kNames<Layout> = names("", "yolov8", "yolov8_obb", "yolov5", "end_to_end", "boxes_scores");

/// Where a layout has its channels.
struct LayoutColumns {
  bool channels_last;  ///< Unless the options say otherwise.
  uint32_t before_classes;
  uint32_t after_extras;
};

constexpr LayoutColumns columns_of(Layout layout) {
  switch (layout) {
    case Layout::kYolov8: return {false, 4, 0};
    case Layout::kYolov8Obb: return {false, 4, 1};
    case Layout::kYolov5:
    case Layout::kEndToEnd: return {true, 5, 0};
    case Layout::kBoxesScores: break;
  }
  return {true, 0, 0};
}

/// What turns the logits of `kBoxesScores` into scores.
enum class Activation { kNone, kSigmoid, kSoftmax };

template <>
inline constexpr auto kNames<Activation> = names("none", "sigmoid", "softmax");

/// How the source image was fitted to the network's input.
enum class Resize {
  kLetterbox,  ///< Scaled alike on both axes, and padded evenly on both sides.
  kTopLeft,    ///< Scaled alike on both axes, and padded on the right or below.
  kStretch,
};

template <>
inline constexpr auto kNames<Resize> = names("letterbox", "top_left", "stretch");

struct ImageSize {
  int32_t width = 0;
  int32_t height = 0;
};

template <>
inline constexpr auto kFields<ImageSize> = std::tuple{
    field(&ImageSize::width, "width"),
    field(&ImageSize::height, "height"),
};

inline constexpr float kDetectIouThreshold = 0.7F;
inline constexpr float kDetectScoreThreshold = 0.25F;

struct DetectOptions {
  Layout layout{};
  /// An unset `score_threshold` is 0.25 here. `box_format` is for `kBoxesScores`: the other layouts fix theirs.
  NmsOptions nms{.iou_threshold = kDetectIouThreshold};
  std::optional<bool> suppress{};  ///< False only filters, sorts and caps. Unset, true except for `kEndToEnd`.
  bool class_agnostic = false;     ///< Boxes of different classes suppress each other too.
  bool multi_label = false;        ///< An anchor is a candidate for each class above the threshold, not just the best.
  std::optional<bool> channels_last{};        ///< Overrides the layout's axis order; for `kBoxesScores`, of the scores.
  std::optional<int64_t> class_count{};       ///< Needed where extra columns follow the classes.
  Activation activation = Activation::kNone;  ///< For `kBoxesScores`, as is the next.
  std::optional<int64_t> background_class{};  ///< Never detected. Negative counts from the end.
  bool normalized = false;                    ///< Coordinates are fractions of the network's size, or else the image's.
  std::optional<ImageSize> network_size{};
  Resize resize = Resize::kLetterbox;
  bool return_extras = false;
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
    field(&DetectOptions::activation, "activation", "For boxes_scores: what turns logits into scores"),
    field(&DetectOptions::background_class, "background_class", "For boxes_scores: a column that is never detected"),
    field(&DetectOptions::multi_label, "multi_label", "An anchor is a candidate for each class above the threshold"),
    field(&DetectOptions::return_extras, "return_extras", "Give the extra columns, such as keypoints, too", "--extras"),
    field(&DetectOptions::class_agnostic, "class_agnostic", "Boxes of different classes suppress each other too"),
    field(&DetectOptions::suppress, "suppress", "Run NMS, as all layouts but end_to_end do unless told not to"),
    field(&DetectOptions::nms, "nms"),
};

struct DetectInput {
  TensorView head;                     ///< For `kBoxesScores`, the boxes.
  std::optional<TensorView> scores{};  ///< For `kBoxesScores`.
  /// Of the source images: one for each, or one for all. Without them boxes stay as the network gave them, unclipped.
  std::vector<ImageSize> image_sizes{};
};

/// Of one image, best first.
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

  size_t size() const { return scores.size(); }
  bool operator==(const Detections&) const = default;
};

}  // namespace winnow
