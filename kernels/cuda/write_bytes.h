#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace winnow::cuda {

/// Words to write to device memory: as many as fit in a kernel's arguments.
struct Payload {
  static constexpr uint32_t kWords = 480;

  uint64_t* target;
  uint32_t count;
  uint64_t words[kWords];
};

cudaError_t launch_write_bytes(const Payload& payload, cudaStream_t stream);

/// Describes this kernel's code, which is built as all others are. It fails if this build holds no code that the
/// current device can run.
cudaError_t describe_kernel_code(cudaFuncAttributes& attributes);

}  // namespace winnow::cuda
