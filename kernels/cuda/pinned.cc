#include "cuda/pinned.h"

#include <mutex>
#include <shared_mutex>

#include "cuda/runtime.h"

namespace winnow {
namespace {

/// CUDA can say whether an address is pinned, but not whether an array stays within one registration.
struct Registrations {
  std::shared_mutex mutex;
  PinnedRanges begin_by_end;

  /// Never destroyed, since a PinnedMemory may be static too.
  static Registrations& all() {
    static auto* const kAll = new Registrations();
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
  const std::lock_guard lock(Registrations::all().mutex);
  Registrations::all().begin_by_end[begin + bytes] = begin;
}

PinnedMemory::~PinnedMemory() {
  {
    auto& [mutex, begin_by_end] = Registrations::all();
    const std::lock_guard lock(mutex);
    begin_by_end.erase(begin_by_end.upper_bound(reinterpret_cast<uintptr_t>(data_)));
  }
  try {
    const cuda::DeviceScope scope(device_);
    cuda::check(cudaHostUnregister(data_));
  } catch (const Error&) {  // The driver has failed or shut down, and holds nothing any more.
  }
}

DirectUploads cuda::plan_direct_uploads(std::span<const ArrayView> inputs, std::span<const Stripes> stripes) {
  auto& [mutex, begin_by_end] = Registrations::all();
  const std::shared_lock lock(mutex);
  return {inputs, begin_by_end, stripes};
}

}  // namespace winnow
