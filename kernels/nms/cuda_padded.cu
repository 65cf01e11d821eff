// The kernels before and after those of NMS, in a padded call.

#include "cuda/block.cuh"
#include "nms/cuda_launch.h"

namespace winnow::suppression {
namespace {

using namespace cuda;

constexpr uint32_t kPrepareThreads = 64;
constexpr uint32_t kFinishThreads = 512;

/// Each thread describes one frame to NMS.
__global__ void __launch_bounds__(kPrepareThreads) prepare(const __grid_constant__ PaddedPlan plan) {
  let_next_kernel_start();
  const PaddedFrames& frames = plan.frames;
  const size_t index = blockIdx.x * kPrepareThreads + threadIdx.x;
  if (index == 0) plan.control->reset();
  if (index >= frames.shape.images) return;
  Frame frame = plan.first.nth(index, frames.shape.max_output);
  plan.counts[index] = frames.count_of(index);
  frame.input = frames.input_of(frame.input, index, plan.counts[index]);
  frame.summary = plan.summaries + index;
  plan.frame_table[index] = frame;
}

/// Each block completes and pads one frame's outputs.
__global__ void __launch_bounds__(kFinishThreads) finish(const __grid_constant__ PaddedPlan plan) {
  await_previous_kernel();
  const int64_t count = plan.counts[blockIdx.x];
  const Summary summary = plan.summaries[blockIdx.x];
  plan.frames.finish(blockIdx.x, plan.frames.input_of(plan.first.input, blockIdx.x, count), count, summary,
                     {threadIdx.x, kFinishThreads});
}

}  // namespace

cudaError_t launch_prepare(const PaddedPlan& plan, cudaStream_t stream) {
  const auto frames = static_cast<uint32_t>(plan.frames.shape.images);
  return launch_kernel(prepare, divide_up(frames, kPrepareThreads), kPrepareThreads, stream, plan);
}

cudaError_t launch_finish(const PaddedPlan& plan, cudaStream_t stream, Start start) {
  return launch_kernel(finish, static_cast<uint32_t>(plan.frames.shape.images), kFinishThreads, stream, plan, start);
}

}  // namespace winnow::suppression
