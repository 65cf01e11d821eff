#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "metrics.h"

namespace winnow::server {

/// Runs a trivial kernel, and returns how long that waited for its turn on the GPU.
using GpuProbe = std::function<Seconds()>;

/// The latest probes' waits. A process that leaves gaps between its kernels delays only some of them, so the GPU counts
/// as shared once a third are slow, and a call can expect their mean. A few stalls of the prober change nothing.
class LatestWaits {
 public:
  void add(Seconds wait) { waits_[added_++ % waits_.size()] = wait; }

  bool show_sharing() const;
  Seconds mean() const;

 private:
  std::array<Seconds, 12> waits_{};
  size_t added_ = 0;
};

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
