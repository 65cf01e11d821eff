#pragma once

// From an anchor's numbers to its box, on either device.

#include "detect/bins.h"
#include "detect/head.h"

namespace winnow::decoding {

using suppression::RawBox;

WINNOW_SHARED RawBox<float> four_at(const Plane& plane, uint32_t anchor, uint32_t first_channel) {
  return plane.with_values(
      [first = plane.index(anchor, first_channel), step = plane.channel_stride](const auto& values) {
        return RawBox<float>{values[first], values[first + step], values[first + 2 * step], values[first + 3 * step]};
      });
}

struct Cell {
  float column, row, stride;
};

WINNOW_SHARED Cell cell_of(const Head& head, uint32_t anchor) {
  const Plane& listed = head.priors;
  if (listed.data != nullptr) return {listed.at(anchor, 0), listed.at(anchor, 1), listed.at(anchor, 2)};
  const uint32_t row = anchor / head.level.grid_width;
  return {static_cast<float>(anchor - row * head.level.grid_width), static_cast<float>(row), head.level.stride};
}

/// A box's two numbers for one axis.
struct Span {
  float first, second;
};

/// The prior and the result are both in `format`.
WINNOW_SHARED Span moved_prior(const Span& prior, float shift, float growth, BoxFormat format) {
  constexpr float kMostGrowth = 4.135166556742356F;  // log(1000 / 16), which is torchvision's limit.
  const bool has_corners = format == BoxFormat::kXyxy || format == BoxFormat::kYxyx;
  const float length = has_corners ? prior.second - prior.first : prior.second;
  const float centre = shift * length + (format == BoxFormat::kCxcywh ? prior.first : prior.first + length / 2);
  const float grown = bounded_exp(growth > kMostGrowth ? kMostGrowth : growth) * length;
  if (format == BoxFormat::kCxcywh) return {centre, grown};
  return {centre - grown / 2, has_corners ? centre + grown / 2 : grown};
}

/// For any coding but the plain one. The box is in the head's format.
WINNOW_SHARED_LONG RawBox<float> decode_numbers(const Head& head, uint32_t anchor, RawBox<float> numbers) {
  const auto [a, b, c, d] = numbers;
  if (head.coding == BoxCoding::kPriorDeltas) {
    const RawBox<float> prior = four_at(head.priors, anchor, 0);
    const RawBox<float>& weights = head.delta_weights;
    const Span even = moved_prior({prior.a, prior.c}, a / weights.a, c / weights.c, head.format);
    const Span odd = moved_prior({prior.b, prior.d}, b / weights.b, d / weights.d, head.format);
    return {even.first, odd.first, even.second, odd.second};
  }
  const auto [column, row, stride] = cell_of(head, anchor);
  if (head.coding == BoxCoding::kCellOffsets)
    return {(a + column) * stride, (b + row) * stride, bounded_exp(c) * stride, bounded_exp(d) * stride};
  const float x = column + 0.5F;
  const float y = row + 0.5F;
  return {(x - a) * stride, (y - b) * stride, (x + c) * stride, (y + d) * stride};
}

WINNOW_SHARED_LONG RawBox<float> mean_bins_of(const Head& head, uint32_t anchor) {
  const Distances<1> each = mean_bins<1>(head.level.boxes, &anchor, head.columns.bins);
  return each.of(0);
}

/// `numbers` are the anchor's four, or the means of its bins.
WINNOW_SHARED DecodedBox box_from(const Head& head, uint32_t anchor, const RawBox<float>& numbers) {
  const bool rotated = head.format == BoxFormat::kCxcywha;
  const float angle = rotated ? head.level.boxes.at(anchor, head.columns.angle) : 0;
  const auto [a, b, c, d] = head.coding == BoxCoding::kPlain ? numbers : decode_numbers(head, anchor, numbers);
  const bool y_first = head.format == BoxFormat::kYxyx;
  const float even = y_first ? head.scale_y : head.scale_x;
  const float odd = y_first ? head.scale_x : head.scale_y;
  const RawBox<float> raw{a * even, b * odd, c * even, d * odd};
  if (rotated) return {{raw.a + 0.0F, raw.b + 0.0F, raw.c, raw.d, angle}, 5};  // A centre is never -0.
  const RawBox<float> corners = corners_of(raw, head.format);
  return {{corners.a, corners.b, corners.c, corners.d, 0}, 4};
}

WINNOW_SHARED DecodedBox decode_box(const Head& head, uint32_t anchor) {
  return box_from(
      head, anchor,
      head.columns.bins > 1 ? mean_bins_of(head, anchor) : four_at(head.level.boxes, anchor, head.columns.first_box));
}

}  // namespace winnow::decoding
