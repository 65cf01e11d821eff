// Choosing a thread's device through the driver. The runtime's cudaSetDevice cannot be undone: on a thread that never
// chose a device, "putting back" device 0 would make a context there, which takes hundreds of megabytes.

#include <cuda.h>
#include <dlfcn.h>

#include <array>
#include <atomic>

#include "cuda/runtime.h"

namespace winnow {
namespace {

/// Looked up at run time, so that a program starts without a driver.
struct Driver {
  void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  const decltype(&cuInit) init = find<decltype(cuInit)>("cuInit");
  const decltype(&cuDeviceGet) get_device = find<decltype(cuDeviceGet)>("cuDeviceGet");
  const decltype(&cuCtxGetCurrent) get_context = find<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent");
  CUresult (*const get_current_device)(CUdevice*) = find<CUresult(CUdevice*)>("cuCtxGetDevice");
  CUresult (*const retain_context)(CUcontext*,
                                   CUdevice) = find<CUresult(CUcontext*, CUdevice)>("cuDevicePrimaryCtxRetain");
  CUresult (*const push_context)(CUcontext) = find<CUresult(CUcontext)>("cuCtxPushCurrent_v2");
  CUresult (*const pop_context)(CUcontext*) = find<CUresult(CUcontext*)>("cuCtxPopCurrent_v2");

  template <class Function>
  Function* find(const char* name) const {
    return library != nullptr ? reinterpret_cast<Function*>(dlsym(library, name)) : nullptr;
  }
};

const Driver& driver() {
  static const Driver kDriver;
  return kDriver;
}

/// -1 if the thread has no context.
int device_of_thread() {
  // Asking a missing context for its device would do, but compute-sanitizer reports that as an error.
  CUcontext context = nullptr;
  if (driver().library == nullptr || driver().get_context(&context) != CUDA_SUCCESS || context == nullptr) return -1;
  CUdevice device = -1;
  return driver().get_current_device(&device) == CUDA_SUCCESS ? device : -1;
}

/// The runtime gives the driver's errors the same numbers.
void check_driver(CUresult status) { cuda::check(static_cast<cudaError_t>(status)); }

/// The context that the runtime uses too. It is kept for the life of the process.
CUcontext primary_context(int index) {
  static std::array<std::atomic<CUcontext>, cuda::kMostDevices> contexts{};
  if (driver().library == nullptr) check_driver(CUDA_ERROR_NO_DEVICE);
  if (index < 0 || index >= std::ssize(contexts)) check_driver(CUDA_ERROR_INVALID_DEVICE);
  CUcontext context = contexts[index];
  if (context != nullptr) return context;
  CUdevice device = 0;
  check_driver(driver().init(0));
  check_driver(driver().get_device(&device, index));
  check_driver(driver().retain_context(&context, device));
  return contexts[index] = context;
}

}  // namespace

int current_device() { return std::max(device_of_thread(), 0); }

cuda::DeviceScope::DeviceScope(int device) {
  const int current = device_of_thread();
  if (current == device) return;
  const CUcontext context = primary_context(device);
  check_driver(driver().push_context(context));
  // Device 0 is what a thread without a choice means anyway, and leaving it saves a microsecond a call.
  pushed_ = current >= 0 || device != 0;
}

cuda::DeviceScope::~DeviceScope() {
  if (CUcontext popped = nullptr; pushed_) driver().pop_context(&popped);
}

}  // namespace winnow
