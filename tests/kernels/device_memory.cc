#include "kernels/device_memory.h"

#include <cstring>
#include <stdexcept>

#if WINNOW_HAS_CUDA
#include <cuda_runtime_api.h>
#endif

namespace winnow::testing {

#if WINNOW_HAS_CUDA
namespace {

void must(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

}  // namespace

void* DeviceMemory::allocate(size_t bytes) {
  if (bytes == 0) return nullptr;
  void* block = nullptr;
  must(cudaMalloc(&block, bytes));
  blocks_.emplace_back(block, &cudaFree);
  must(cudaMemset(block, 0xA5, bytes));
  return block;
}

ArrayView DeviceMemory::upload(const ArrayView& host) {
  void* device = allocate(host.bytes());
  overwrite(device, host);
  return {device, host.size, host.dtype};
}

void DeviceMemory::overwrite(const void* device, const ArrayView& host) {
  if (host.size > 0) must(cudaMemcpy(const_cast<void*>(device), host.data, host.bytes(), cudaMemcpyHostToDevice));
  must(cudaStreamSynchronize(nullptr));  // The copy may otherwise still be on its way when another stream starts.
}

void DeviceMemory::download(void* host, const void* device, size_t bytes) {
  if (bytes > 0) must(cudaMemcpy(host, device, bytes, cudaMemcpyDeviceToHost));
}
#else
void* DeviceMemory::allocate(size_t) { throw std::logic_error("built without CUDA"); }
ArrayView DeviceMemory::upload(const ArrayView&) { throw std::logic_error("built without CUDA"); }
void DeviceMemory::overwrite(const void*, const ArrayView&) { throw std::logic_error("built without CUDA"); }
void DeviceMemory::download(void*, const void*, size_t) { throw std::logic_error("built without CUDA"); }
#endif

bool DeviceMemory::holds(const void* device, const ArrayView& host) {
  const std::vector<char> bytes = download(static_cast<const char*>(device), host.bytes());
  return bytes.empty() || std::memcmp(bytes.data(), host.data, bytes.size()) == 0;
}

}  // namespace winnow::testing
