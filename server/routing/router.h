#pragma once

#include "operations/call.h"
#include "routing/gpu_watch.h"
#include "scheduler/scheduler.h"

namespace winnow::server {

/// Chooses each call's backend. Safe from any thread.
class Router {
 public:
  /// `probe` is empty if there is no GPU.
  Router(BackendChoice choice, GpuProbe probe, const Scheduler& scheduler, Metrics& metrics)
      : choice_(choice), scheduler_(scheduler), metrics_(metrics) {
    if (probe) gpu_.emplace(std::move(probe), metrics);
  }

  /// Sets `call.spec.backend`, which comes as the one that is faster on a free GPU.
  void route(Call& call) {
    Backend backend = gpu_ ? call.spec.backend : Backend::kCpu;
    if (choice_ == BackendChoice::kCuda && call.can_use_gpu()) backend = Backend::kCuda;
    if (backend == Backend::kCuda && is_done_sooner_on_cpu(call, gpu_->note_demand())) {
      backend = Backend::kCpu;
      metrics_.count_diverted();
    }
    call.assign_to(backend);
    metrics_.count_route(call.spec.operation, backend);
  }

 private:
  /// Once the CPU has a backlog, the GPU is worth its wait again: one turn serves a whole batch.
  bool is_done_sooner_on_cpu(const Call& call, Seconds gpu_wait) const {
    return choice_ == BackendChoice::kAuto && call.cpu_time() && *call.cpu_time() < gpu_wait &&
           !scheduler_.has_backlog(Backend::kCpu, call.spec.size);
  }

  const BackendChoice choice_;
  const Scheduler& scheduler_;
  Metrics& metrics_;
  std::optional<GpuWatch> gpu_;
};

}  // namespace winnow::server
