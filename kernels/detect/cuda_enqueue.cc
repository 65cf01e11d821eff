// The device core of Detect, from the host's side. Nothing here allocates or waits.

#include "detect/cuda_launch.h"
#include "masks/cuda.h"
#include "nms/cuda_launch.h"

namespace winnow {
namespace decoding {

void enqueue(const Plans& plans, uint32_t* stop, cuda::Queue& queue) {
  const cuda::Start start = cuda::device_traits().earliest_start;
  queue.launched(launch_select(plans.detect, queue.stream()));
  if (plans.detect.trims) queue.launched(launch_trim(plans.detect, queue.stream(), start));
  suppression::enqueue(plans.nms, {nullptr, stop, nullptr}, queue);
  queue.launched(launch_finish(plans.detect, queue.stream(), start));
}

}  // namespace decoding

void enqueue(const PaddedDetectTask& task, const PaddedOutputs& outputs, const Workspace& workspace,
             CudaStream stream) {
  using namespace decoding;
  const Request request(*task.input, *task.options, task.image_sizes);
  PartTask part = padded_part(request, task.capacity);
  check_outputs(outputs, decoding::shape_of(part));
  if (part.count == 0) return;
  part.outputs = outputs;
  const cuda::DeviceScope device(workspace.device.value_or(current_device()));
  cuda::Queue queue(stream);
  const auto plan = [&](MemoryPlan& memory) { return plan_parts({&part, 1}, NmsStrategy::kAuto, memory); };
  enqueue(queue.plan_in(workspace, plan), nullptr, queue);
  if (task.input->prototypes)
    masking::enqueue_dense(request, outputs, std::vector(part.count, part.output_rows), queue);
}

}  // namespace winnow
