#pragma once

// The first block of select prepares the workspace for the others, since a launch of its own would cost the host a
// tenth of a small call. A workspace may hold anything, so no word of it can tell them that it is ready. That is said
// in a table which is all zeros between calls.

#include "cuda/atomics.cuh"
#include "detect/plan.h"

namespace winnow::decoding {
namespace {

/// The `block_sums` of each running select that is prepared, or 0. A GPU runs at most 128 kernels at once, so there is
/// always room; and calls that overlap never share a workspace. Each thread of a block watches one entry.
__device__ unsigned long long prepared_plans[kAnchorsPerBlock];

__device__ unsigned long long key_of(const Plan& plan) { return reinterpret_cast<uintptr_t>(plan.block_sums); }

/// For a whole block: zeroes the counters, describes each image's frame to NMS, and enters the plan in the table.
__device__ __noinline__ void prepare(const Plan& plan) {
  for (uint32_t block = threadIdx.x; block < plan.block_count; block += kAnchorsPerBlock) plan.block_sums[block] = 0;
  for (uint32_t image = threadIdx.x; image < plan.image_count; image += kAnchorsPerBlock) {
    const Part& part = plan.part_of(image, &Part::first_image);
    suppression::Frame frame = part.frame.nth(image - part.first_image, part.most_kept);
    part.candidates_of(image - part.first_image).point(frame.input);
    frame.summary = plan.summaries + image;
    frame.input.rows = 0;
    frame.first_chunk = suppression::kNone;
    plan.intake.frames[image] = frame;
    plan.states[image] = {0, kNoRefusal, false, 0, kNoRefusal};
  }
  if (threadIdx.x == 0) plan.intake.control->reset();
  __syncthreads();
  if (threadIdx.x != 0) return;
  __threadfence();
  uint32_t entry = 0;
  while (atomicCAS(&prepared_plans[entry], 0, key_of(plan)) != 0) entry = (entry + 1) % kAnchorsPerBlock;
}

/// How each of the other blocks waits for the first, which has started before it.
class Admission {
 public:
  /// Starts reading the table, so that the work before `await` hides that delay.
  __device__ explicit Admission(const Plan& plan) : plan_(plan), seen_(cuda::load_live(entry())) {}

  /// A barrier. If the first reading came too early, it starts another.
  __device__ void synchronize() {
    if (__syncthreads_or(sees_plan()) == 0) seen_ = cuda::load_live(entry());
  }

  /// For the whole block.
  __device__ void await() {
    while (true) {
      if (sees_plan()) cuda::acquire_fence();
      if (__syncthreads_or(sees_plan()) != 0) return;
      seen_ = cuda::load_live(entry());
    }
  }

  /// For the last block, after `await`. Each block that has written its sum has seen the entry, so then it can go.
  __device__ void close() const {
    for (uint32_t block = threadIdx.x; block < plan_.block_count; block += kAnchorsPerBlock) {
      while (cuda::load_live(plan_.block_sums[block]) == 0) continue;
    }
    __syncthreads();
    if (sees_plan()) atomicCAS(&entry(), key_of(plan_), 0);
  }

 private:
  __device__ static unsigned long long& entry() { return prepared_plans[threadIdx.x]; }
  __device__ bool sees_plan() const { return seen_ == key_of(plan_); }

  const Plan& plan_;
  unsigned long long seen_;
};

}  // namespace
}  // namespace winnow::decoding
