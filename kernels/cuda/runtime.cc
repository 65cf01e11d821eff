#include "cuda/runtime.h"

#include <algorithm>
#include <bit>
#include <string_view>

namespace winnow::cuda {

void throw_for(cudaError_t status, const CallSite& where) {
  cudaGetLastError();  // Or the next launch on this thread would report it again.
  if (status == cudaErrorMemoryAllocation) throw Error(Code::kResourceExhausted, "the GPU is out of memory");
  const std::string_view file = where.file;
  throw DeviceFault(concat("CUDA failed: ", cudaGetErrorString(status), " (", cudaGetErrorName(status), " at ",
                           file.substr(file.rfind('/') + 1), ":", where.line, ")"));
}

Stream make_stream(const ContextOptions& options) {
  int lowest = 0;
  int highest = 0;
  check(cudaDeviceGetStreamPriorityRange(&lowest, &highest));
  const int priority = options.high_priority ? highest : options.raised_priority ? (lowest + highest) / 2 : lowest;
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, priority));
  return {stream, &cudaStreamDestroy};
}

Event make_event(unsigned flags) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, flags));
  return {event, &cudaEventDestroy};
}

std::span<std::byte> Buffer::reserve(size_t bytes) {
  if (bytes > size_) {
    // Doubling keeps growth rare. Past 64 MiB a step is that much, so that little is wasted.
    constexpr size_t kLargestStep = size_t{64} << 20;
    const size_t grown = bytes <= kLargestStep ? std::max(std::bit_ceil(bytes), size_t{4096})
                                               : (bytes + kLargestStep - 1) / kLargestStep * kLargestStep;
    release();
    void* memory = nullptr;
    check(kind_ == Kind::kDevice ? cudaMalloc(&memory, grown) : cudaHostAlloc(&memory, grown, cudaHostAllocMapped));
    data_ = static_cast<std::byte*>(memory);
    size_ = grown;
  }
  return {data_, bytes};
}

void Buffer::release() noexcept {
  if (data_ == nullptr) return;
  kind_ == Kind::kDevice ? cudaFree(data_) : cudaFreeHost(data_);
  data_ = nullptr;
  size_ = 0;
}

}  // namespace winnow::cuda
