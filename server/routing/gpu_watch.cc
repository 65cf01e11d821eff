#include "routing/gpu_watch.h"

#include <algorithm>
#include <array>

#include "log.h"

namespace winnow::server {
namespace {

constexpr auto kProbeInterval = std::chrono::milliseconds(50);
/// While the GPU is shared and no call wants it, it is probed only so that the metrics show the end of the sharing.
constexpr auto kIdleProbeInterval = std::chrono::milliseconds(500);

/// On a free GPU a probe waits tens of microseconds, and beside a busy process 1 or 2 ms.
constexpr Seconds kSharedFromWait{400e-6};

}  // namespace

Seconds GpuWatch::note_demand() {
  if (!has_demand_.load(std::memory_order_relaxed)) {
    const std::lock_guard lock(mutex_);
    has_demand_ = true;
    demanded_.notify_one();
  }
  return wait_.load(std::memory_order_relaxed);
}

void GpuWatch::run(const std::stop_token& stop) {
  // The median of the latest waits decides, so that a stall or two of this thread changes nothing.
  std::array<Seconds, 5> latest{};
  bool was_shared = false;
  for (size_t probes = 0; true; ++probes) {
    {
      std::unique_lock lock(mutex_);
      const auto has_demand = [this] { return has_demand_.load(); };
      was_shared ? demanded_.wait_for(lock, stop, kIdleProbeInterval, has_demand)
                 : demanded_.wait(lock, stop, has_demand);
    }
    if (stop.stop_requested()) return;
    latest[probes % latest.size()] = probe_();
    std::array sorted = latest;
    std::ranges::sort(sorted);
    const Seconds median = sorted[sorted.size() / 2];
    const bool is_shared = median >= kSharedFromWait;
    wait_ = is_shared ? median : Seconds::zero();
    metrics_.set_gpu_sharing(is_shared, median);
    if (std::exchange(was_shared, is_shared) != is_shared)
      log(LogLevel::kDebug, is_shared ? "another process keeps the GPU busy" : "the GPU is free again");

    std::unique_lock lock(mutex_);
    has_demand_ = false;
    demanded_.wait_for(lock, stop, kProbeInterval, [] { return false; });
  }
}

}  // namespace winnow::server
