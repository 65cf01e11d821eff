#pragma once

// kFillMatrix and kResolveMatrix: in place of kDecide and kEmit, for a few small frames on an otherwise idle GPU.
//
// There the time goes to blocks hearing of each other's decisions, over a microsecond a step. So many blocks write
// down who overlaps whom, and then one block decides in shared memory, where a step is ten times as quick.

#include "nms/cuda_task.cuh"

namespace winnow::suppression {

struct MatrixShared {
  struct alignas(16) Extra {
    int64_t label;
    float area;
  };
  Box boxes[kChunk];
  Extra extras[kChunk];
  alignas(16) uint32_t kept[kMatrixRows / kStrip];
  alignas(
      16) uint32_t states[2][2][kStripsPerChunk];  ///< Of a chunk, in alternate rounds: who is kept, and who is gone.
};

/// Bit b of this says that rank `32 * word + b` would suppress `rank`. Only words up to its own strip's are written.
__device__ inline uint32_t& matrix_word(const Task& task, uint32_t rank, uint32_t word) {
  return task.matrix()[word * kMatrixRows + rank];
}

/// A task is one strip against one chunk: a warp a word, a lane a rank.
template <class Rule>
__device__ void fill_matrix(const Task& task, MatrixShared& shared) {
  const uint32_t strip = task.index / kMatrixChunks;
  const uint32_t word = task.index % kMatrixChunks * kStripsPerChunk + warp();
  if (word > strip || strip * kStrip >= task.rows()) return;
  const uint32_t rank = strip * kStrip + lane();
  const uint32_t mine = lesser(rank, task.rows() - 1);
  const uint32_t other = lesser(word * kStrip + lane(), task.rows() - 1);
  const Box box = task.boxes()[mine];
  const Tag tag = task.tags()[mine];
  const Box rival = task.boxes()[other];
  shared.extras[threadIdx.x] = {task.tags()[other].label, area(rival)};
  shared.boxes[threadIdx.x] = rival;
  __syncwarp();

  const Criterion criterion = criterion_of(box, tag.iou_threshold);
  const Rule rule = task.rule<Rule>();
  const Box* boxes = shared.boxes + warp() * kWarp;
  const MatrixShared::Extra* extras = shared.extras + warp() * kWarp;
  uint32_t rivals = 0;
  if (rule.is_plain() && is_well_scaled(criterion)) {
#pragma unroll
    for (uint32_t bit = 0; bit < kStrip; ++bit) {
      const MatrixShared::Extra extra = extras[bit];
      const bool hit = exceeds_without_division(overlap(boxes[bit], extra.area, box, criterion.area), criterion);
      rivals |= hit & (extra.label == tag.label) ? 1U << bit : 0;
    }
  } else if (is_at_risk(criterion) && rank < task.state.ranked) {
    uint32_t near = 0;
    for (uint32_t bit = 0; bit < kStrip && word * kStrip + bit < rank; ++bit)
      near |= touches(boxes[bit], box) && extras[bit].label == tag.label ? 1U << bit : 0;
    for (; near != 0; near &= near - 1) {
      const uint32_t bit = __ffs(static_cast<int>(near)) - 1;
      rivals |= rule.suppresses(boxes[bit], word * kStrip + bit, box, rank, criterion) ? 1U << bit : 0;
    }
  }
  matrix_word(task, rank, word) = word == strip ? rivals & lanes_before() : rivals;
}

/// One rank's words of the matrix, for a thread that will decide it.
struct MatrixRow {
  uint32_t earlier[(kMatrixChunks - 1) * kStripsPerChunk];  ///< Those past the chunks before its own mean nothing.
  uint32_t own[kStripsPerChunk];                            ///< Those past its own strip mean nothing.
  uint32_t row;

  /// `chunk` must be known to the compiler. No load depends on a branch, so that all are in flight together.
  __device__ void load(const Task& task, uint32_t chunk) {
    const uint32_t rank = lesser(chunk * kChunk + threadIdx.x, task.rows() - 1);
    const uint32_t* words = &matrix_word(task, rank, 0);
#pragma unroll
    for (uint32_t word = 0; word < chunk * kStripsPerChunk; ++word) earlier[word] = words[word * kMatrixRows];
#pragma unroll
    for (uint32_t i = 0; i < kStripsPerChunk; ++i) own[i] = words[(chunk * kStripsPerChunk + i) * kMatrixRows];
    row = task.tags()[rank].row;
  }
};

/// Decides one chunk by rounds, a thread a rank. Returns whether this one is kept.
__device__ inline bool resolve_chunk(uint32_t chunk, const uint32_t (&rivals)[kStripsPerChunk], bool gone,
                                     MatrixShared& shared) {
  bool kept = false;
  for (uint32_t round = 0;; ++round) {
    auto& [all_kept, all_gone] = shared.states[round % 2];
    const uint32_t kept_here = ballot(kept);
    const uint32_t gone_here = ballot(gone);
    if (lane() == 0) {
      all_kept[warp()] = shared.kept[chunk * kStripsPerChunk + warp()] = kept_here;
      all_gone[warp()] = gone_here;
    }
    if (__syncthreads_and(kept || gone) != 0) return kept;
    uint32_t kept_rivals = 0;
    uint32_t standing_rivals = 0;
#pragma unroll
    for (uint32_t i = 0; i < kStripsPerChunk; ++i) {
      kept_rivals |= rivals[i] & all_kept[i];
      standing_rivals |= rivals[i] & ~all_gone[i];
    }
    gone |= kept_rivals != 0;
    kept = !gone && standing_rivals == 0;
  }
}

__device__ inline void resolve_matrix(const Task& task, MatrixShared& shared) {
  const FrameState state = task.state;
  const Frame& frame = task.frame;
  uint32_t kept_before = 0;
  MatrixRow next;
  if (task.rows() > 0) next.load(task, 0);
#pragma unroll
  for (uint32_t chunk = 0; chunk < kMatrixChunks; ++chunk) {
    if (chunk * kChunk >= task.rows()) break;
    uint32_t kept_rivals = 0;
#pragma unroll
    for (uint32_t word = 0; word < chunk * kStripsPerChunk; ++word)
      kept_rivals |= next.earlier[word] & shared.kept[word];
    uint32_t rivals[kStripsPerChunk];
#pragma unroll
    for (uint32_t i = 0; i < kStripsPerChunk; ++i) rivals[i] = i <= warp() ? next.own[i] : 0;
    const uint32_t row = next.row;
    if (chunk + 1 < kMatrixChunks) next.load(task, chunk + 1);

    const bool is_kept =
        resolve_chunk(chunk, rivals, chunk * kChunk + threadIdx.x >= state.ranked || kept_rivals != 0, shared);
    uint32_t place = kept_before;
#pragma unroll
    for (uint32_t i = 0; i < kStripsPerChunk; ++i) {
      const uint32_t kept = shared.kept[chunk * kStripsPerChunk + i];
      place += __popc(i < warp() ? kept : i == warp() ? kept & lanes_before() : 0);
      kept_before += __popc(kept);
    }
    if (is_kept && place < frame.max_output) frame.indices[place] = row;
  }
  if (threadIdx.x == 0) frame.write_summary(state.census, kept_before, false);
}

}  // namespace winnow::suppression
