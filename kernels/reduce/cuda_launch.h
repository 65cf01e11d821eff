#pragma once

#include <cuda_runtime_api.h>

#include "reduce/planner.h"

namespace winnow::reduction {

cudaError_t launch_fold(const Launch& launch, cudaStream_t stream);
cudaError_t launch_softmax(const Launch& launch, cudaStream_t stream);
cudaError_t launch_top_k(const Launch& launch, cudaStream_t stream);

}  // namespace winnow::reduction
