#pragma once

// The policies that tell every strategy, on either device, how to read boxes and how they overlap. A strategy holds
// upright boxes, and knows each by an id that indexes the frame's rotated shapes, if it has them.

#include <cstdint>

#include "nms/rows.h"

namespace winnow::suppression {

/// Whether their insides meet. Boxes overlap by no rule unless they do.
WINNOW_SHARED bool touches(const Box& a, const Box& b) {
  return (a.x1 < b.x2) & (b.x1 < a.x2) & (a.y1 < b.y2) & (b.y1 < a.y2);
}

constexpr bool is_over_smaller(Metric metric) {
  switch (metric) {
    case Metric::kIos: return true;
    case Metric::kIou: break;
  }
  return false;
}

constexpr bool is_upright_iou(Metric metric, BoxFormat format) {
  return metric == Metric::kIou && format != BoxFormat::kCxcywha;
}

/// Whether the GPU first finds the groups of boxes that are linked by overlaps above the threshold.
constexpr bool links(NmsMethod method) { return is_soft(method) || method == NmsMethod::kMergeConnected; }

/// The usual case, with nothing left to decide at run time.
struct UprightIou {
  static constexpr bool kMayRotate = false;

  WINNOW_SHARED UprightIou(Metric /*metric*/, const Rotated* /*shapes*/) {}

  static WINNOW_SHARED Row read(const Input& input, uint32_t index, const RawRow& raw, Rotated* /*shape*/) {
    return read_row(input, index, raw);
  }

  /// Whether the shortcuts of overlap.h hold, which they do for upright IoU alone.
  static WINNOW_SHARED bool is_plain() { return true; }

  static WINNOW_SHARED float between(const Box& a, uint32_t /*a_id*/, const Box& b, uint32_t /*b_id*/) {
    const Overlap both = overlap(a, area(a), b, area(b));
    return both.shared == 0 ? 0 : both.shared / both.joint;
  }

  static WINNOW_SHARED bool suppresses(const Box& better, uint32_t /*better_id*/, const Box& box, uint32_t /*id*/,
                                       const Criterion& criterion) {
    return iou_exceeds(better, box, criterion);
  }
};

/// Either metric, of either shape.
class AnyOverlap {
 public:
  static constexpr bool kMayRotate = true;

  /// `shapes` is null for upright boxes.
  WINNOW_SHARED AnyOverlap(Metric metric, const Rotated* shapes)
      : over_smaller_(is_over_smaller(metric)), shapes_(shapes) {}

  static WINNOW_SHARED Row read(const Input& input, uint32_t index, const RawRow& raw, Rotated* shape) {
    return read_any_row(input, index, raw, shape);
  }

  WINNOW_SHARED bool is_plain() const { return !over_smaller_ && shapes_ == nullptr; }

  /// In [0, 1].
  WINNOW_SHARED float between(const Box& a, uint32_t a_id, const Box& b, uint32_t b_id) const {
    if (overlap(a, area(a), b, area(b)).shared == 0) return 0;
    return shapes_ != nullptr ? rotated_overlap(shapes_[a_id], shapes_[b_id], over_smaller_) : between_upright(a, b);
  }

  /// Without a branch. It may be NaN if a box has no area.
  WINNOW_SHARED float between_upright(const Box& a, const Box& b) const {
    const Overlap both = overlap(a, area(a), b, area(b));
    return both.shared / (over_smaller_ ? lesser(area(a), area(b)) : both.joint);
  }

  WINNOW_SHARED bool suppresses(const Box& better, uint32_t better_id, const Box& box, uint32_t id,
                                const Criterion& criterion) const {
    return touches(better, box) && between(better, better_id, box, id) > criterion.threshold;
  }

  /// A quick test that spares many rotated pairs the slow one.
  WINNOW_SHARED bool rules_out(uint32_t a_id, uint32_t b_id, float threshold) const {
    return shapes_ != nullptr && is_surely_at_most(shapes_[a_id], shapes_[b_id], over_smaller_, threshold);
  }

 private:
  bool over_smaller_;
  const Rotated* shapes_;
};

/// As `least_iou_share`. Under the other rules a suppressor may be of any size, and need only touch.
template <class Rule>
WINNOW_SHARED float least_share(const Rule& rule, const Criterion& criterion) {
  return rule.is_plain() ? least_iou_share(criterion) : 0;
}

}  // namespace winnow::suppression
