#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "winnow/error.h"
#include "winnow/kernels/context.h"
#include "winnow/service.h"

namespace winnow::server {

using TimePoint = std::chrono::steady_clock::time_point;
using Seconds = std::chrono::duration<double>;
using Clock = std::function<TimePoint()>;

enum class Size {
  kTiny,   ///< Takes less time than handing it to another thread would.
  kSmall,  ///< On the GPU, batched with other small jobs of its operation.
  kLarge,  ///< Runs alone, on a lane that small jobs do not wait for.
  kLong,   ///< Known to take longer than a time slice. Runs alone, on a lane that no other size waits for.
};

/// All that the scheduler knows of a job.
struct JobSpec {
  int operation = 0;  ///< Only jobs of one operation are batched together.
  Backend backend = Backend::kCpu;
  Size size = Size::kSmall;
  size_t bytes = 0;  ///< The memory that it holds or refers to until it is finished.
  TimePoint deadline = TimePoint::max();
  std::shared_ptr<const std::atomic<bool>> cancelled{};  ///< May be null.
};

/// Owns everything that its executor reads and writes, so that it may be finished while a hung executor still holds it.
class Job {
 public:
  using Done = std::function<void(const Outcome<Execution>&)>;

  Job() = default;
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  virtual ~Job() = default;

  JobSpec spec;
  /// Called exactly once, on any thread, with no lock of the scheduler held.
  Done done;

 private:
  friend class Scheduler;

  TimePoint admitted_at_;
  std::atomic<bool> finished_ = false;
};

/// For each job of a batch, why it failed, if it did.
using Failures = std::vector<std::optional<Error>>;

class Executor {
 public:
  Executor() = default;
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  virtual ~Executor() = default;

  /// Runs jobs of one operation, leaving each one's answer in it. What it throws concerns them all: DeviceFault,
  /// Code::kCancelled after `stop` said to, or Code::kResourceExhausted or Code::kUnavailable if they did not fit in
  /// memory together. A job that was stopped may be run again.
  virtual Failures run(std::span<Job* const> batch, const StopCheck& stop) = 0;

  /// Gives back the buffers that large jobs left. Called on the thread that ran them.
  virtual void release_buffers() {}
};

}  // namespace winnow::server
