#pragma once

// The NMS kernel: each block takes the next task of the plan, waits for the phase before it, and does its step.
// It is compiled once for each rule, so that the usual one does not pay for the registers of the others.

#include "nms/cuda_decide.cuh"
#include "nms/cuda_emit.cuh"
#include "nms/cuda_grid.cuh"
#include "nms/cuda_groups.cuh"
#include "nms/cuda_matrix.cuh"
#include "nms/cuda_rank.cuh"

namespace winnow::suppression {
namespace {

struct Shared {
  uint32_t ticket;
  uint32_t frame_index;
  Frame frame;
  union {
    RankShared rank;
    TileShared tile;
    MatrixShared matrix;
    EmitShared emit;
  };
};

/// Brings the frame that holds `chunk` into shared memory. A barrier must follow.
__device__ void fetch_frame(const Plan& plan, uint32_t chunk, Shared& shared) {
  const Frame* frames = plan.frames();
  uint32_t index = 0;
  if (plan.frame_count > 1) {
    for (uint32_t i = threadIdx.x; i < plan.frame_count; i += kChunk) {
      const uint32_t end = i + 1 < plan.frame_count ? frames[i + 1].first_chunk : plan.chunk_count;
      if (frames[i].first_chunk <= chunk && chunk < end) shared.frame_index = i;
    }
    __syncthreads();
    index = shared.frame_index;
  } else if (threadIdx.x == 0) {
    shared.frame_index = 0;
  }
  if (threadIdx.x < sizeof(Frame) / sizeof(uint64_t)) {
    reinterpret_cast<uint64_t*>(&shared.frame)[threadIdx.x] =
        reinterpret_cast<const uint64_t*>(frames + index)[threadIdx.x];
  }
}

/// Returns once `count` tasks are done, with all that they wrote visible to the block.
__device__ void await_tasks(const Progress& progress, uint32_t count) {
  if (threadIdx.x == 0 && count > 0) {
    uint32_t done = 0;
    do {
      asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(done) : "l"(&progress.tasks_done) : "memory");
    } while (done < count);
  }
  __syncthreads();
}

__device__ void finish_task(const Signals& signals, uint32_t task_count) {
  __syncthreads();
  if (threadIdx.x != 0) return;
  Progress& progress = *signals.progress;
  uint32_t done = 0;
  asm volatile("atom.release.gpu.add.u32 %0, [%1], 1;" : "=r"(done) : "l"(&progress.tasks_done) : "memory");
  if (done + 1 != task_count) return;
  progress.tasks_begun = progress.tasks_done = progress.stopped = 0;
  if (signals.ended == nullptr) return;
  asm volatile("fence.acq_rel.sys;" : : : "memory");
  store_live(*signals.ended, 1U);
}

template <class Rule>
__device__ void run(Step step, const Task& task, Shared& shared) {
  const Frame& frame = task.frame;
  switch (step) {
    case Step::kLoad: return load_chunk<Rule>(task, shared.rank);
    case Step::kCensus: return task.index == 0 ? take_census<Rule>(task, shared.rank) : void();
    case Step::kMerge:
    case Step::kMergeByClass: return merge<Rule>(task, step == Step::kMergeByClass, shared.rank);
    case Step::kFillMatrix: return fill_matrix<Rule>(task, shared.matrix);
    case Step::kResolveMatrix: return task.index == 0 ? resolve_matrix(task, shared.matrix) : void();
    case Step::kCountCells: return frame.use_grid ? count_cells(task) : void();
    case Step::kAllotCells: return frame.use_grid ? allot_cells(task) : void();
    case Step::kFillCells: return frame.use_grid ? fill_cells(task) : void();
    case Step::kDecide: return is_soft(frame.input.method) ? void() : Decider<Rule>(task, shared.tile).decide();
    case Step::kEnclose: return is_merging(frame.input.method) ? enclose_members(task) : void();
    case Step::kWeigh: return frame.input.method == NmsMethod::kMergeWeighted ? weigh_members(task) : void();
    case Step::kKeyByClass: return frame.max_per_class != kNone ? key_by_class(task, shared.rank) : void();
    case Step::kCapClasses: return cap_classes(task);
    case Step::kEmit: return emit_chunk(task, shared.emit);
    case Step::kEmitKeeper: return frame.keeper != nullptr ? emit_keeper<Rule>(task) : void();
  }
}

template <class Rule>
__global__ void __launch_bounds__(kChunk, Rule::kMayRotate ? 3 : 4) nms_steps(const __grid_constant__ Plan plan) {
  __shared__ Shared shared;
  Progress& progress = *plan.signals.progress;

  // Not blockIdx: nothing promises that blocks start in that order.
  if (threadIdx.x == 0) shared.ticket = atomicAdd(&progress.tasks_begun, 1);
  __syncthreads();
  uint32_t phase_index = 0;
  while (phase_index + 1 < plan.phase_count && plan.phases[phase_index + 1].first_task <= shared.ticket) ++phase_index;
  const Phase phase = plan.phases[phase_index];
  const uint32_t index = shared.ticket - phase.first_task;

  fetch_frame(plan, index / phase.tasks_per_chunk, shared);
  await_tasks(progress, phase.needs_tasks);
  const uint32_t frame_start = shared.frame.first_chunk * phase.tasks_per_chunk;
  run<Rule>(phase.step, {plan, shared.frame, plan.scratch.frames[shared.frame_index], index - frame_start, phase.pass},
            shared);
  finish_task(plan.signals, plan.task_count);
}

}  // namespace

template <class Rule>
cudaError_t launch(const Plan& plan, cudaStream_t stream) {
  return launch_kernel(nms_steps<Rule>, plan.task_count, kChunk, stream, plan);
}

}  // namespace winnow::suppression
