#pragma once

#include "cuda/block.cuh"
#include "nms/plan.h"

namespace winnow::suppression {

/// Tells in four lookups which of a strip's 32 members a box could suppress, where testing each would take 500
/// instructions. It lets some through wrongly, and never holds one back.
///
/// Each edge of a suppressor must lie in a range around the same edge of the member. The strip's extent is cut into
/// bins, and for each edge and bin a word holds the members whose range reaches that bin.
class Sieve {
 public:
  static constexpr uint32_t kBins = 256;
  static constexpr uint32_t kBuilderWarps = 4;  ///< One an edge.

  struct alignas(16) Shared {
    uint32_t members[4][kBins];
  };

  /// For the whole block, each lane with its own member and its `least_share`. A barrier must follow.
  __device__ Sieve(const Box& box, float share, bool takes_part, Shared& shared) : shared_(shared) {
    using namespace cuda;
    const auto axis_over = [takes_part](float low, float high) {
      const float origin = warp_least(takes_part ? low : INFINITY);
      return Axis{origin, __fdividef(1, greater(-warp_least(takes_part ? -high : INFINITY) - origin, 1e-30F))};
    };
    x_ = axis_over(box.x1, box.x2);
    y_ = axis_over(box.y1, box.y2);
    if (warp() >= kBuilderWarps) return;

    const uint32_t edge = warp();
    const bool is_x = edge % 2 == 0;
    const Axis axis = is_x ? x_ : y_;
    const EdgeRanges ranges = edge_ranges(is_x ? box.x1 : box.y1, is_x ? box.x2 : box.y2, share);
    const Range range = edge < 2 ? ranges.low_edge : ranges.high_edge;
    fill(shared.members[edge], axis.bin(range.from), axis.bin(range.to), takes_part);
  }

  __device__ uint32_t members_near(const Box& box) const {
    return shared_.members[0][x_.bin(box.x1)] & shared_.members[1][y_.bin(box.y1)] &
           shared_.members[2][x_.bin(box.x2)] & shared_.members[3][y_.bin(box.y2)];
  }

 private:
  struct Axis {
    float origin, scale;

    /// Never decreases as `value` grows, which is all that the sieve asks of it.
    __device__ uint32_t bin(float value) const {
      return bits_as<uint32_t>(fmaf(__saturatef((value - origin) * scale), kBins - 1, 0x1p23F)) % kBins;
    }
  };

  /// For one warp: sets each lane's bit in `words[first]` through `words[last]`, by flipping it at both ends.
  static __device__ void fill(uint32_t* words, uint32_t first, uint32_t last, bool takes_part) {
    using namespace cuda;
    struct alignas(16) Share {
      uint32_t words[kBins / kWarp];
    };
    Share& mine = reinterpret_cast<Share*>(words)[lane()];
    mine = {};
    __syncwarp();
    if (takes_part) atomicXor(&words[first], 1U << lane());
    if (takes_part && last + 1 < kBins) atomicXor(&words[last + 1], 1U << lane());
    __syncwarp();
    Share share = mine;
#pragma unroll
    for (uint32_t i = 1; i < kBins / kWarp; ++i) share.words[i] ^= share.words[i - 1];
    const uint32_t own = share.words[kBins / kWarp - 1];
    const uint32_t before = own ^ warp_scan(own, [](uint32_t a, uint32_t b) { return a ^ b; });
#pragma unroll
    for (uint32_t& word : share.words) word ^= before;
    mine = share;
  }

  const Shared& shared_;
  Axis x_, y_;
};

}  // namespace winnow::suppression
