#pragma once

// The steps around the kernel soften. Before it, boxes are sorted by their groups, which cannot lower each other's
// scores. After it, they are sorted by their final scores, which is the order in which soft NMS takes them.

#include "nms/cuda_rank.cuh"
#include "nms/soft.h"

namespace winnow::suppression {

/// A key of kKeyByGroup holds, from the top: the group's root, this many bits of the box's place in it, and the row.
__device__ inline uint32_t place_bits(const Task& task) { return __clz(static_cast<int>(task.rows())); }

/// The box's place along a Z-order curve through the hull, so that boxes which are near in this order mostly are in the
/// scene too.
__device__ inline uint32_t place_in_hull(const Box& box, const Box& hull) {
  const auto spread = [](float low, float high, float from, float to) {
    auto bits = static_cast<uint32_t>(__saturatef(__fdividef((low + high) / 2 - from, to - from)) * 65535);
    bits = (bits | bits << 8) & 0x00FF00FF;
    bits = (bits | bits << 4) & 0x0F0F0F0F;
    bits = (bits | bits << 2) & 0x33333333;
    return (bits | bits << 1) & 0x55555555;
  };
  return spread(box.y1, box.y2, hull.y1, hull.y2) << 1 | spread(box.x1, box.x2, hull.x1, hull.x2);
}

__device__ inline void key_by_group(const Task& task, RankShared& shared) {
  const uint32_t rank = task.item();
  const bool is_ranked = rank < task.state.ranked;
  const uint32_t row = rank < task.rows() ? task.tags()[rank].row : rank;
  if (rank < task.rows()) task.soft_scores()[row] = is_ranked ? task.scores()[rank] : kGone;
  uint32_t high = kNone;
  if (is_ranked) {
    const uint32_t root = task.keepers()[rank];
    const uint32_t place = place_in_hull(task.boxes()[rank], task.groups()[root].enclosure());
    high = static_cast<uint32_t>((uint64_t{root} << 32 | place) << place_bits(task) >> 32);
  }
  write_run(task, uint64_t{high} << 32 | row, shared);
}

__device__ inline void key_by_score(const Task& task, RankShared& shared) {
  const uint32_t row = task.item();
  const float score = row < task.rows() ? task.soft_scores()[row] : kGone;
  write_run(task, score != kGone ? sort_key(score, row) : uint64_t{kNone} << 32 | row, shared);
}

__device__ inline void keep_taken(const Task& task) {
  const uint32_t rank = task.item();
  const uint32_t kept = ballot(rank < task.rows() && task.keys(task.sort_passes())[rank] >> 32 != kNone);
  if (lane() == 0 && rank < task.rows()) task.kept_masks()[rank / kStrip] = kept;
}

}  // namespace winnow::suppression
