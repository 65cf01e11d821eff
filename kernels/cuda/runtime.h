#pragma once

// Owners for CUDA's resources, and its errors as exceptions.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>
#include <span>
#include <type_traits>

#include "winnow/kernels/context.h"

namespace winnow::cuda {

inline constexpr int kMostDevices = 1024;

/// std::source_location, which Clang has only from version 15.
struct CallSite {
  const char* file;
  int line;

  static CallSite current(const char* file = __builtin_FILE(), int line = __builtin_LINE()) { return {file, line}; }
};

[[noreturn]] void throw_for(cudaError_t status, const CallSite& where);

/// Out of memory throws Code::kResourceExhausted; every other failure throws DeviceFault.
inline void check(cudaError_t status, const CallSite& where = CallSite::current()) {
  if (status != cudaSuccess) throw_for(status, where);
}

/// Makes a device current on this thread, and then puts the thread's own choice back, without touching any other
/// device.
class DeviceScope {
 public:
  explicit DeviceScope(int device);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  bool pushed_ = false;
};

using Stream = std::unique_ptr<std::remove_pointer_t<cudaStream_t>, decltype(&cudaStreamDestroy)>;
using Event = std::unique_ptr<std::remove_pointer_t<cudaEvent_t>, decltype(&cudaEventDestroy)>;

Stream make_stream(const ContextOptions& options);
Event make_event(unsigned flags);

/// Memory that grows on demand. Pinned memory has the same address on the host and the device.
class Buffer {
 public:
  enum class Kind { kDevice, kPinned };

  explicit Buffer(Kind kind) : kind_(kind) {}
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { release(); }

  /// The first `bytes`. Growing loses the contents, and waits for the whole device.
  std::span<std::byte> reserve(size_t bytes);
  void release() noexcept;

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  Kind kind_;
  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace winnow::cuda
