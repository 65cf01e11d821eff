#pragma once

// Launching kernels, and letting short ones in a row overlap their starts.

#include <cuda_runtime_api.h>

#include <cstdint>

#include "cuda/signals.h"

namespace winnow::cuda {

/// Unlike <<< >>>, it returns this launch's own status.
template <class Argument>
cudaError_t launch_kernel(void (*kernel)(Argument), uint32_t blocks, uint32_t threads, cudaStream_t stream,
                          const Argument& argument, Start start = Start::kInOrder) {
  void* arguments[] = {const_cast<Argument*>(&argument)};
  cudaLaunchAttribute early{};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{blocks, threads, 0, stream, &early, start == Start::kEarly ? 1U : 0U};
  return cudaLaunchKernelExC(&config, reinterpret_cast<const void*>(kernel), arguments);
}

__device__ inline void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
}

/// Once every block has called this or ended, the next kernel may start, if it is Start::kEarly.
__device__ inline void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

}  // namespace winnow::cuda
