// Detect's kernels around NMS, a thread an anchor: count the candidates, gather them in order, look up those kept.

#include "cuda/block.cuh"
#include "detect/cuda_launch.h"

namespace winnow::decoding {
namespace {

using namespace cuda;

/// The one that holds this block's chunk.
__device__ uint32_t find_image(const Anchors& anchors) {
  uint32_t low = 0;
  for (uint32_t high = anchors.image_count - 1; low < high;) {
    const uint32_t middle = (low + high + 1) / 2;
    if (anchors.images[middle].first_chunk <= blockIdx.x) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return low;
}

__device__ uint32_t own_anchor(const Image& image) { return (blockIdx.x - image.first_chunk) * kChunk + threadIdx.x; }
__device__ uint32_t& own_count(const Anchors& anchors) {
  return anchors.counts[size_t{blockIdx.x} * kChunk + threadIdx.x];
}

__global__ void __launch_bounds__(kChunk) count(const Counting counting) {
  __shared__ ChunkCount chunk;
  if (threadIdx.x == 0) chunk = {0, kNoAnchor};
  __syncthreads();
  const Image image = counting.anchors.images[find_image(counting.anchors)];
  const uint32_t anchor = own_anchor(image);
  uint32_t found = 0;
  if (anchor < image.head.anchors) {
    for_each_candidate(image.head, anchor, [&](uint32_t label, float /*score*/) {
      ++found;
      if (label == kNoClass) atomicMin(&chunk.classless, anchor);
    });
  }
  own_count(counting.anchors) = found;
  found = warp_sum(found);
  if (lane() == 0) atomicAdd(&chunk.candidates, found);
  __syncthreads();
  if (threadIdx.x == 0) counting.chunks[blockIdx.x] = chunk;
}

/// Decodes again the few anchors that have candidates, which is cheaper than storing every anchor's.
__global__ void __launch_bounds__(kChunk) gather(const Answering answering) {
  __shared__ uint32_t warp_counts[kChunk / kWarp];
  const uint32_t found = own_count(answering.anchors);
  const uint32_t through_mine = warp_scan(found, [](uint32_t a, uint32_t b) { return a + b; });
  if (lane() == kWarp - 1) warp_counts[warp()] = through_mine;
  __syncthreads();
  if (found == 0) return;
  const uint32_t index = find_image(answering.anchors);
  const Candidates candidates = answering.answers[index].candidates;
  if (candidates.boxes == nullptr) return;

  uint32_t row = answering.first_rows[blockIdx.x] + through_mine - found;
  for (uint32_t other = 0; other < warp(); ++other) row += warp_counts[other];
  const Image image = answering.anchors.images[index];
  const uint32_t anchor = own_anchor(image);
  const uint32_t end = row + found;  // Holds even if the caller is overwriting the head meanwhile.
  for_each_candidate(image.head, anchor, [&](uint32_t label, float score) {
    if (row < end) candidates.set(row++, image.head, anchor, label, score);
  });
  while (row < end) candidates.set(row++, image.head, anchor, 0, NAN);
}

/// A block an image.
__global__ void __launch_bounds__(kChunk) look_up(const Answering answering) {
  __shared__ suppression::Summary summary;
  const Answer answer = answering.answers[blockIdx.x];
  if (answer.summary == nullptr) return;
  if (threadIdx.x == 0) summary = *answer.summary;
  __syncthreads();
  if (threadIdx.x == 0 && summary.census.refusal != suppression::kNone)
    answer.anchors[0] = answer.candidates.anchors[summary.census.refusal / suppression::kFaultCount];
  const Head& head = answering.anchors.images[blockIdx.x].head;
  for (uint32_t place = threadIdx.x; place < summary.kept; place += kChunk) {
    const int64_t row = answer.kept_rows[place];
    const uint32_t anchor = answer.candidates.anchors[row];
    answer.anchors[place] = anchor;
    answer.labels[place] = answer.candidates.labels[row];
    copy_extras(head, anchor, answer.extras + size_t{place} * head.extras);
  }
}

}  // namespace

cudaError_t launch_count(const Counting& counting, cudaStream_t stream) {
  return launch_kernel(count, counting.anchors.chunk_count, kChunk, stream, counting);
}

cudaError_t launch_gather(const Answering& answering, cudaStream_t stream) {
  return launch_kernel(gather, answering.anchors.chunk_count, kChunk, stream, answering);
}

cudaError_t launch_look_up(const Answering& answering, cudaStream_t stream) {
  return launch_kernel(look_up, answering.anchors.image_count, kChunk, stream, answering);
}

}  // namespace winnow::decoding
