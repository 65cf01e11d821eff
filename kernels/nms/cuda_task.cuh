#pragma once

#include <type_traits>

#include "cuda/atomics.cuh"
#include "cuda/block.cuh"
#include "nms/plan.h"

namespace winnow::suppression {

using namespace cuda;

/// One block's piece of work, and its frame's part of each scratch array.
struct Task {
  const Plan& plan;
  const Frame& frame;
  FrameState& state;
  uint32_t index;  ///< The chunk or strip, within the frame.
  uint32_t pass;
  bool sorts_by_strip;

  __device__ uint32_t rows() const { return frame.input.rows; }
  __device__ uint32_t chunks() const { return chunks_for(rows()); }
  __device__ uint32_t sort_passes() const { return sorts_by_strip ? 1 : frame.sorting.passes; }
  /// In a chunk's task, this thread's row, rank or bucket.
  __device__ uint32_t item() const { return index * kChunk + threadIdx.x; }

  __device__ Box* loaded_boxes() const { return plan.scratch.loaded_boxes + frame.first_slot; }
  __device__ Tag* loaded_tags() const { return plan.scratch.loaded_tags + frame.first_slot; }
  __device__ Rotated* loaded_shapes() const { return plan.scratch.loaded_shapes + frame.first_slot; }
  __device__ uint64_t* keys(uint32_t after_passes) const {
    return plan.scratch.keys[after_passes % 2] + frame.first_slot;
  }
  __device__ Box* boxes() const { return plan.scratch.boxes + frame.first_slot; }
  __device__ Tag* tags() const { return plan.scratch.tags + frame.first_slot; }
  __device__ Rotated* shapes() const { return plan.scratch.shapes + frame.first_slot; }
  __device__ float* scores() const { return plan.scratch.scores + frame.first_slot; }
  __device__ float* soft_scores() const { return plan.scratch.soft_scores + frame.first_slot; }
  __device__ Group* groups() const { return plan.scratch.groups + frame.first_slot; }
  __device__ Verdict* verdicts() const { return plan.scratch.verdicts + frame.first_slot; }
  __device__ uint32_t* keepers() const { return plan.scratch.keepers + frame.first_slot; }
  __device__ uint32_t* emitted() const { return plan.scratch.emitted + frame.first_slot; }
  __device__ uint32_t* kept_masks() const { return plan.scratch.kept_masks + frame.first_slot / kStrip; }
  __device__ uint32_t* span_counts() const { return plan.scratch.span_counts + frame.first_chunk; }
  __device__ Bucket* buckets() const { return plan.scratch.buckets + frame.first_slot; }
  __device__ Bucket& bucket(uint32_t hash) const { return buckets()[bucket_of(hash, rows())]; }
  __device__ uint32_t* entries() const { return plan.scratch.entries + size_t{4} * frame.first_slot; }
  __device__ uint32_t* class_table() const { return plan.scratch.class_table + size_t{2} * frame.first_slot; }
  __device__ uint32_t* matrix() const { return plan.scratch.matrix + kMatrixWords * (&frame - plan.inline_frames); }
  __device__ StripCensus* censuses() const { return plan.scratch.censuses + frame.first_slot / kStrip; }

  __device__ bool is_rotated() const { return frame.input.format == BoxFormat::kCxcywha; }
  /// On the GPU, the ids that a rule takes are ranks.
  template <class Rule>
  __device__ Rule rule() const {
    return {frame.input.metric, is_rotated() ? shapes() : nullptr};
  }

  __device__ bool is_kept(uint32_t rank) const { return (kept_masks()[rank / kStrip] >> rank % kStrip & 1) != 0; }

  /// Whether the launch should end early. One thread of a task asks. Only every 128th task reads the host's flag, and
  /// copies it for the rest.
  __device__ bool is_stopped() const {
    if (plan.signals.stop == nullptr) return false;
    uint32_t& stopped = plan.signals.progress->stopped;
    if (index % 128 == 0 && host_wants_stop(plan.signals.stop)) store_live(stopped, 1U);
    return load_live(stopped) != 0;
  }
};

/// Returns once `count` tasks are done, with all that they wrote visible to the block. They must be those of earlier
/// blocks, or have begun: blocks start in the order of their numbers, as CUB's scans also assume.
__device__ inline void await_tasks(Progress& progress, uint32_t count) {
  if (threadIdx.x == 0 && count > 0) {
    while (DeviceAtomic<uint32_t>(progress.tasks_done).load(memory_order_acquire) < count) continue;
  }
  __syncthreads();
}

/// One thread calls this when its task is done. The last of `all` tasks zeroes the progress, and tells the host.
__device__ inline void count_task(const Signals& signals, uint32_t all) {
  Progress& progress = *signals.progress;
  if (DeviceAtomic<uint32_t>(progress.tasks_done).fetch_add(1, memory_order_release) + 1 != all) return;
  progress.tasks_done = progress.stopped = 0;
  if (signals.ended == nullptr) return;
  ::cuda::atomic_thread_fence(memory_order_acq_rel, ::cuda::thread_scope_system);
  SystemAtomic<uint32_t>(*signals.ended).store(1, memory_order_relaxed);
}

/// The methods that `links` names run only in the kernel that is compiled for AnyOverlap.
template <class Rule>
inline constexpr bool kMayLink = !std::is_same_v<Rule, UprightIou>;

/// For the whole block: brings the frame that holds `chunk` into shared memory. A barrier must follow.
__device__ inline void fetch_frame(const Plan& plan, uint32_t chunk, uint32_t& shared_index, Frame& shared_frame) {
  const Frame* frames = plan.frames();
  uint32_t index = 0;
  if (plan.frame_count > 1) {
    for (uint32_t i = threadIdx.x; i < plan.frame_count; i += blockDim.x) {
      const uint32_t first = frames[i].first_chunk;
      if ((first <= chunk) & (chunk - first < chunks_for(frames[i].input.rows))) shared_index = i;
    }
    __syncthreads();
    index = shared_index;
  } else if (threadIdx.x == 0) {
    shared_index = 0;
  }
  copy_in_block(frames[index], shared_frame);
}

}  // namespace winnow::suppression
