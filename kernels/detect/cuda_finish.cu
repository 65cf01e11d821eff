// The kernels `finish` and `join`, with a block for each image.

#include "detect/cuda_launch.h"
#include "nms/cuda_small.cuh"

namespace winnow::decoding {
namespace {

using namespace cuda;

constexpr uint32_t kJoinThreads = 512;
/// The fewest threads that write a small frame's detections. Extras and keypoints are many more numbers to copy.
constexpr uint32_t kLeastThreads = 256, kLeastThreadsForColumns = 512;
/// A short answer is written by the first and the last warps, so this one is free.
constexpr uint32_t kReportingWarp = 3;

/// Of several faults, it reports the one that the CPU would meet first.
__device__ ImageReport report_of(const Part& part, uint32_t within, const ImageState& state,
                                 const suppression::Summary& summary) {
  const suppression::Census& census = summary.census;
  if (part.images.has_bad_size(part.first_in_call + within)) return {ImageStatus::kBadImageSize};
  if (state.bad_label != kNoRefusal)
    return {status_of_label(static_cast<uint32_t>(state.bad_label)), static_cast<int64_t>(state.bad_label >> 32)};
  if (state.candidates > part.capacity && !part.trims)
    return {ImageStatus::kPastCapacity, static_cast<int64_t>(state.candidates)};
  if (state.refusal != kNoRefusal) return {part.images.status_of(state.refused_for()), state.refused_anchor()};
  if (census.refusal != suppression::kNone)
    return {part.images.status_of(census.fault()), part.candidates_of(within).anchors[census.refused_row()]};
  return {ImageStatus::kOk, 0, summary.kept, summary.truncated != 0 || state.was_cut,
          static_cast<int64_t>(census.dropped + state.dropped)};
}

__device__ Kept kept_of(const Part& part, uint32_t within, uint32_t count) {
  const suppression::Frame frame = part.frame.nth(within, part.most_kept);
  return {frame.indices, frame.boxes, frame.scores, count};
}

__global__ void __launch_bounds__(suppression::kSmallRows) finish(const __grid_constant__ Plan plan) {
  __shared__ Uninitialised<Part> shared_part;
  Part& part = shared_part.value();
  let_next_kernel_start();
  copy_in_block(plan.part_of(blockIdx.x, &Part::first_image), part);  // Its barrier is in answer_small_frame.
  await_previous_kernel();
  const uint32_t threads = suppression::answer_small_frame(
      plan.intake.frames[blockIdx.x], plan.copies_columns ? kLeastThreadsForColumns : kLeastThreads);
  if (threadIdx.x >= threads) return;

  const uint32_t within = blockIdx.x - part.first_image;
  const uint32_t image = part.first_in_call + within;
  const ImageState state = plan.states[blockIdx.x];
  ImageReport report = report_of(part, within, state, suppression::Summary(plan.summaries[blockIdx.x]));
  const Kept kept = kept_of(part, within, report.kept);
  const Share share{threadIdx.x, threads};
  if (warp() == kReportingWarp) {
    if (report.status == ImageStatus::kOk)
      report.warnings = part.images.suspicion.warnings(warp_or(part.images.clues_at(image, kept, lane())));
    if (lane() == 0 && part.outcomes != nullptr) part.outcomes[within] = {report, state.candidates};
    if (lane() == 0 && part.outcomes == nullptr) write_report(part.outputs, within, report);
  }
  if (part.outputs.indices == nullptr) return;
  part.images.write_detections(image, part.candidates_of(within), kept, part.outputs, within * part.shape.max_output,
                               share);
  if (part.outcomes == nullptr) pad_rows(part.outputs, part.shape, within, report.kept, share);
}

/// It reads no status, so the host must have seen that each image's is kOk.
__global__ void __launch_bounds__(kJoinThreads) join(const __grid_constant__ Joining joining) {
  __shared__ Uninitialised<Part> shared_part;
  __shared__ uint32_t warp_counts[kJoinThreads / kWarp];
  const Plan& plan = joining.plan;
  Part& part = shared_part.value();
  copy_in_block(plan.part_of(blockIdx.x, &Part::first_image), part);
  const uint32_t count = plan.summaries[blockIdx.x].kept;
  uint32_t earlier = 0;
  for (uint32_t image = threadIdx.x; image < blockIdx.x; image += kJoinThreads) earlier += plan.summaries[image].kept;
  const uint32_t first_row = block_sum<kJoinThreads / kWarp>(earlier, warp_counts).total;
  const uint32_t within = blockIdx.x - part.first_image;
  part.images.write_detections(part.first_in_call + within, part.candidates_of(within), kept_of(part, within, count),
                               joining.outputs, first_row, {threadIdx.x, kJoinThreads});
}

}  // namespace

cudaError_t launch_finish(const Plan& plan, cudaStream_t stream, Start start) {
  return launch_kernel(finish, plan.image_count, suppression::kSmallRows, stream, plan, start);
}

cudaError_t launch_join(const Joining& joining, cudaStream_t stream) {
  return launch_kernel(join, joining.plan.image_count, kJoinThreads, stream, joining);
}

}  // namespace winnow::decoding
