#include "nms/cuda_kernel.cuh"

namespace winnow::suppression {

template cudaError_t launch_steps<UprightIou>(const Plan& plan, uint32_t blocks, cudaStream_t stream, Start start);

}  // namespace winnow::suppression
