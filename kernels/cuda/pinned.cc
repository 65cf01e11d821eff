#include "cuda/pinned.h"

#include <map>
#include <mutex>
#include <shared_mutex>

#include "cuda/runtime.h"

namespace winnow {
namespace {

/// CUDA can say whether an address is pinned, but not whether an array stays within one registration.
struct PinnedRanges {
  std::shared_mutex mutex;
  std::map<uintptr_t, uintptr_t> begin_by_end;

  /// Never destroyed, since a PinnedMemory may be static too.
  static PinnedRanges& all() {
    static auto* const kAll = new PinnedRanges();
    return *kAll;
  }
};

}  // namespace

PinnedMemory::PinnedMemory(void* data, size_t bytes, int device) : data_(data), device_(device) {
  const cuda::DeviceScope scope(device);
  if (const cudaError_t status = cudaHostRegister(data, bytes, cudaHostRegisterPortable); status != cudaSuccess) {
    cudaGetLastError();
    throw Error(Code::kUnavailable, concat("CUDA cannot pin ", bytes, " bytes: ", cudaGetErrorString(status)));
  }
  const auto begin = reinterpret_cast<uintptr_t>(data);
  const std::lock_guard lock(PinnedRanges::all().mutex);
  PinnedRanges::all().begin_by_end[begin + bytes] = begin;
}

PinnedMemory::~PinnedMemory() {
  {
    auto& [mutex, begin_by_end] = PinnedRanges::all();
    const std::lock_guard lock(mutex);
    begin_by_end.erase(begin_by_end.upper_bound(reinterpret_cast<uintptr_t>(data_)));
  }
  try {
    const cuda::DeviceScope scope(device_);
    cuda::check(cudaHostUnregister(data_));
  } catch (const Error&) {  // The driver has failed or shut down, and holds nothing any more.
  }
}

bool cuda::is_pinned(const ArrayView& array) {
  const auto begin = reinterpret_cast<uintptr_t>(array.data);
  auto& [mutex, begin_by_end] = PinnedRanges::all();
  const std::shared_lock lock(mutex);
  const auto range = begin_by_end.lower_bound(begin + array.bytes());
  return range != begin_by_end.end() && range->second <= begin;
}

}  // namespace winnow
