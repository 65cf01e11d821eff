#pragma once

// The executors that run calls with the real kernels, and record each batch in the metrics.

#include <memory>

#include "config.h"
#include "metrics.h"
#include "scheduler/job.h"

namespace winnow::server {

std::unique_ptr<Executor> make_cpu_executor(Metrics& metrics);

/// The executor has a CUDA stream of its own, whose priority is higher for smaller jobs.
std::unique_ptr<Executor> make_cuda_executor(Size size, const Config& config, Metrics& metrics);

}  // namespace winnow::server
