#include "cuda/queue.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "cuda/write_bytes.h"

namespace winnow::cuda {

std::byte* Queue::aligned_start(const Workspace& workspace) {
  return reinterpret_cast<std::byte*>(Arena::room_for(reinterpret_cast<uintptr_t>(workspace.data)));
}

void Queue::check_room(const Workspace& workspace, size_t needed_bytes) {
  const size_t bytes = workspace.data != nullptr ? workspace.bytes : 0;
  if (bytes < needed_bytes)
    throw invalid_argument("the workspace has ", bytes, " bytes, but the call needs ", needed_bytes);
}

void Queue::write(std::byte* target, std::span<const std::byte> bytes) {
  for (size_t done = 0; done < bytes.size(); done += sizeof(Payload::words)) {
    Payload payload{};
    const size_t piece = std::min(bytes.size() - done, sizeof(payload.words));
    payload.target = reinterpret_cast<uint64_t*>(target + done);
    payload.count = static_cast<uint32_t>(piece / sizeof(uint64_t));
    std::memcpy(payload.words, bytes.data() + done, piece);
    launched(launch_write_bytes(payload, stream_));
  }
}

DeviceTraits device_traits() {
  static std::array<std::atomic<DeviceTraits>, kMostDevices> known{};
  const int device = current_device();
  DeviceTraits traits = known.at(device);
  if (traits.multiprocessors != 0) return traits;
  check(cudaDeviceGetAttribute(&traits.multiprocessors, cudaDevAttrMultiProcessorCount, device));
  cudaFuncAttributes code{};
  check(describe_kernel_code(code));
  int driver = 0;
  check(cudaDriverGetVersion(&driver));
  // Starting early takes code for compute capability 9.0, and CUDA 12.3 to be captured in a graph.
  traits.earliest_start =
      code.ptxVersion >= 90 && std::min(driver, CUDART_VERSION) >= 12030 ? Start::kEarly : Start::kInOrder;
  return known.at(device) = traits;
}

bool is_capturing(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  if (stream != nullptr) check(cudaStreamIsCapturing(stream, &status));
  return status != cudaStreamCaptureStatusNone;
}

}  // namespace winnow::cuda
