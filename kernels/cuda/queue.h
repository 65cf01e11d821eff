#pragma once

#include <vector>

#include "common/memory_plan.h"
#include "cuda/runtime.h"
#include "cuda/signals.h"

namespace winnow::cuda {

/// Where the device core launches its kernels: a stream of the current device. It owns nothing and never waits.
class Queue {
 public:
  /// `launches`, if given, counts them.
  explicit Queue(cudaStream_t stream, int* launches = nullptr) : stream_(stream), launches_(launches) {}

  cudaStream_t stream() const { return stream_; }

  /// Takes each launch's status.
  void launched(cudaError_t status, const CallSite& where = CallSite::current()) {
    check(status, where);
    if (launches_ != nullptr) ++*launches_;
  }

  /// Runs `planner(MemoryPlan&)` on a caller's workspace, queues the writing of its tables, and returns its plan.
  /// Only a plan with tables has to be made twice.
  template <class Planner>
  auto plan_in(const Workspace& workspace, Planner planner) {
    std::byte* start = aligned_start(workspace);
    MemoryPlan sizes(start, nullptr, start);
    auto plan = planner(sizes);
    check_room(workspace, sizes.workspace_bytes());
    if (sizes.table_bytes() == 0) return plan;
    std::vector<std::byte> tables(sizes.table_bytes());
    MemoryPlan memory(start + tables.size(), tables.data(), start);
    plan = planner(memory);
    write(start, tables);
    return plan;
  }

 private:
  static std::byte* aligned_start(const Workspace& workspace);
  static void check_room(const Workspace& workspace, size_t needed_bytes);
  /// The bytes travel as kernel arguments, which a graph keeps. A copy would read host memory on each replay.
  void write(std::byte* target, std::span<const std::byte> bytes);

  cudaStream_t stream_;
  int* launches_;
};

struct alignas(8) DeviceTraits {
  int multiprocessors;
  Start earliest_start;
};

/// Of the current device.
DeviceTraits device_traits();

bool is_capturing(cudaStream_t stream);

}  // namespace winnow::cuda
