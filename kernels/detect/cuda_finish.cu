// The kernel `finish`: each block looks up one image's detections, and reports its status.

#include "cuda/block.cuh"
#include "detect/cuda_launch.h"

namespace winnow::decoding {
namespace {

using namespace cuda;

constexpr uint32_t kThreads = 512;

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

/// The whole block must call it.
__device__ uint32_t kept_by_earlier_images(const Plan& plan) {
  __shared__ uint32_t warp_counts[kThreads / kWarp];
  uint32_t share = 0;
  for (uint32_t image = threadIdx.x; image < blockIdx.x; image += kThreads) share += plan.summaries[image].kept;
  return block_sum<kThreads / kWarp>(share, warp_counts).total;
}

__global__ void __launch_bounds__(kThreads) finish(const __grid_constant__ Plan plan) {
  __shared__ Uninitialised<Part> shared_part;
  Part& part = shared_part.value();
  let_next_kernel_start();
  copy_in_block(plan.part_of(blockIdx.x, &Part::first_image), part);
  __syncthreads();
  const uint32_t within = blockIdx.x - part.first_image;
  const suppression::Frame frame = part.frame.nth(within, part.most_kept);
  const Share share{threadIdx.x, kThreads};

  await_previous_kernel();
  const ImageState state = plan.states[blockIdx.x];
  ImageReport report = report_of(part, within, state, suppression::Summary(plan.summaries[blockIdx.x]));
  const Kept kept{frame.indices, frame.boxes, frame.scores, report.kept};
  // Only the first thread writes the report.
  const uint32_t clues = warp() == 0 ? part.images.clues_at(part.first_in_call + within, kept, lane()) : 0;
  const bool joins = plan.joined.indices != nullptr;
  const PaddedOutputs outputs = joins ? plan.joined : part.outputs;
  if (outputs.indices != nullptr) {
    part.images.write_detections(part.first_in_call + within, part.candidates_of(within), kept, outputs,
                                 joins ? kept_by_earlier_images(plan) : within * part.shape.max_output, share);
  }
  if (joins) return;
  if (warp() == 0 && report.status == ImageStatus::kOk)
    report.warnings = part.images.suspicion.warnings(warp_or(clues));
  if (part.outcomes == nullptr) return report_and_pad(outputs, part.shape, within, report, share);
  if (threadIdx.x == 0) part.outcomes[within] = {report, state.candidates};
}

}  // namespace

cudaError_t launch_finish(const Plan& plan, cudaStream_t stream, Start start) {
  return launch_kernel(finish, plan.image_count, kThreads, stream, plan, start);
}

}  // namespace winnow::decoding
