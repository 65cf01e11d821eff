// Stands for libcuda.so.1 on a machine with four GPUs, as far as contexts go. A context is its device's number plus
// one.

#include <cuda.h>

#include <cstdint>
#include <vector>

namespace {
thread_local std::vector<intptr_t> stack;
}

extern "C" {

uint32_t devices_with_a_context = 0;  // A bit for each.

CUresult cuInit(unsigned /*flags*/) { return CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice* device, int index) {
  return *device = index, index < 4 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  devices_with_a_context |= 1U << device;
  *context = reinterpret_cast<CUcontext>(intptr_t{device} + 1);
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return *context = stack.empty() ? nullptr : reinterpret_cast<CUcontext>(stack.back()), CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  if (stack.empty()) return CUDA_ERROR_INVALID_CONTEXT;
  *device = static_cast<CUdevice>(stack.back() - 1);
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return stack.push_back(reinterpret_cast<intptr_t>(context)), CUDA_SUCCESS;
}
CUresult cuCtxPopCurrent(CUcontext* /*context*/) { return stack.pop_back(), CUDA_SUCCESS; }

}  // extern "C"
