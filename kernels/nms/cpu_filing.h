#pragma once

// How the CPU fits the square cells of grid.h to one frame. Whatever it chooses, every suppressor is found.

#include <algorithm>
#include <cmath>

#include "nms/grid.h"

namespace winnow::suppression {

class Filing {
 public:
  /// For `count` boxes, which `box_at(i)` gives. `least_share` is as in rules.h; unless `is_for_all`, some classes have
  /// their own.
  Filing(size_t count, const auto& box_at, float least_share, bool is_for_all)
      : by_corner_(is_for_all && least_share >= kByCornerFrom) {
    const int aspect = sampled_mean(
        count, box_at, [](const Box& box) { return exponent(box.x2 - box.x1) - exponent(box.y2 - box.y1); });
    if (std::abs(aspect) >= kLeastAspect)
      (aspect > 0 ? x_scale_ : y_scale_) = std::ldexp(1.0F, -std::min(std::abs(aspect), kMostAspect));
    is_plain_ = !by_corner_ && x_scale_ == y_scale_;
    if (needs_lowest_level(least_share))
      lowest_level_ = sampled_mean(count, box_at, [this](const Box& box) { return level_of(side(box)); });
  }

  /// The one to four cells in which a box is filed.
  WINNOW_SHARED Cells homes(const Box& box) const {
    if (is_plain_) return {box, home_level(box, lowest_level_)};
    return {scaled(by_corner_ ? Box{box.x1, box.y1, box.x1, box.y1} : box),
            greater(level_of(side(box)), lowest_level_)};
  }

  WINNOW_SHARED Neighbourhood near(const Box& box, float share, Levels occupied) const {
    if (is_plain_) return {box, share, occupied};
    if (!by_corner_) return {scaled(core_of(box, share)), side(box), share, occupied};
    const Range x = edge_ranges(box.x1, box.x2, share).low_edge;
    const Range y = edge_ranges(box.y1, box.y2, share).low_edge;
    return {scaled({x.from, y.from, x.to, y.to}), side(box), share, occupied};
  }

 private:
  /// Boxes that are typically 2^kLeastAspect times as long one way as the other get cells of their own shape.
  static constexpr int kLeastAspect = 3;
  static constexpr int kMostAspect = 40;
  /// From this threshold a suppressor's top left corner is so near a box's own that it pays to file that point alone,
  /// in cells of a quarter the side.
  static constexpr float kByCornerFrom = 0.875F;

  static int exponent(float length) { return static_cast<int>(bits_as<uint32_t>(length) >> 23); }

  static int sampled_mean(size_t boxes, const auto& box_at, const auto& number_of) {
    int sum = 0;
    int count = 0;
    for (size_t i = 0; i < boxes; i += boxes / kSampledBoxes + 1) {
      const Box box = box_at(i);
      if (!is_inert(box)) sum += number_of(box), ++count;
    }
    return sum < 0 ? -mean_level(-sum, count) : mean_level(sum, count);
  }

  WINNOW_SHARED float side(const Box& box) const {
    return greater((box.x2 - box.x1) * x_scale_, (box.y2 - box.y1) * y_scale_);
  }

  WINNOW_SHARED Box scaled(const Box& region) const {
    const float x = by_corner_ ? 4 * x_scale_ : x_scale_;
    const float y = by_corner_ ? 4 * y_scale_ : y_scale_;
    return {region.x1 * x, region.y1 * y, region.x2 * x, region.y2 * y};
  }

  float x_scale_ = 1, y_scale_ = 1;  ///< Powers of two, at most 1, so that no box outgrows the top level.
  bool by_corner_;
  bool is_plain_;  ///< The cells are those of grid.h unchanged, which has a quicker path.
  int lowest_level_ = 0;
};

}  // namespace winnow::suppression
