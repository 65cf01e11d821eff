#include "routing/gpu_watch.h"

#include <algorithm>
#include <numeric>

#include "log.h"

namespace winnow::server {
namespace {

constexpr auto kProbeInterval = std::chrono::milliseconds(50);
/// While the GPU is shared and no call wants it, it is probed only so that the metrics show the end of the sharing.
constexpr auto kIdleProbeInterval = std::chrono::milliseconds(500);

/// On a free GPU a probe waits tens of microseconds, and beside a busy process 1 or 2 ms.
constexpr Seconds kSlowWait{400e-6};

}  // namespace

bool LatestWaits::show_sharing() const {
  return 3 * std::ranges::count_if(waits_, [](Seconds wait) { return wait >= kSlowWait; }) >= std::ssize(waits_);
}

Seconds LatestWaits::mean() const { return std::reduce(waits_.begin(), waits_.end()) / waits_.size(); }

Seconds GpuWatch::note_demand() {
  if (!has_demand_.load(std::memory_order_relaxed)) {
    const std::lock_guard lock(mutex_);
    has_demand_ = true;
    demanded_.notify_one();
  }
  return wait_.load(std::memory_order_relaxed);
}

void GpuWatch::run(const std::stop_token& stop) {
  LatestWaits latest;
  bool was_shared = false;
  while (true) {
    {
      std::unique_lock lock(mutex_);
      const auto has_demand = [this] { return has_demand_.load(); };
      was_shared ? demanded_.wait_for(lock, stop, kIdleProbeInterval, has_demand)
                 : demanded_.wait(lock, stop, has_demand);
    }
    if (stop.stop_requested()) return;
    latest.add(probe_());
    const bool is_shared = latest.show_sharing();
    wait_ = is_shared ? latest.mean() : Seconds::zero();
    metrics_.set_gpu_sharing(is_shared, latest.mean());
    if (std::exchange(was_shared, is_shared) != is_shared)
      log(LogLevel::kDebug, is_shared ? "another process keeps the GPU busy" : "the GPU is free again");

    std::unique_lock lock(mutex_);
    has_demand_ = false;
    demanded_.wait_for(lock, stop, kProbeInterval, [] { return false; });
  }
}

}  // namespace winnow::server
