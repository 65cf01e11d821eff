// The device core of Detect, from the host's side. Nothing here allocates or waits.

#include "detect/cuda_launch.h"
#include "masks/cuda.h"
#include "nms/cuda_launch.h"

namespace winnow {
namespace decoding {
namespace {

/// Every kernel but finish, which alone uses the outputs.
void enqueue_search(const Plans& plans, uint32_t* stop, cuda::Queue& queue) {
  const cuda::Start start = cuda::device_traits().earliest_start;
  queue.launched(launch_prepare(plans.detect, queue.stream()));
  queue.launched(launch_select(plans.detect, queue.stream(), start));
  if (plans.detect.trims) queue.launched(launch_trim(plans.detect, queue.stream(), start));
  suppression::enqueue(plans.nms, {nullptr, stop, nullptr}, queue);
}

void enqueue_finish(const Plan& plan, cuda::Queue& queue) {
  queue.launched(launch_finish(plan, queue.stream(), cuda::device_traits().earliest_start));
}

}  // namespace

void enqueue(const Plans& plans, uint32_t* stop, cuda::Queue& queue) {
  enqueue_search(plans, stop, queue);
  enqueue_finish(plans.detect, queue);
}

}  // namespace decoding

void enqueue(const PaddedDetectTask& task, const PaddedOutputs& outputs, const Workspace& workspace,
             CudaStream stream) {
  check_outputs(outputs, shape_of(task));  // Before anything is queued.
  enqueue(
      task, [&outputs] { return outputs; }, workspace, stream);
}

void enqueue(const PaddedDetectTask& task, const MakeOutputs& make_outputs, const Workspace& workspace,
             CudaStream stream) {
  using namespace decoding;
  const Request request(*task.input, *task.options, task.image_sizes);
  const PartTask part = padded_part(request, task.capacity);
  if (part.count == 0) return static_cast<void>(make_outputs());
  const cuda::DeviceScope device(workspace.device.value_or(current_device()));
  cuda::Queue queue(stream);
  Plans plans = queue.plan_in(workspace, [&](MemoryPlan& memory) {
    return plan_parts({&part, 1}, NmsStrategy::kAuto, memory);
  });
  enqueue_search(plans, nullptr, queue);
  const PaddedOutputs& outputs = plans.detect.first.outputs = make_outputs();
  check_outputs(outputs, decoding::shape_of(part));
  enqueue_finish(plans.detect, queue);
  if (task.input->prototypes)
    masking::enqueue_dense(request, outputs, std::vector(part.count, part.output_rows), queue);
}

}  // namespace winnow
