// The device core of NMS, from the host's side. Nothing here allocates or waits.

#include "nms/cuda_launch.h"

namespace winnow {

void suppression::enqueue(Plan plan, const cuda::Signals& signals, cuda::Queue& queue) {
  if (plan.uses_matrix) {
    plan.signals = signals;
    return queue.launched(launch_matrix(plan, queue.stream()));
  }
  const auto launch = plan.features.needs_any_overlap ? launch_steps<AnyOverlap> : launch_steps<UprightIou>;
  const auto run = [&](Stage stage) {
    plan.stage = stage;
    plan.schedule.list(plan.features, plan.extent, stage);
    plan.signals = {signals.progress, plan.is_long ? signals.stop : nullptr,
                    stage == Stage::kBeforeSoft ? nullptr : signals.ended};
    if (plan.is_sized())
      return queue.launched(launch(plan, plan.schedule.task_count, queue.stream(), cuda::Start::kInOrder));

    // A block for each task that there could be would mostly find none. So as many as fit take one task after another.
    plan.signals.progress = &plan.control->progress[stage == Stage::kAfterSoft ? 1 : 0];
    const cuda::DeviceTraits device = cuda::device_traits();
    const uint32_t resident = device.multiprocessors * blocks_per_multiprocessor(plan.features.needs_any_overlap);
    queue.launched(launch(plan, std::min(plan.schedule.task_count, resident), queue.stream(), device.earliest_start));
  };

  if (!plan.features.softens) return run(Stage::kWhole);
  run(Stage::kBeforeSoft);
  queue.launched(launch_soften(plan, cuda::device_traits().multiprocessors, queue.stream()));
  run(Stage::kAfterSoft);
}

void enqueue(const PaddedNmsTask& task, const PaddedOutputs& outputs, const Workspace& workspace, CudaStream stream) {
  using namespace suppression;
  const PaddedFrames frames = padded_frames(task, outputs);
  if (task.frames == 0) return;
  const cuda::DeviceScope device(workspace.device.value_or(current_device()));
  cuda::Queue queue(stream);
  const auto [padded, plan] =
      queue.plan_in(workspace, [&](MemoryPlan& memory) { return plan_padded(task, frames, memory); });
  queue.launched(launch_prepare(padded, stream));
  suppression::enqueue(plan, {}, queue);
  queue.launched(launch_finish(padded, stream, cuda::device_traits().earliest_start));
}

}  // namespace winnow
