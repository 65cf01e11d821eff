#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "metrics.h"

namespace winnow::server {

/// Runs a trivial kernel, and returns how long that waited for its turn on the GPU.
using GpuProbe = std::function<Seconds()>;

/// Notices when another process keeps the GPU busy. Processes take turns there, and each turn lasts milliseconds.
///
/// It probes on a thread of its own, because real batches stop coming once work has moved to the CPU. It leaves the GPU
/// alone while that is free and no call wants it.
class GpuWatch {
 public:
  GpuWatch(GpuProbe probe, Metrics& metrics) : probe_(std::move(probe)), metrics_(metrics) {}

  /// Notes a call that would rather run on the GPU. Returns the wait to expect: zero unless the GPU is shared.
  Seconds note_demand();

 private:
  void run(const std::stop_token& stop);

  const GpuProbe probe_;
  Metrics& metrics_;
  std::atomic<Seconds> wait_{Seconds::zero()};
  std::atomic<bool> has_demand_ = false;  ///< A call has wanted the GPU since the last probe.
  std::mutex mutex_;
  std::condition_variable_any demanded_;
  std::jthread thread_{[this](const std::stop_token& stop) { run(stop); }};
};

}  // namespace winnow::server
