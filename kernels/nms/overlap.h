#pragma once

// When one upright box suppresses another by IoU. Each float32 step is rounded on its own: the build turns contraction
// off.

#include <cmath>
#include <cstdint>

#include "common/order.h"
#include "winnow/host_device.h"

namespace winnow::suppression {

struct alignas(16) Box {
  float x1, y1, x2, y2;
};

WINNOW_SHARED float area(const Box& box) { return (box.x2 - box.x1) * (box.y2 - box.y1); }

/// A box without area neither suppresses nor is suppressed.
WINNOW_SHARED bool is_inert(const Box& box) { return area(box) == 0; }

/// What a box brings to each comparison besides its corners.
struct alignas(16) Criterion {
  float area;
  float threshold;
  float half_gap;  ///< Half the way from `threshold` to the next float.
};

WINNOW_SHARED Criterion criterion_of(const Box& box, float threshold) {
  const auto next = bits_as<float>(bits_as<uint32_t>(threshold) + 1);
  return {area(box), threshold, (next - threshold) * 0.5F};
}

/// False if nothing can suppress the box. A rounded IoU is never above 1.
WINNOW_SHARED bool is_at_risk(const Criterion& criterion) { return (criterion.area > 0) & (criterion.threshold < 1); }

/// Whether nothing underflows in a comparison that comes near the threshold. The shortcuts below and in grid.h need
/// that; the rare boxes without it take the division and are not pruned by size.
WINNOW_SHARED bool is_well_scaled(const Criterion& criterion) {
  return (criterion.area >= 0x1p-79F) & (criterion.threshold >= 0x1p-20F);
}

struct Overlap {
  float shared;  ///< I
  float joint;   ///< U
};

WINNOW_SHARED Overlap overlap(const Box& a, float area_a, const Box& b, float area_b) {
  const float width = greater(0.0F, lesser(a.x2, b.x2) - greater(a.x1, b.x1));
  const float height = greater(0.0F, lesser(a.y2, b.y2) - greater(a.y1, b.y1));
  const float shared = width * height;
  return {shared, (area_a + area_b) - shared};
}

/// The definition. 0/0 is NaN, which exceeds nothing.
WINNOW_SHARED bool exceeds_by_division(const Overlap& overlap, const Criterion& criterion) {
  return overlap.shared / overlap.joint > criterion.threshold;
}

/// The same decision for a well-scaled criterion. With h the half gap, I/U rounds to more than t exactly when
/// I - tU > hU: equality would need 25 bits in I. hU is exact since h is a power of two, and close to it so is the
/// fused I - tU, being a multiple of 2h ulp(U) below 2^24 such steps.
WINNOW_SHARED bool exceeds_without_division(const Overlap& overlap, const Criterion& criterion) {
  return fmaf(-criterion.threshold, overlap.joint, overlap.shared) > criterion.half_gap * overlap.joint;
}

/// Whether `better`, if kept and of the same class, suppresses `box`.
WINNOW_SHARED bool iou_exceeds(const Box& better, const Box& box, const Criterion& criterion) {
  const Overlap both = overlap(better, area(better), box, criterion.area);
  return is_well_scaled(criterion) ? exceeds_without_division(both, criterion) : exceeds_by_division(both, criterion);
}

/// A suppressor shares more than this part of the box's width and of its height, and the box as much of the
/// suppressor's. It is the threshold, less a margin far beyond the rounding of an IoU.
WINNOW_SHARED float least_iou_share(const Criterion& criterion) {
  return is_well_scaled(criterion) ? criterion.threshold * (1 - 0x1p-16F) : 0;
}

struct Range {
  float from, to;
};

/// Where a suppressor's edges can be on one axis, ends included.
struct EdgeRanges {
  Range low_edge, high_edge;
};

/// For a box that spans `low` to `high`. Rounding the ends loses nothing, since the edges are floats too.
WINNOW_SHARED EdgeRanges edge_ranges(float low, float high, float share) {
  const float least_shared = (high - low) * share;
  const float most_joint = (high - low) / share;
  return {{high - most_joint, high - least_shared}, {low + least_shared, low + most_joint}};
}

}  // namespace winnow::suppression
