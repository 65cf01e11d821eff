#pragma once

#include <memory>

#include "config.h"
#include "metrics.h"
#include "routing/gpu_watch.h"
#include "scheduler/job.h"

namespace winnow::server {

/// What a server computes with. Tests and benchmarks put their own in its place.
class Hardware {
 public:
  Hardware() = default;
  Hardware(const Hardware&) = delete;
  Hardware& operator=(const Hardware&) = delete;
  virtual ~Hardware() = default;

  /// The GPU, or why it cannot be used.
  virtual Outcome<DeviceInfo> find_gpu(int device);

  /// Returns an executor whose kernels are loaded and whose buffers have their usual size. A CPU executor serves any
  /// number of threads.
  virtual std::unique_ptr<Executor> make_executor(Backend backend, Size size, const Config& config, Metrics& metrics);

  /// Called only if `find_gpu` found a GPU.
  virtual GpuProbe make_probe(int device);

  virtual TimePoint now() { return std::chrono::steady_clock::now(); }
};

}  // namespace winnow::server
