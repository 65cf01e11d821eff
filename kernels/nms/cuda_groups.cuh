#pragma once

// kEnclose and kWeigh: each box joins the group of its keeper.

#include "nms/cuda_link.cuh"

namespace winnow::suppression {

/// A launch that was stopped leaves keepers unwritten.
__device__ inline bool has_keeper(const Task& task) {
  return task.item() < task.state.ranked && load_live(task.plan.signals.progress->stopped) == 0;
}

__device__ inline void enclose_members(const Task& task) {
  if (!has_keeper(task)) return;
  const uint32_t rank = task.item();
  task.groups()[task.keepers()[rank]].enclose(task.boxes()[rank],
                                              [](uint32_t& word, uint32_t value) { atomicMax(&word, value); });
}

/// Also makes each box's root its keeper, and keeps the roots.
__device__ inline void enclose_linked(const Task& task) {
  const uint32_t rank = task.item();
  const uint32_t root = has_keeper(task) ? root_of(task.keepers(), rank) : kNone;
  const uint32_t kept = ballot(root == rank);
  if (lane() == 0 && rank < task.rows()) task.kept_masks()[rank / kStrip] = kept;
  if (root == kNone) return;
  atomicMin(&task.keepers()[rank], root);
  // A group may hold the whole frame, and few of its members move its edges.
  task.groups()[root].enclose(task.boxes()[rank], [](uint32_t& word, uint32_t value) {
    if (load_live(word) < value) atomicMax(&word, value);
  });
}

__device__ inline void weigh_members(const Task& task) {
  if (!has_keeper(task)) return;
  const uint32_t rank = task.item();
  const uint32_t keeper = task.keepers()[rank];
  task.groups()[keeper].weigh(
      task.boxes()[rank], task.scores()[rank], task.boxes()[keeper], task.scores()[keeper],
      [](int64_t& word, int64_t value) { atomicAdd(reinterpret_cast<unsigned long long*>(&word), value); });
}

}  // namespace winnow::suppression
