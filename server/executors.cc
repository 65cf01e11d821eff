#include "executors.h"

#include <utility>

#include "edge/catalog.h"
#include "operations/call.h"

namespace winnow::server {
namespace {

int operation_of(std::span<Job* const> batch) { return batch.front()->spec.operation; }

/// Records a batch however it ends.
class BatchTimer {
 public:
  BatchTimer(Metrics& metrics, Backend backend, std::span<Job* const> batch)
      : metrics_(metrics), backend_(backend), batch_(batch), trace_(operations()[operation_of(batch)].name.data()) {}
  BatchTimer(const BatchTimer&) = delete;
  BatchTimer& operator=(const BatchTimer&) = delete;
  ~BatchTimer() {
    const Seconds taken = std::chrono::steady_clock::now() - began_at_;
    metrics_.observe_batch(operation_of(batch_), backend_, batch_.size(), taken.count());
  }

 private:
  Metrics& metrics_;
  Backend backend_;
  std::span<Job* const> batch_;
  TraceRange trace_;
  TimePoint began_at_ = std::chrono::steady_clock::now();
};

class CpuExecutor final : public Executor {
 public:
  explicit CpuExecutor(Metrics& metrics) : metrics_(metrics) {}

  Failures run(std::span<Job* const> batch, const StopCheck& stop) override {
    const BatchTimer timer(metrics_, Backend::kCpu, batch);
    Failures failures(batch.size());
    for (size_t i = 0; i < batch.size(); ++i) {
      try {
        auto& call = static_cast<Call&>(*batch[i]);
        call.reserve_for_work();
        call.run(context(), stop);
      } catch (const Error& error) {
        failures[i] = error;
      }
    }
    if (is_memory_short()) release_buffers();
    return failures;
  }

  void release_buffers() override { context() = CpuContext(kOptions); }

 private:
  /// The server has many CPU threads, so each one's context keeps little memory.
  static constexpr ContextOptions kOptions{.retained_bytes = size_t{32} << 20};

  static CpuContext& context() {
    thread_local CpuContext own(kOptions);
    return own;
  }

  Metrics& metrics_;
};

class CudaExecutor final : public Executor {
 public:
  CudaExecutor(Size size, const Config& config, Metrics& metrics)
      : metrics_(metrics),
        context_(config.device, {.retained_bytes = static_cast<size_t>(config.retained_bytes),
                                 .time_stages = true,
                                 .high_priority = size == Size::kSmall,
                                 .raised_priority = size == Size::kLarge}) {
    for (const Operation& operation : operations()) operation.warm_up(context_);
    warm_ = context_.held_memory();
    report_memory();
  }

  Failures run(std::span<Job* const> batch, const StopCheck& stop) override {
    const BatchTimer timer(metrics_, Backend::kCuda, batch);
    try {
      for (Job* job : batch) static_cast<Call&>(*job).reserve_for_work();
      Failures failures = static_cast<GpuCall&>(*batch.front()).run_batch(batch, context_, stop);
      metrics_.observe_stages(operation_of(batch), context_.last_batch());
      is_memory_short() ? release_buffers() : report_memory();
      return failures;
    } catch (...) {
      report_memory();
      throw;
    }
  }

  void release_buffers() override {
    context_.trim(warm_);
    report_memory();
  }

 private:
  void report_memory() {
    metrics_.change_held_memory(std::exchange(held_, context_.held_memory()), context_.held_memory());
  }

  Metrics& metrics_;
  CudaContext context_;
  HeldMemory warm_;  ///< What the warm-up left, which is enough for any small batch.
  HeldMemory held_;
};

}  // namespace

std::unique_ptr<Executor> make_cpu_executor(Metrics& metrics) { return std::make_unique<CpuExecutor>(metrics); }

std::unique_ptr<Executor> make_cuda_executor(Size size, const Config& config, Metrics& metrics) {
  return std::make_unique<CudaExecutor>(size, config, metrics);
}

}  // namespace winnow::server
