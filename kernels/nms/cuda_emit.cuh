#pragma once

// From the kept masks to the answer: the cap on each class, the kept rows, the keepers.

#include "nms/cuda_rank.cuh"

namespace winnow::suppression {

/// A 32-bit number that the boxes of one class share: its place in a hash table of ranks.
__device__ inline uint32_t class_number(const Task& task, uint32_t rank) {
  const int64_t label = task.tags()[rank].label;
  const uint32_t size = 2 * task.rows();
  for (uint32_t place = bucket_of(mix(label), size);; place = place + 1 == size ? 0 : place + 1) {
    const uint32_t holder = atomicCAS(&task.class_table()[place], kNone, rank);
    if (holder == kNone || task.tags()[holder].label == label) return place;
  }
}

/// Starts a sort of the kept ranks by class.
__device__ inline void key_by_class(const Task& task, RankShared& shared) {
  const uint32_t rank = task.item();
  const uint32_t number = rank < task.rows() && task.is_kept(rank) ? class_number(task, rank) : kNone;
  write_run(task, uint64_t{number} << 32 | rank, shared);
}

/// Once the kept ranks are sorted by class, a box is past the cap if the box `max_per_class` places before it is of its
/// class.
__device__ inline void cap_classes(const Task& task) {
  const uint32_t place = task.item();
  if (place >= task.rows() || place < task.frame.max_per_class) return;
  const uint64_t* keys = task.keys(task.sort_passes());
  const uint64_t key = keys[place];
  if (key >> 32 == kNone || key >> 32 != keys[place - task.frame.max_per_class] >> 32) return;
  const auto rank = static_cast<uint32_t>(key);
  atomicAnd(&task.kept_masks()[rank / kStrip], ~(1U << rank % kStrip));
  store_live(task.state.class_was_capped, 1U);
}

/// Writes a kept box to its place in the answer.
__device__ inline void emit(const Task& task, uint32_t rank, uint32_t row, uint32_t place) {
  const Frame& frame = task.frame;
  frame.indices[place] = row;
  if (frame.boxes == nullptr) return;
  frame.scores[place] = task.scores()[rank];
  if (task.is_rotated()) return write_box(task.shapes()[rank], frame.boxes + size_t{5} * place);
  const Box box = task.boxes()[rank];
  write_box(is_merging(frame.input.method) ? task.groups()[rank].merged(box) : box, frame.input.format,
            frame.boxes + size_t{4} * place);
}

struct EmitShared {
  uint32_t kept_before[kChunk / kWarp];  ///< By warp: its share of the earlier chunks.
  uint32_t kept_here[kChunk / kWarp];
};

/// This thread's share of the kept boxes in a range of strips.
__device__ inline uint32_t share_of_kept(const Task& task, uint32_t first_strip, uint32_t end_strip) {
  uint32_t count = 0;
#pragma unroll 4
  for (uint32_t strip = first_strip + threadIdx.x; strip < end_strip; strip += kChunk)
    count += __popc(task.kept_masks()[strip]);
  return count;
}

/// Task i counts span i, unless that is the last, whose count nobody needs.
__device__ inline void count_span(const Task& task, EmitShared& shared) {
  constexpr uint32_t kStrips = kSpanRows / kStrip;
  if (task.index + 1 >= divide_up(task.rows(), kSpanRows)) return;
  const uint32_t share = share_of_kept(task, task.index * kStrips, (task.index + 1) * kStrips);
  const uint32_t count = block_sum<kChunk / kWarp>(share, shared.kept_here).total;
  if (threadIdx.x == 0) task.span_counts()[task.index] = count;
}

__device__ inline void emit_chunk(const Task& task, EmitShared& shared) {
  const uint32_t rank = task.item();
  const bool exists = rank < task.rows();
  const uint32_t row = exists ? task.tags()[rank].row : 0;
  const bool is_kept = exists && task.is_kept(rank);
  const FrameState state = task.state;

  const uint32_t span = task.index / (kSpanRows / kChunk);
  uint32_t before = share_of_kept(task, span * (kSpanRows / kStrip), task.index * kStripsPerChunk);
  for (uint32_t earlier = threadIdx.x; earlier < span; earlier += kChunk) before += task.span_counts()[earlier];
  before = warp_sum(before);
  const uint32_t here = ballot(is_kept);
  if (lane() == 0) {
    shared.kept_before[warp()] = before;
    shared.kept_here[warp()] = __popc(here);
  }
  __syncthreads();
  uint32_t place = __popc(here & lanes_before());
#pragma unroll
  for (uint32_t other = 0; other < kChunk / kWarp; ++other) {
    place += shared.kept_before[other] + (other < warp() ? shared.kept_here[other] : 0);
  }

  const Frame& frame = task.frame;
  const bool in_answer = is_kept && place < frame.max_output;
  if (in_answer) emit(task, rank, row, place);
  if (exists && frame.keeper != nullptr) task.emitted()[rank] = in_answer ? row : kNone;
  if (task.item() + 1 == task.chunks() * kChunk)
    frame.write_summary(state.census, place + (is_kept ? 1 : 0), state.class_was_capped != 0);
}

template <class Rule>
__device__ void emit_keeper(const Task& task) {
  const uint32_t rank = task.item();
  if (rank >= task.rows() || load_live(task.plan.signals.progress->stopped) != 0) return;
  const uint32_t keeper = rank < task.state.ranked ? task.keepers()[rank] : rank;
  const uint32_t keeper_row = rank < task.state.ranked ? task.emitted()[keeper] : kNone;
  const uint32_t row = task.tags()[rank].row;
  task.frame.keeper[row] = keeper_row == kNone ? -1 : int64_t{keeper_row};
  if (task.frame.overlap == nullptr) return;
  task.frame.overlap[row] = keeper_row == kNone || keeper == rank
                                ? 0
                                : task.rule<Rule>().between(task.boxes()[keeper], keeper, task.boxes()[rank], rank);
}

}  // namespace winnow::suppression
