#include "cuda/launch.cuh"
#include "cuda/write_bytes.h"

namespace winnow::cuda {
namespace {

__global__ void write_bytes(const __grid_constant__ Payload payload) {
  if (threadIdx.x < payload.count) payload.target[threadIdx.x] = payload.words[threadIdx.x];
}

}  // namespace

cudaError_t launch_write_bytes(const Payload& payload, cudaStream_t stream) {
  return launch_kernel(write_bytes, 1, Payload::kWords, stream, payload);
}

cudaError_t describe_kernel_code(cudaFuncAttributes& attributes) {
  return cudaFuncGetAttributes(&attributes, write_bytes);
}

}  // namespace winnow::cuda
