#pragma once

// The device core of Detect: what queues its kernels, and their launchers.

#include "cuda/queue.h"
#include "detect/planner.h"

namespace winnow::decoding {

/// `stop` may be null.
void enqueue(const Plans& plans, uint32_t* stop, cuda::Queue& queue);

cudaError_t launch_select(const Plan& plan, cudaStream_t stream);
cudaError_t launch_trim(const Plan& plan, cudaStream_t stream, cuda::Start start);
cudaError_t launch_finish(const Plan& plan, cudaStream_t stream, cuda::Start start);
cudaError_t launch_join(const Joining& joining, cudaStream_t stream);

}  // namespace winnow::decoding
