// The kernels before and after those of NMS, in a padded call.

#include "nms/cuda_intake.cuh"
#include "nms/cuda_launch.h"
#include "nms/cuda_small.cuh"

namespace winnow::suppression {
namespace {

constexpr uint32_t kPrepareThreads = 256;
constexpr uint32_t kLeastFinishThreads = 256;

/// One block, whose threads each describe a frame to NMS at a time.
__global__ void __launch_bounds__(kPrepareThreads) prepare(const __grid_constant__ PaddedPlan plan) {
  let_next_kernel_start();
  const PaddedFrames& frames = plan.frames;
  if (threadIdx.x == 0) plan.intake.control->reset();
  __syncthreads();
  for (size_t index = threadIdx.x; index < frames.shape.images; index += kPrepareThreads) {
    Frame frame = plan.first.nth(index, frames.shape.max_output);
    plan.counts[index] = frames.count_of(index);
    frame.input = frames.input_of(frame.input, index, plan.counts[index]);
    frame.summary = plan.summaries + index;
    frame.first_chunk = kNone;
    plan.intake.frames[index] = frame;
    enter_frame(plan.intake, index, frame, frame.input.rows);
  }
}

/// Each block answers one frame if it is small, and then completes and pads its outputs.
__global__ void __launch_bounds__(kSmallRows) finish(const __grid_constant__ PaddedPlan plan) {
  await_previous_kernel();
  const int64_t count = plan.counts[blockIdx.x];
  const uint32_t threads = answer_small_frame(plan.intake.frames[blockIdx.x], kLeastFinishThreads);
  if (threadIdx.x >= threads) return;
  const Summary summary = plan.summaries[blockIdx.x];
  plan.frames.finish(blockIdx.x, plan.frames.input_of(plan.first.input, blockIdx.x, count), count, summary,
                     {threadIdx.x, threads});
}

}  // namespace

cudaError_t launch_prepare(const PaddedPlan& plan, cudaStream_t stream) {
  return launch_kernel(prepare, 1, kPrepareThreads, stream, plan);
}

cudaError_t launch_finish(const PaddedPlan& plan, cudaStream_t stream, Start start) {
  return launch_kernel(finish, static_cast<uint32_t>(plan.frames.shape.images), kSmallRows, stream, plan, start);
}

}  // namespace winnow::suppression
