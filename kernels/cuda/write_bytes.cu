#include "cuda/write_bytes.h"

namespace winnow::cuda {
namespace {

__global__ void write_bytes(const __grid_constant__ Payload payload) {
  if (threadIdx.x < payload.count) payload.target[threadIdx.x] = payload.words[threadIdx.x];
}

}  // namespace

cudaError_t launch_write_bytes(const Payload& payload, cudaStream_t stream) {
  void* arguments[] = {const_cast<Payload*>(&payload)};
  return cudaLaunchKernel(write_bytes, 1, Payload::kWords, arguments, 0, stream);
}

cudaError_t describe_kernel_code(cudaFuncAttributes& attributes) {
  return cudaFuncGetAttributes(&attributes, write_bytes);
}

}  // namespace winnow::cuda
