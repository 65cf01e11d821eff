#pragma once

// The device core of NMS: what queues its kernels, and their launchers.

#include "cuda/queue.h"
#include "nms/padded.h"

namespace winnow::suppression {

/// Queues a plan. A sized one uses `signals.progress`. An unsized one has its own, gives no `ended`, and leaves its
/// small frames to the caller's next kernel (cuda_small.cuh).
void enqueue(Plan plan, const cuda::Signals& signals, cuda::Queue& queue);

/// Launches the kernel of phases. `Rule`, from rules.h, must cover every frame of the plan.
template <class Rule>
cudaError_t launch_steps(const Plan& plan, uint32_t blocks, cudaStream_t stream, cuda::Start start);
cudaError_t launch_matrix(const Plan& plan, cudaStream_t stream);
cudaError_t launch_soften(const Plan& plan, uint32_t multiprocessors, cudaStream_t stream);
cudaError_t launch_prepare(const PaddedPlan& plan, cudaStream_t stream);
cudaError_t launch_finish(const PaddedPlan& plan, cudaStream_t stream, cuda::Start start);

}  // namespace winnow::suppression
