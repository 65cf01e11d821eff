#pragma once

// The hashed grid that lets large frames skip pairs.
//
// Level L has square cells of side 4^(L-30). A box is filed on the lowest level whose cells are larger than it, in
// the one to four cells that it touches, so one huge box does not coarsen the grid for the rest. Cell sides are powers
// of two, which makes finding a cell exact. Cells that share a hash only add candidates.

#include <cmath>
#include <cstdint>

#include "nms/overlap.h"

namespace winnow::suppression {

/// A bit for each level that holds a box.
using Levels = uint64_t;

inline constexpr int kTopLevel = 46;  // Its cells are 2^32 wide, more than any valid box.

WINNOW_SHARED int level_of(float side) {
  const auto exponent = static_cast<int>(bits_as<uint32_t>(side) >> 23) - 127;  // side < 2^(exponent + 1)
  return lesser(greater((exponent + 62) >> 1, 0), kTopLevel);
}

WINNOW_SHARED float longer_side(const Box& box) { return greater(box.x2 - box.x1, box.y2 - box.y1); }

/// Where sizes prune little, a box looks on every level, and one speck would have it look through countless tiny cells.
/// Nothing is then filed below the mean level of a sample of the boxes.
WINNOW_SHARED bool needs_lowest_level(float least_share) { return least_share < 0.125F; }

inline constexpr uint32_t kSampledBoxes = 256;

WINNOW_SHARED int mean_level(int sum, int count) { return count == 0 ? 0 : (sum + count / 2) / count; }

WINNOW_SHARED int home_level(const Box& box, int lowest_level) {
  return greater(level_of(longer_side(box)), lowest_level);
}

WINNOW_SHARED uint32_t mix(uint64_t value) {
  return static_cast<uint32_t>((value ^ value >> 32) * 0x9E3779B97F4A7C15U >> 32);
}

/// Spreads a hash over [0, count).
WINNOW_SHARED uint32_t bucket_of(uint32_t hash, uint32_t count) {
  return static_cast<uint32_t>(uint64_t{hash} * count >> 32);
}

/// The cells of one level that a region touches.
class Cells {
 public:
  WINNOW_SHARED Cells(const Box& region, int level) : level_(level) {
    const auto scale = bits_as<float>(static_cast<uint32_t>(127 + 60 - 2 * level) << 23);
    left_ = index(region.x1 * scale);
    right_ = index(region.x2 * scale);
    top_ = index(region.y1 * scale);
    bottom_ = index(region.y2 * scale);
  }

  bool operator==(const Cells&) const = default;

  WINNOW_SHARED int level() const { return level_; }

  WINNOW_SHARED uint64_t count() const {
    return static_cast<uint64_t>(right_ - left_ + 1) * static_cast<uint64_t>(bottom_ - top_ + 1);
  }

  /// Calls `visit(hash)` for each cell, until it returns false. Returns whether it never did.
  template <class Visit>
  WINNOW_SHARED bool for_each(int64_t label, Visit&& visit) const {
    const uint64_t salt = (static_cast<uint64_t>(label) * 64 + static_cast<uint64_t>(level_)) * 0xC2B2AE3D27D4EB4FU;
    for (int32_t y = top_; y <= bottom_; ++y) {
      for (int32_t x = left_; x <= right_; ++x) {
        const uint64_t cell =
            static_cast<uint64_t>(x) * 0xD6E8FEB86659FD93U + static_cast<uint64_t>(y) * 0x165667B19E3779F9U;
        if (!visit(mix(salt + cell))) return false;
      }
    }
    return true;
  }

 private:
  /// Never decreases as `scaled` grows, which is all that pruning asks of it.
  static WINNOW_SHARED int32_t index(float scaled) {
    return static_cast<int32_t>(floorf(lesser(greater(scaled, -0x1p29F), 0x1p29F)));
  }

  int level_;
  int32_t left_, right_, top_, bottom_;
};

/// What is left of a box after taking `share` of its width and height off every edge. Its suppressors reach into it.
WINNOW_SHARED Box core_of(const Box& box, float share) {
  const EdgeRanges x = edge_ranges(box.x1, box.x2, share);
  const EdgeRanges y = edge_ranges(box.y1, box.y2, share);
  return {x.high_edge.from, y.high_edge.from, greater(x.high_edge.from, x.low_edge.to),
          greater(y.high_edge.from, y.low_edge.to)};
}

/// Where the boxes that could suppress one box are filed: in a region, on the levels of sides within a factor `share`
/// of its own.
class Neighbourhood {
 public:
  WINNOW_SHARED Neighbourhood(const Box& box, float share, Levels occupied)
      : Neighbourhood(core_of(box, share), longer_side(box), share, occupied) {}

  WINNOW_SHARED Neighbourhood(const Box& region, float side, float share, Levels occupied) : region_(region) {
    const Levels small_enough = occupied & ((Levels{2} << level_of(side / share)) - 1);
    // The lowest level may also hold boxes that are smaller than its own.
    levels_ =
        small_enough == 0 ? occupied & (0 - occupied) : small_enough & (0 - (Levels{1} << level_of(side * share)));
  }

  /// Calls `visit(hash)` for each cell, until it returns false or the cells outnumber `most_cells`.
  /// Returns whether all were visited.
  template <class Visit>
  WINNOW_SHARED bool for_each(int64_t label, uint64_t most_cells, Visit&& visit) const {
    for (Levels left = levels_; left != 0; left &= left - 1) {
      const Cells cells(region_, lowest_bit(left));
      if (cells.count() > most_cells) return false;
      most_cells -= cells.count();
      if (!cells.for_each(label, visit)) return false;
    }
    return true;
  }

 private:
  Box region_;
  Levels levels_;
};

}  // namespace winnow::suppression
