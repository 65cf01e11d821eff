#pragma once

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
  __device__ uint32_t* matrix() const { return plan.scratch.matrix + kMatrixWords * frame.first_chunk; }
  __device__ StripCensus* censuses() const { return plan.scratch.censuses + frame.first_slot / kStrip; }

  __device__ bool is_rotated() const { return frame.input.format == BoxFormat::kCxcywha; }
  /// The rule knows a box by its rank.
  template <class Rule>
  __device__ Rule rule() const {
    return {frame.input.metric, is_rotated() ? shapes() : nullptr};
  }

  __device__ bool is_kept(uint32_t rank) const { return (kept_masks()[rank / kStrip] >> rank % kStrip & 1) != 0; }
};

}  // namespace winnow::suppression
