// What is known of a device before any work is sent to it.

#include <array>

#include "cuda/runtime.h"
#include "cuda/write_bytes.h"
#include "winnow/kernels/context.h"

namespace winnow {
namespace {

std::string version_text(int version) { return concat(version / 1000, ".", version % 1000 / 10); }

int attribute(cudaDeviceAttr which, int device) {
  int value = 0;
  cuda::check(cudaDeviceGetAttribute(&value, which, device));
  return value;
}

std::string compute_capability(int device) {
  return concat(attribute(cudaDevAttrComputeCapabilityMajor, device), ".",
                attribute(cudaDevAttrComputeCapabilityMinor, device));
}

}  // namespace

std::optional<std::string> why_no_cuda(int device) {
  int driver = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) return "no NVIDIA driver is installed";
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  cudaGetLastError();
  if (status == cudaErrorInsufficientDriver) {
    return concat("the driver supports CUDA ", version_text(driver), ", but this build needs ", CUDART_VERSION / 1000);
  }
  if (status != cudaSuccess) return cudaGetErrorString(status);
  if (device < 0 || device >= count) return concat("there is no CUDA device ", device, " (", count, " found)");
  try {
    const cuda::DeviceScope scope(device);
    cudaFuncAttributes unused{};
    const cudaError_t image = cuda::describe_kernel_code(unused);
    if (image == cudaErrorNoKernelImageForDevice || image == cudaErrorInvalidDeviceFunction) {
      cudaGetLastError();
      return concat("this build has no code for compute capability ", compute_capability(device),
                    "; build with the release preset or set CMAKE_CUDA_ARCHITECTURES");
    }
    cuda::check(image);
  } catch (const Error& error) {
    return error.what();
  }
  return std::nullopt;
}

DeviceInfo describe_device(int device) {
  if (const auto why = why_no_cuda(device)) throw Error(Code::kUnavailable, *why);
  cudaDeviceProp properties{};
  cuda::check(cudaGetDeviceProperties(&properties, device));
  int driver = 0;
  cuda::check(cudaDriverGetVersion(&driver));
  std::array<char, 32> bus_id{};
  cuda::check(cudaDeviceGetPCIBusId(bus_id.data(), bus_id.size(), device));
  return {.index = device,
          .name = properties.name,
          .driver_version = version_text(driver),
          .runtime_version = version_text(CUDART_VERSION),
          .compute_capability = compute_capability(device),
          .pci_bus_id = bus_id.data(),
          .memory_bytes = static_cast<int64_t>(properties.totalGlobalMem),
          .multiprocessors = properties.multiProcessorCount,
          .clock_khz = attribute(cudaDevAttrClockRate, device),
          .memory_clock_khz = attribute(cudaDevAttrMemoryClockRate, device),
          .memory_bus_bits = properties.memoryBusWidth,
          .l2_cache_bytes = properties.l2CacheSize,
          .constant_memory_bytes = static_cast<int64_t>(properties.totalConstMem),
          .shared_memory_per_block_bytes = static_cast<int64_t>(properties.sharedMemPerBlock),
          .shared_memory_per_multiprocessor_bytes = static_cast<int64_t>(properties.sharedMemPerMultiprocessor),
          .registers_per_block = properties.regsPerBlock,
          .warp_size = properties.warpSize,
          .max_threads_per_multiprocessor = properties.maxThreadsPerMultiProcessor,
          .max_threads_per_block = properties.maxThreadsPerBlock,
          .max_block_size = std::to_array(properties.maxThreadsDim),
          .max_grid_size = std::to_array(properties.maxGridSize),
          .copy_engines = properties.asyncEngineCount,
          .concurrent_kernels = properties.concurrentKernels != 0,
          .integrated = properties.integrated != 0,
          .ecc = properties.ECCEnabled != 0,
          .unified_addressing = properties.unifiedAddressing != 0};
}

void synchronize(int device, CudaStream stream) {
  const cuda::DeviceScope scope(device);
  cuda::check(cudaStreamSynchronize(stream));
}

size_t free_device_bytes(int device) {
  const cuda::DeviceScope scope(device);
  size_t free = 0;
  size_t total = 0;
  cuda::check(cudaMemGetInfo(&free, &total));
  return free;
}

}  // namespace winnow
