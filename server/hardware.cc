#include "hardware.h"

#include <utility>

#include "operations/call.h"
#include "winnow/kernels/detect.h"
#include "winnow/kernels/nms.h"
#include "winnow/kernels/reduce.h"

namespace winnow::server {
namespace {

Call& first_call(std::span<Job* const> batch) { return static_cast<Call&>(*batch.front()); }

/// Records a batch however it ends.
class BatchTimer {
 public:
  BatchTimer(Metrics& metrics, Backend backend, std::span<Job* const> batch)
      : metrics_(metrics), backend_(backend), batch_(batch), trace_(to_string(first_call(batch).operation()).data()) {}
  BatchTimer(const BatchTimer&) = delete;
  BatchTimer& operator=(const BatchTimer&) = delete;
  ~BatchTimer() {
    const Seconds taken = std::chrono::steady_clock::now() - began_at_;
    metrics_.observe_batch(first_call(batch_).operation(), backend_, batch_.size(), taken.count());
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
    if (is_memory_short()) rest();
    return failures;
  }

  void rest() override { context() = CpuContext(kOptions); }

 private:
  /// There are many such threads, so each keeps little.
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
    warm_up();
    warm_ = context_.held_memory();
    report_memory();
  }

  Failures run(std::span<Job* const> batch, const StopCheck& stop) override {
    const BatchTimer timer(metrics_, Backend::kCuda, batch);
    try {
      for (Job* job : batch) static_cast<Call&>(*job).reserve_for_work();
      Failures failures = first_call(batch).run_batch(batch, context_, stop);
      metrics_.observe_stages(first_call(batch).operation(), context_.last_batch());
      is_memory_short() ? rest() : report_memory();
      return failures;
    } catch (...) {
      report_memory();
      throw;
    }
  }

  void rest() override {
    context_.trim(warm_);
    report_memory();
  }

 private:
  /// CUDA loads a kernel when it is first launched, which takes milliseconds. So does growing a buffer, and the
  /// frames here are as large as a full batch.
  void warm_up() {
    const std::vector<double> zeros(8192);
    const NmsOptions options;
    const NmsFrame frame{{zeros.data(), 4096, DType::kFloat32}, {zeros.data(), 1024, DType::kFloat32}};
    nms(context_,
        std::vector<NmsTask>(2 * kLargeCallBytes / (frame.boxes.bytes() + frame.scores.bytes()), {frame, &options}));

    const DetectInput head{{{zeros.data(), 6, DType::kFloat32}, {1, 6, 1}}};
    const DetectOptions rotated_and_soft{.layout = Layout::kYolov8Obb, .nms = {.method = NmsMethod::kSoftLinear}};
    detect(context_, std::vector<DetectTask>{{&head, &rotated_and_soft}});

    std::vector<ReduceTask> tasks;
    for (const DType dtype : {DType::kFloat32, DType::kFloat64, DType::kInt64}) {
      for (const size_t length : {100, 8192}) {
        const TensorView input(ArrayView(zeros.data(), length, dtype));
        for (const ReduceOp op : {ReduceOp::kSum, ReduceOp::kSoftmax}) tasks.push_back({input, {op}});
        for (const int64_t k : {1, 100}) tasks.push_back({input, {.op = ReduceOp::kTopK, .k = k}});
      }
    }
    reduce(context_, tasks);
  }

  void report_memory() {
    metrics_.change_held_memory(std::exchange(held_, context_.held_memory()), context_.held_memory());
  }

  Metrics& metrics_;
  CudaContext context_;
  HeldMemory warm_;  ///< What the warm-up left, which is enough for any small batch.
  HeldMemory held_;
};

}  // namespace

Outcome<DeviceInfo> Hardware::find_gpu(int device) {
  try {
    return describe_device(device);
  } catch (const Error& error) {
    return error;
  }
}

std::unique_ptr<Executor> Hardware::make_executor(Backend backend, Size size, const Config& config, Metrics& metrics) {
  if (backend == Backend::kCuda) return std::make_unique<CudaExecutor>(size, config, metrics);
  return std::make_unique<CpuExecutor>(metrics);
}

}  // namespace winnow::server
