#include "operations/reduce.h"

namespace winnow::server {
namespace {

// About 100 us on the CPU.
constexpr size_t kTinyBytes = size_t{512} << 10;
constexpr size_t kTinyBytesOfHardWork = size_t{64} << 10;

// The GPU overtakes the CPU at top-k of a tenth as many elements as at softmax.
constexpr size_t kTopKEffort = 10;

constexpr size_t kScratchBytesPerK = 32;

/// The CPU is through the others in less time than it takes to copy them for the GPU.
bool is_hard_work(ReduceOp op) {
  return op == ReduceOp::kTopK || op == ReduceOp::kSoftmax || op == ReduceOp::kLogSumExp;
}

}  // namespace

ReduceCall::ReduceCall(Request&& request, const Config& config, Metrics& metrics)
    : request_(std::move(request)), metrics_(metrics) {
  task_.options = wire::options_from_wire(request_);
  check_limit(request_.input().shape_size(), config.limits.max_rank, "axes", "--max-rank");
  task_.input = wire::from_wire(request_.input(), "input", converted_);
  const ReduceLayout layout = layout_of(task_.input, task_.options);
  const size_t reply_bytes = layout.values_bytes() + layout.indices_bytes();
  check_limit(reply_bytes, config.limits.max_message_bytes, "bytes in the reply", "--max-message-bytes");

  const bool hard = is_hard_work(task_.options.op);
  terms.bytes = request_.ByteSizeLong() + reply_bytes;
  const size_t effort = task_.input.elements.size * (task_.options.op == ReduceOp::kTopK ? kTopKEffort : 1);
  terms.backend =
      hard && effort >= static_cast<size_t>(config.reduce_gpu_from_elements) ? Backend::kCuda : Backend::kCpu;
  const bool is_tiny = terms.bytes <= (hard ? kTinyBytesOfHardWork : kTinyBytes);
  terms.size = std::max(size_by_bytes(terms.bytes), is_tiny ? Size::kTiny : Size::kSmall);
  // The response copies the result, and gives each number 8 bytes if the request came as values.
  work_bytes_ = reply_bytes * (request_.input().values_size() > 0 ? 8 : 1) +
                kScratchBytesPerK * static_cast<size_t>(task_.options.k.value_or(0));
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

void ReduceCall::write(Response& response) {
  wire::to_wire(result_, request_.input().values_size() > 0 ? wire::Form::kValues : wire::Form::kBytes, response);
  result_ = {};
  metrics_.count_elements(task_.input.elements.size);
}

}  // namespace winnow::server
