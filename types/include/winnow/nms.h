#pragma once

// What goes into and comes out of non-maximum suppression, for the client and the kernels alike.
// docs/api.md defines the answer.

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "winnow/array.h"
#include "winnow/fields.h"
#include "winnow/names.h"
#include "winnow/warning.h"

namespace winnow {

/// `kCxcywha` is a rotated box: five numbers, the last in radians, a positive angle turning +x toward +y.
enum class BoxFormat { kXyxy, kXywh, kCxcywh, kYxyx, kCxcywha };

template <>
inline constexpr auto kNames<BoxFormat> = names("xyxy", "xywh", "cxcywh", "yxyx", "cxcywha");

constexpr size_t numbers_per_box(BoxFormat format) { return format == BoxFormat::kCxcywha ? 5 : 4; }

/// How much two boxes overlap: their intersection over their union, or over the smaller one.
enum class Metric { kIou, kIos };

template <>
inline constexpr auto kNames<Metric> = names("iou", "ios");

/// What a kept box does to those that it overlaps.
enum class NmsMethod {
  kGreedy,          ///< Removes them.
  kMergeUnion,      ///< Removes them, and grows to enclose them.
  kMergeWeighted,   ///< Removes them, and becomes the mean of them and itself, weighted by score.
  kSoftLinear,      ///< Multiplies their scores by 1 - overlap, where the overlap is above the threshold.
  kSoftGaussian,    ///< Multiplies their scores by exp(-overlap^2 / sigma), whatever the threshold.
  kMergeConnected,  ///< As kMergeUnion, and likewise for all that those overlap in turn.
};

template <>
inline constexpr auto kNames<NmsMethod> = names("greedy", "merge_union", "merge_weighted", "soft_linear",
                                                "soft_gaussian", "merge_connected");

constexpr bool is_merging(NmsMethod method) {
  return method == NmsMethod::kMergeUnion || method == NmsMethod::kMergeWeighted ||
         method == NmsMethod::kMergeConnected;
}
constexpr bool is_soft(NmsMethod method) {
  return method == NmsMethod::kSoftLinear || method == NmsMethod::kSoftGaussian;
}

/// What to do about a NaN score, a coordinate that is not finite or is beyond 1e9, or swapped corners.
enum class InvalidRows {
  kReject,  ///< Fail, naming the row and the cause.
  kDrop,    ///< Leave the row out and count it.
  kRepair,  ///< Put corners in order and drop the rest.
};

template <>
inline constexpr auto kNames<InvalidRows> = names("reject", "drop", "repair");

/// Thresholds of one class. Those left unset are the call's.
struct ClassThresholds {
  int64_t class_id = 0;
  std::optional<float> iou_threshold{};
  std::optional<float> score_threshold{};
};

template <>
inline constexpr auto kFields<ClassThresholds> = std::tuple{
    field(&ClassThresholds::class_id, "class_id"),
    field(&ClassThresholds::iou_threshold, "iou_threshold"),
    field(&ClassThresholds::score_threshold, "score_threshold"),
};

struct NmsOptions {
  float iou_threshold = 0.5F;               ///< A kept box suppresses those that it overlaps by more than this.
  std::optional<float> score_threshold{};   ///< Only scores above this take part. Unset, 0.001 for soft methods.
  std::optional<int64_t> max_candidates{};  ///< Only this many of the best boxes take part.
  std::optional<int64_t> max_per_class{};
  std::optional<int64_t> max_output{};
  BoxFormat box_format = BoxFormat::kXyxy;
  InvalidRows invalid = InvalidRows::kReject;
  std::vector<ClassThresholds> per_class{};
  bool return_keeper = false;
  Metric metric = Metric::kIou;
  NmsMethod method = NmsMethod::kGreedy;
  float sigma = 0.5F;           ///< Of `kSoftGaussian`.
  bool return_overlap = false;  ///< Needs `return_keeper`.
};

template <>
inline constexpr auto kFields<NmsOptions> = std::tuple{
    field(&NmsOptions::iou_threshold, "iou_threshold", "A kept box suppresses those that it overlaps by more", "--iou"),
    field(&NmsOptions::score_threshold, "score_threshold", "Only scores above this take part"),
    field(&NmsOptions::metric, "metric", "Intersection over the union, or over the smaller box"),
    field(&NmsOptions::method, "method", "What a kept box does to those that it overlaps"),
    field(&NmsOptions::sigma, "sigma", "Of soft_gaussian"),
    field(&NmsOptions::max_candidates, "max_candidates", "Only this many of an image's best boxes take part"),
    field(&NmsOptions::max_per_class, "max_per_class", "Keep at most this many of each class in an image"),
    field(&NmsOptions::max_output, "max_output", "Keep at most this many in an image"),
    field(&NmsOptions::invalid, "invalid", "What to do about NaN and swapped corners"),
    field(&NmsOptions::box_format, "box_format"),
    field(&NmsOptions::per_class, "per_class"),
    field(&NmsOptions::return_keeper, "return_keeper"),
    field(&NmsOptions::return_overlap, "return_overlap"),
};

/// Consecutive rows of a frame, whose coordinates are relative to the point (x, y).
struct Tile {
  int64_t rows = 0;
  double x = 0;
  double y = 0;
};

struct NmsFrame {
  ArrayView boxes;                     ///< Four numbers a row, or five for rotated boxes.
  ArrayView scores;                    ///< One a row.
  std::optional<ArrayView> classes{};  ///< One whole number a row. Without them every box is of class 0.
  std::span<const Tile> tiles{};       ///< None, or so many that they hold every row.

  size_t rows() const { return scores.size; }
};

/// Whether the result has boxes and scores: it does where they can differ from those given.
inline bool gives_boxes(const NmsFrame& frame, const NmsOptions& options) {
  return options.method != NmsMethod::kGreedy || !frame.tiles.empty();
}

struct NmsResult {
  std::vector<int64_t> indices;  ///< The kept rows, best first.
  bool truncated = false;        ///< One of the three caps removed something.
  int64_t dropped = 0;           ///< How many invalid rows were left out.
  /// With `return_keeper`, for each row: itself if kept, the best kept row that suppressed it, or -1 if it was
  /// filtered or cut, or the row that suppressed it was cut.
  std::vector<int64_t> keeper{};
  /// If `gives_boxes`, for each kept row: its box in the call's format, moved by its tile or merged, and its score,
  /// decayed by a soft method.
  std::vector<float> boxes{};
  std::vector<float> scores{};
  /// With `return_overlap`, for each row: by how much its keeper overlaps it, or 0 if that is itself or -1.
  std::vector<float> overlap{};
  std::vector<Warning> warnings{};

  bool operator==(const NmsResult&) const = default;
};

}  // namespace winnow
