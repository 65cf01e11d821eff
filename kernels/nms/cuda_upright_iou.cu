#include "nms/cuda_kernel.cuh"

namespace winnow::suppression {

template cudaError_t launch_steps<UprightIou, true>(const Plan& plan, uint32_t blocks, cudaStream_t stream,
                                                    Start start);
template cudaError_t launch_steps<UprightIou, false>(const Plan& plan, uint32_t blocks, cudaStream_t stream,
                                                     Start start);

}  // namespace winnow::suppression
