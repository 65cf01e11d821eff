// Reductions on the GPU, from the host's side: the call that only queues, and those that stage and wait.

#include "cuda/batch.h"
#include "reduce/cuda_launch.h"
#include "reduce/request.h"

namespace winnow {
namespace reduction {
namespace {

// Tuning: up to this size kernels write to host memory faster than a copy can be queued and run.
constexpr size_t kWriteInPlaceBytes = size_t{16} << 10;

/// Only a sum of int64 can overflow: no axis is long enough for narrower integers to do so.
bool can_overflow(const Job& job) { return job.op == ReduceOp::kSum && job.dtype == DType::kInt64; }

cudaError_t launch_any(const Launch& steps, cudaStream_t stream) {
  switch (steps.first.kind) {
    case Kind::kSum:
    case Kind::kExtreme:
    case Kind::kExpSum: return launch_fold(steps, stream);
    case Kind::kNormalize:
    case Kind::kSoftmaxLines: return launch_softmax(steps, stream);
    case Kind::kSelectRuns:
    case Kind::kSortRuns:
    case Kind::kMergeRuns: break;
  }
  return launch_top_k(steps, stream);
}

void enqueue(const std::vector<Launch>& launches, cuda::Queue queue) {
  for (const Launch& each : launches) queue.launched(launch_any(each, queue.stream()));
}

void enqueue(std::span<const Job> jobs, cuda::Batch& batch) {
  MemoryPlan memory = batch.memory_plan();
  const std::vector<Launch> launches = plan_launches(jobs, memory);
  enqueue(launches, batch.start_kernels());
}

Job resident_job(const ReduceTask& task, void* values, int64_t* indices) {
  const ReduceLayout layout = layout_of(task.input, task.options);
  Job job = job_of(task.input, task.options);
  if (layout.values) job.values = values;
  if (layout.has_indices) job.indices = indices;
  return job;
}

/// A graph must own its scratch memory, since the context's is soon used by other calls, or freed.
void capture(const ReduceTask& task, void* values, int64_t* indices, int device, CudaStream stream) {
  const cuda::DeviceScope scope(device);
  Workspace workspace{nullptr, workspace_bytes(task), device};
  if (workspace.bytes > 0) cuda::check(cudaMallocAsync(&workspace.data, workspace.bytes, stream));
  winnow::enqueue(task, {values, indices}, workspace, stream);
  if (workspace.bytes > 0) cuda::check(cudaFreeAsync(workspace.data, stream));
}

}  // namespace
}  // namespace reduction

std::vector<Outcome<ReduceResult>> reduce(CudaContext& context, std::span<const ReduceTask> tasks) {
  using namespace reduction;
  struct Admitted {
    size_t index;
    ReduceLayout layout;
    cuda::Output<std::byte> values{}, indices{};
    const uint32_t* overflowed = nullptr;
  };
  std::vector<Outcome<ReduceResult>> outcomes(tasks.size(), ReduceResult());
  std::vector<Admitted> admitted;
  std::vector<Job> jobs;
  cuda::BatchSize size;
  for (size_t i = 0; i < tasks.size(); ++i) {
    try {
      admitted.push_back({i, layout_of(tasks[i].input, tasks[i].options)});
    } catch (const Error& error) {
      outcomes[i] = error;
      continue;
    }
    const ReduceLayout& layout = admitted.back().layout;
    jobs.push_back(job_of(tasks[i].input, tasks[i].options));
    size.inputs.push_back(tasks[i].input.elements);
    size.output_bytes += Arena::room_for(layout.values_bytes()) + Arena::room_for(layout.indices_bytes());
    size.flag_count += 1;
  }
  if (jobs.empty()) return outcomes;
  plan_launches(jobs, size.plan);
  size.write_in_place = size.output_bytes <= kWriteInPlaceBytes;

  cuda::Batch batch(context, size);
  for (size_t i = 0; i < jobs.size(); ++i) {
    Admitted& each = admitted[i];
    each.values = batch.output<std::byte>(each.layout.values_bytes());
    each.indices = batch.output<std::byte>(each.layout.indices_bytes());
    each.overflowed = jobs[i].overflowed = batch.flag();
    jobs[i].input = batch.put(tasks[each.index].input.elements).data;
    if (each.layout.values) jobs[i].values = each.values.device;
    if (each.layout.has_indices) jobs[i].indices = reinterpret_cast<int64_t*>(each.indices.device);
  }
  reduction::enqueue(jobs, batch);
  batch.wait({});

  for (const auto& [index, layout, values, indices, overflowed] : admitted) {
    if (*overflowed != 0) {
      outcomes[index] = overflow_error();
      continue;
    }
    ReduceResult& result = outcomes[index].value();
    if (layout.values)
      result.values = {*layout.values, layout.shape, {values.host, values.host + layout.values_bytes()}};
    if (layout.has_indices)
      result.indices = {DType::kInt64, layout.shape, {indices.host, indices.host + layout.indices_bytes()}};
  }
  return outcomes;
}

void enqueue(const ReduceTask& task, const ReduceOutputs& outputs, const Workspace& workspace, CudaStream stream) {
  using namespace reduction;
  Job job = resident_job(task, outputs.values, outputs.indices);
  if (can_overflow(job) && outputs.overflowed == nullptr)
    throw invalid_argument("a sum of int64 needs the output overflowed");
  const cuda::DeviceScope device(workspace.device.value_or(current_device()));
  cuda::Queue queue(stream);
  job.overflowed = outputs.overflowed;
  const auto launches = queue.plan_in(workspace, [&](MemoryPlan& memory) { return plan_launches({&job, 1}, memory); });
  if (outputs.overflowed != nullptr) cuda::check(cudaMemsetAsync(outputs.overflowed, 0, sizeof(uint32_t), stream));
  reduction::enqueue(launches, queue);
}

void reduce_resident(CudaContext& context, const ReduceTask& task, void* values, int64_t* indices, CudaStream stream) {
  using namespace reduction;
  Job job = resident_job(task, values, indices);
  if (!can_overflow(job) && cuda::is_capturing(stream))
    return capture(task, values, indices, context.state().device, stream);

  cuda::BatchSize size{.flag_count = can_overflow(job) ? 1U : 0U};
  plan_launches({&job, 1}, size.plan);
  cuda::Batch batch(context, size, stream);
  if (can_overflow(job)) job.overflowed = batch.flag();
  reduction::enqueue(std::span<const Job>(&job, 1), batch);
  if (!can_overflow(job)) return batch.leave_running();
  batch.wait({});
  if (*job.overflowed != 0) throw overflow_error();
}

}  // namespace winnow
