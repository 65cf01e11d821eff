#pragma once

// The kernel of phases: each block takes the next task of the schedule, waits for the phase before it, and does its
// step. It is compiled once for each rule, so that the usual one does not pay for the registers of the others.

#include "nms/cuda_decide.cuh"
#include "nms/cuda_emit.cuh"
#include "nms/cuda_grid.cuh"
#include "nms/cuda_groups.cuh"
#include "nms/cuda_launch.h"
#include "nms/cuda_rank.cuh"
#include "nms/cuda_soft_order.cuh"

namespace winnow::suppression {
namespace {

struct Shared {
  uint32_t ticket;
  Schedule schedule;  ///< Of an unsized plan.
  /// Written while the fields above are being read, so no wide load of those may reach it.
  alignas(16) uint32_t frame_index;
  Frame frame;
  union {
    RankShared rank;
    StripShared strip;
    LinkShared link;
    EmitShared emit;
  };
};

template <class Rule>
__device__ void run(Step step, const Task& task, Shared& shared) {
  const Frame& frame = task.frame;
  const bool is_linked = kMayLink<Rule> && links(frame.input.method);
  const bool softens = kMayLink<Rule> && is_soft(frame.input.method);
  switch (step) {
    case Step::kLoad: return load_chunk<Rule>(task, shared.rank);
    case Step::kCensus: return task.index == 0 ? take_census<Rule>(task, shared.rank) : void();
    case Step::kSortByGroup:
    case Step::kSortByScore:
      if (!softens) return;
      [[fallthrough]];
    case Step::kSort:
    case Step::kSortByClass: return sort_pass<Rule>(task, step == Step::kSortByClass, shared.rank);
    case Step::kCountCells: return frame.use_grid ? count_cells(task) : void();
    case Step::kAllotCells: return frame.use_grid ? allot_cells(task) : void();
    case Step::kFillCells: return frame.use_grid ? fill_cells(task) : void();
    case Step::kDecide:
      return is_linked ? Linker<Rule>(task, shared.link).link() : Decider<Rule>(task, shared.strip).decide();
    case Step::kEnclose:
      return is_linked ? enclose_linked(task) : is_merging(frame.input.method) ? enclose_members(task) : void();
    case Step::kWeigh: return frame.input.method == NmsMethod::kMergeWeighted ? weigh_members(task) : void();
    case Step::kKeyByGroup: return softens ? key_by_group(task, shared.rank) : void();
    case Step::kKeyByScore: return softens ? key_by_score(task, shared.rank) : void();
    case Step::kKeepTaken: return softens ? keep_taken(task) : void();
    case Step::kKeyByClass: return frame.max_per_class != kNone ? key_by_class(task, shared.rank) : void();
    case Step::kCapClasses: return cap_classes(task);
    case Step::kCountSpans: return count_span(task, shared.emit);
    case Step::kEmit: return emit_chunk(task, shared.emit);
    case Step::kEmitKeeper: return frame.keeper != nullptr ? emit_keeper<Rule>(task) : void();
  }
}

/// A sized plan has a block for each task. The blocks of an unsized one list the schedule themselves, and each goes on
/// until no task is left. That loop costs registers, so each kind of plan has its own kernel.
template <class Rule, bool kSized>
__global__ void __launch_bounds__(kChunk, blocks_per_multiprocessor(Rule::kMayRotate))
    nms_steps(const __grid_constant__ Plan plan) {
  __shared__ Shared shared;
  Progress& progress = *plan.signals.progress;
  if (!kSized) {
    await_previous_kernel();
    let_next_kernel_start();
    const Extent extent = plan.control->extent;
    if (extent.chunks == 0) return;
    if (threadIdx.x == kWarp) shared.schedule.list(plan.features, extent, plan.stage);
  }
  do {
    if (!kSized) {
      if (threadIdx.x == 0) shared.ticket = atomicAdd(&progress.tasks_begun, 1);
      __syncthreads();
    }
    const uint32_t ticket = kSized ? blockIdx.x : shared.ticket;
    if (!kSized && ticket >= shared.schedule.task_count) return;
    const Phase phase = kSized ? plan.schedule.phase_of(ticket) : shared.schedule.phase_of(ticket);
    const bool sorts_by_strip = kSized ? plan.schedule.sorts_by_strip : shared.schedule.sorts_by_strip;
    const uint32_t index = ticket - phase.first_task;

    fetch_frame(plan, index / phase.tasks_per_chunk, shared.frame_index, shared.frame);
    await_tasks(progress, phase.tasks_awaited);
    const uint32_t frame_start = shared.frame.first_chunk * phase.tasks_per_chunk;
    run<Rule>(
        phase.step,
        {plan, shared.frame, plan.scratch.frames[shared.frame_index], index - frame_start, phase.pass, sorts_by_strip},
        shared);
    __syncthreads();
    if (threadIdx.x == 0) count_task(plan.signals, kSized ? plan.schedule.task_count : kNone);
  } while (!kSized);
}

}  // namespace

template <class Rule>
cudaError_t launch_steps(const Plan& plan, uint32_t blocks, cudaStream_t stream, Start start) {
  const auto kernel = plan.is_sized() ? nms_steps<Rule, true> : nms_steps<Rule, false>;
  return launch_kernel(kernel, blocks, kChunk, stream, plan, start);
}

}  // namespace winnow::suppression
