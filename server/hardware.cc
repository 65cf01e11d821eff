#include "hardware.h"

#include <array>

#include "executors.h"
#include "memory.h"
#include "winnow/kernels/nms.h"

namespace winnow::server {

Outcome<DeviceInfo> Hardware::find_gpu(int device) {
  return attempt([device] { return describe_device(device); });
}

std::unique_ptr<Executor> Hardware::make_executor(Backend backend, Size size, const Config& config, Metrics& metrics) {
  return backend == Backend::kCuda ? make_cuda_executor(size, config, metrics) : make_cpu_executor(metrics);
}

/// CUDA's events mark the time in which the GPU worked for this process. The rest of the call's time was spent waiting.
GpuProbe Hardware::make_probe(int device) {
  const auto context =
      std::make_shared<CudaContext>(device, ContextOptions{.time_stages = true, .high_priority = true});
  GpuProbe probe = [context] {
    const std::array<float, 4> box{};
    const NmsOptions options;
    const NmsTask task{{box, std::span(box).first(1)}, &options};
    const TimePoint began_at = std::chrono::steady_clock::now();
    if (!attempt([&] { return nms(*context, {&task, 1}); }).ok()) return Seconds::zero();  // A lane will report it.
    const Seconds taken = std::chrono::steady_clock::now() - began_at;
    const BatchReport report = context->last_batch();
    return taken - Seconds(report.upload_seconds + report.kernel_seconds + report.download_seconds);
  };
  probe();  // The first probe allocates, and so would measure too long a wait.
  return probe;
}

}  // namespace winnow::server
