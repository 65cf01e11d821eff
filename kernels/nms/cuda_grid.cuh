#pragma once

// kCountCells, kAllotCells and kFillCells: a counting sort of a frame's ranks into the buckets of grid.h.
// The order within a bucket varies from run to run, and the answer does not depend on it.

#include "nms/cuda_task.cuh"

namespace winnow::suppression {

/// Calls `visit(bucket)` for each cell of this thread's box. Returns the bit of its level, or 0 if it is not filed.
template <class Visit>
__device__ Levels for_each_own_bucket(const Task& task, Visit visit) {
  const uint32_t rank = task.item();
  if (rank >= task.state.ranked) return 0;
  const Box box = task.boxes()[rank];
  if (is_inert(box)) return 0;
  const int level = home_level(box, task.state.lowest_level);
  Cells(box, level).for_each(task.tags()[rank].label, [&](uint32_t hash) {
    visit(task.bucket(hash));
    return true;
  });
  return Levels{1} << level;
}

__device__ inline void count_cells(const Task& task) {
  const Levels own = for_each_own_bucket(task, [](Bucket& bucket) { atomicAdd(&bucket.end, 1); });
  const Levels levels = Levels{warp_or(own >> 32)} << 32 | warp_or(static_cast<uint32_t>(own));
  if (lane() == 0 && (levels & ~load_live(task.state.levels)) != 0) {
    atomicOr(reinterpret_cast<unsigned long long*>(&task.state.levels), levels);
  }
}

/// Turns each bucket's count into an empty range with that much room after it.
__device__ inline void allot_cells(const Task& task) {
  const bool exists = task.item() < task.rows();
  const uint32_t size = exists ? task.buckets()[task.item()].end : 0;
  const uint32_t through_mine = warp_scan(size, [](uint32_t a, uint32_t b) { return a + b; });
  const uint32_t first = lane() == kWarp - 1 ? atomicAdd(&task.state.entries_allotted, through_mine) : 0;
  const uint32_t begin = from_lane(first, kWarp - 1) + through_mine - size;
  if (exists) task.buckets()[task.item()] = {begin, begin};
}

__device__ inline void fill_cells(const Task& task) {
  for_each_own_bucket(task, [&](Bucket& bucket) { task.entries()[atomicAdd(&bucket.end, 1)] = task.item(); });
}

inline constexpr uint32_t kLookupTeam = kChunk / kStrip;

/// For a team of threads in a strip's task: calls `visit(rank)` for the boxes that are filed near one of the strip.
/// Gives up and returns false where a scan of all better boxes is cheaper.
template <class Visit>
__device__ bool look_up(const Task& task, const Box& box, float share, int64_t label, Visit visit) {
  // Tuning.
  constexpr uint32_t kScanPerLookup = 8;  // Boxes that a scan covers in the time of one entry of the grid.
  constexpr uint32_t kFreeLookups = 128;
  const uint32_t budget = kFreeLookups + task.index * kStrip / kScanPerLookup;
  uint32_t spent = 0;
  return Neighbourhood(box, share, task.state.levels).for_each(label, budget / kLookupTeam, [&](uint32_t hash) {
    const Bucket bucket = task.bucket(hash);
    spent += bucket.end - bucket.begin;
    if (spent > budget) return false;
    for (uint32_t entry = bucket.begin + threadIdx.x % kLookupTeam; entry < bucket.end; entry += kLookupTeam)
      visit(task.entries()[entry]);
    return true;
  });
}

}  // namespace winnow::suppression
