#include "operations/reduce.h"

namespace winnow::server {
namespace {

// A compute-bound reduction of this many elements takes the CPU about 100 us.
constexpr size_t kTinyComputeBoundElements = 16'384;

// Putting one of top-k's outputs in order costs as much as this many elements.
constexpr size_t kElementsPerSortedOutput = 16;

// The GPU overtakes the CPU at top-k of a tenth as many elements as at softmax.
constexpr size_t kTopKWorkPerElement = 10;

// From pinned memory, the GPU overtakes the CPU at a sum of this many times as many elements as at softmax.
constexpr size_t kSumElementsPerSoftmaxElement = 4;

constexpr Seconds kCpuTimePerElement{0.4e-9};
constexpr Seconds kCpuTimePerComputeBoundElement{3.5e-9};

constexpr size_t kScratchBytesPerK = 32;

/// Whether the arithmetic costs more than reading the input. If not, the CPU is done before the input could be staged
/// for the GPU.
bool is_compute_bound(ReduceOp op) {
  return op == ReduceOp::kTopK || op == ReduceOp::kSoftmax || op == ReduceOp::kLogSumExp;
}

}  // namespace

ReduceCall::ReduceCall(ReduceTask task, size_t reply_growth, const CallEnvironment& environment)
    : GpuCall(environment), task_(std::move(task)) {
  const ReduceLayout layout = layout_of(task_.input, task_.options);
  const size_t reply_bytes = layout.values_bytes() + layout.indices_bytes();
  if (reply_bytes > storage_.result_room_bytes)
    check_limit(reply_bytes, config_.limits.max_message_bytes, "bytes in the reply", "--max-message-bytes");

  const bool compute_bound = is_compute_bound(task_.options.op);
  spec.bytes += reply_bytes;
  const size_t elements = task_.input.elements.size;
  const size_t sorting = kElementsPerSortedOutput * (layout.indices_bytes() / sizeof(int64_t));
  const bool is_tiny =
      spec.bytes <= kTinyCallBytes && (!compute_bound || elements + sorting <= kTinyComputeBoundElements);
  spec.size = std::max(size_by_bytes(spec.bytes), is_tiny ? Size::kTiny : Size::kSmall);
  work_bytes_ = reply_bytes * reply_growth + kScratchBytesPerK * static_cast<size_t>(task_.options.k.value_or(0));

  const GpuThreshold& threshold = config_.reduce_gpu_from_elements;
  if (compute_bound) {
    const size_t work = elements * (task_.options.op == ReduceOp::kTopK ? kTopKWorkPerElement : 1);
    prefer_gpu_from(threshold, work, elements * kCpuTimePerComputeBoundElement);
  } else if (storage_.is_pinned) {
    prefer_gpu_from(threshold, elements / kSumElementsPerSoftmaxElement, elements * kCpuTimePerElement);
  }
}

void ReduceCall::warm_up(CudaContext& context) {
  const std::vector<double> zeros(8192);
  std::vector<ReduceTask> tasks;
  for (const DType dtype : {DType::kFloat32, DType::kFloat64, DType::kInt64}) {
    for (const size_t length : {100, 8192}) {
      const TensorView input(ArrayView(zeros.data(), length, dtype));
      for (const ReduceOp op : {ReduceOp::kSum, ReduceOp::kSoftmax}) tasks.push_back({input, {op}});
      for (const int64_t k : {1, 100}) tasks.push_back({input, {.op = ReduceOp::kTopK, .k = k}});
    }
  }
  reduce(context, tasks);
}

void ReduceCall::run(CpuContext& context, const StopCheck& stop) {
  result_ = reduce(context, task_.input, task_.options, stop);
}

Failures ReduceCall::run_batch(std::span<Job* const> batch, CudaContext& context, const StopCheck& /*stop*/) {
  std::vector<ReduceTask> tasks;
  for (Job* job : batch) tasks.push_back(static_cast<ReduceCall&>(*job).task_);
  std::vector<Outcome<ReduceResult>> outcomes = reduce(context, tasks);

  Failures failures(batch.size());
  for (size_t i = 0; i < batch.size(); ++i) {
    if (outcomes[i].ok()) {
      static_cast<ReduceCall&>(*batch[i]).result_ = std::move(outcomes[i].value());
    } else {
      failures[i] = outcomes[i].error();
    }
  }
  return failures;
}

ReduceResult ReduceCall::take_result() {
  metrics_.count_elements(task_.input.elements.size);
  return std::move(result_);
}

}  // namespace winnow::server
