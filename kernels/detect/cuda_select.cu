// From a head to each image's candidates: the kernels prepare and select.

#include "cuda/block.cuh"
#include "detect/cuda_launch.h"

namespace winnow::decoding {
namespace {

using namespace cuda;

constexpr uint32_t kPrepareThreads = 128;

// Tuning: the loads that a thread of select has in flight.
constexpr uint32_t kVectorsAtOnce = 20;
constexpr uint32_t kScoresAtOnce = 16;

// A word of `block_sums` is 0 until its block has counted. It then holds one of these flags and a count.
constexpr uint64_t kOwnCount = uint64_t{1} << 62;
constexpr uint64_t kRunningCount = uint64_t{1} << 63;  ///< Of the block and all its image's blocks before it.

/// A thread for each block of select, of which every image has at least one.
__global__ void __launch_bounds__(kPrepareThreads) prepare(const __grid_constant__ Plan plan) {
  let_next_kernel_start();
  const uint32_t index = blockIdx.x * kPrepareThreads + threadIdx.x;
  if (index == 0) plan.control->reset();
  if (index < plan.block_count) plan.block_sums[index] = 0;
  if (index >= plan.image_count) return;
  const Part& part = plan.part_of(index, &Part::first_image);
  const Candidates candidates = part.candidates_of(index - part.first_image);
  suppression::Frame frame = part.frame.nth(index - part.first_image, part.most_kept);
  candidates.point(frame.input);
  frame.summary = plan.summaries + index;
  plan.frames[index] = frame;
  plan.states[index] = {0, kNoAnchor, false, 0, kNoRefusal};
}

/// For one warp: the candidates of an image's blocks before `block`. It waits for them, which is safe because blocks
/// start in the order of their numbers, as CUB's scans also assume.
__device__ uint64_t count_before(const uint64_t* sums, uint32_t block) {
  uint64_t count = 0;
  for (int64_t at = int64_t{block} - 1 - lane();; at -= kWarp) {
    uint64_t word = kRunningCount;
    if (at >= 0) {
      do word = load_live(sums[at]);
      while (word == 0);
    }
    const uint32_t running = ballot(word >= kRunningCount);
    const bool counts = (running & lanes_before()) == 0;
    count += warp_fold(counts ? word % kOwnCount : 0, [](uint64_t a, uint64_t b) { return a + b; });
    if (running != 0) return count;
  }
}

/// Nearly all of a head is background. For the whole block, this reads the scores of its anchors four anchors at a
/// time, and sets the bits of the `LabelGroups` that are not. Returns false if the scores do not lie so that it can.
template <class T>
__device__ bool rule_out_background(const Head& head, const T* elements, uint32_t first_anchor, uint32_t* groups) {
  struct alignas(4 * sizeof(T)) Four {
    T each[4];
  };
  const T* scores = elements + head.first_class * head.scores.channel_stride;
  if (head.scores.anchor_stride != 1 || head.anchors % 4 != 0 || head.layout == Layout::kYolov5 ||
      reinterpret_cast<uintptr_t>(scores) % sizeof(Four) != 0 || std::isnan(head.lowest_stored_score))
    return false;
  constexpr uint32_t kColumns = kAnchorsPerBlock / 4;  // So four labels are read side by side.
  const uint32_t own = threadIdx.x % kColumns * 4;
  if (first_anchor + own >= head.anchors) return true;
  const Four* column = reinterpret_cast<const Four*>(scores + first_anchor + own);
  const float floor = head.lowest_stored_score;
  for (uint32_t first = threadIdx.x / kColumns; first < head.classes; first += 4 * kVectorsAtOnce) {
    Four fours[kVectorsAtOnce];
#pragma unroll
    for (uint32_t i = 0; i < kVectorsAtOnce; ++i)
      fours[i] = column[uint64_t{lesser(first + 4 * i, head.classes - 1)} * (head.anchors / 4)];
#pragma unroll
    for (uint32_t anchor = 0; anchor < 4; ++anchor) {
      uint32_t hits = 0;
#pragma unroll
      for (uint32_t i = 0; i < kVectorsAtOnce; ++i) hits |= widen(fours[i].each[anchor]) <= floor ? 0 : 1U << i;
      uint32_t bits = 0;
#pragma unroll 1
      for (; hits != 0; hits &= hits - 1)
        bits |= 1U << (lesser(first + 4 * lowest_bit(hits), head.classes - 1) >> group_shift(head.classes));
      if (bits != 0) atomicOr(&groups[own + anchor], bits);
    }
  }
  return true;
}

__device__ bool rule_out_background(const Head&, const double*, uint32_t, uint32_t*) { return false; }

struct Choice {
  uint32_t label;
  float score;
};

/// A thread an anchor. Nearly all of the time goes to the first reading of the scores, which waits for nothing.
__global__ void __launch_bounds__(kAnchorsPerBlock, 2) select(const __grid_constant__ Plan plan) {
  __shared__ uint32_t warp_counts[kAnchorsPerBlock / kWarp];
  __shared__ uint64_t first_row;
  __shared__ uint32_t group_bits[kAnchorsPerBlock];
  __shared__ Uninitialised<Part> shared_part;
  __shared__ Head head;
  Part& part = shared_part.value();
  let_next_kernel_start();
  group_bits[threadIdx.x] = 0;
  copy_in_block(plan.part_of(blockIdx.x, &Part::first_block), part);
  __syncthreads();
  const uint32_t within = (blockIdx.x - part.first_block) / part.blocks_each;
  const uint32_t block = (blockIdx.x - part.first_block) % part.blocks_each;
  const uint32_t anchor = block * kAnchorsPerBlock + threadIdx.x;
  if (threadIdx.x == 0) head = part.images.head(part.first_in_call + within);
  __syncthreads();
  const bool is_narrowed = with_floats(head.scores.data, head.scores.dtype, [&](const auto* elements) {
    return rule_out_background(head, elements, block * kAnchorsPerBlock, group_bits);
  });
  __syncthreads();
  const LabelGroups groups =
      is_narrowed ? LabelGroups{group_bits[threadIdx.x], group_shift(head.classes)} : LabelGroups{};

  uint32_t found = 0;
  Choice first{};
  Choice last{};
  if (anchor < head.anchors && groups.bits != 0) {
    for_each_candidate<kScoresAtOnce>(head, anchor, groups, [&](uint32_t label, float score) {
      last = {label, score};
      if (found++ == 0) first = last;
    });
  }
  const DecodedBox box = found > 0 ? decode_box(head, anchor) : DecodedBox{};
  const BlockSum sum = block_sum<kAnchorsPerBlock / kWarp>(found, warp_counts);

  await_previous_kernel();
  const uint32_t image = part.first_image + within;
  uint64_t* sums = plan.block_sums + (blockIdx.x - block);
  const bool is_last = block + 1 == part.blocks_each;
  if (threadIdx.x == 0) store_live(sums[block], kOwnCount | sum.total);
  if (sum.total == 0 && !is_last) return;
  if (warp() == 0) {
    const uint64_t before = count_before(sums, block);
    const uint64_t through = before + sum.total;
    if (lane() == 0) {
      first_row = before;
      store_live(sums[block], kRunningCount | through);
    }
    if (lane() == 0 && is_last) {
      plan.states[image].candidates = through;
      plan.frames[image].input.rows = through <= part.capacity ? static_cast<uint32_t>(through) : 0;
    }
  }
  __syncthreads();

  if (found == 0) return;
  if (first.label == kNoClass) atomicMin(&plan.states[image].classless, anchor);
  uint64_t row = first_row + sum.before;
  const uint64_t last_row = row + found - 1;
  if (last_row >= part.capacity) return;
  const Candidates candidates = part.candidates_of(within);
  // Every row is written, and no more, even if the caller is overwriting the head meanwhile.
  for (uint64_t each = row; each < last_row; ++each) candidates.set(each, box, anchor, first.label, first.score);
  candidates.set(last_row, box, anchor, last.label, last.score);
  if (found <= 2) return;
  for_each_candidate<4>(head, anchor, groups, [&](uint32_t label, float score) {
    if (row < last_row) candidates.relabel(row++, label, score);
  });
}

}  // namespace

cudaError_t launch_prepare(const Plan& plan, cudaStream_t stream) {
  return launch_kernel(prepare, divide_up(plan.block_count, kPrepareThreads), kPrepareThreads, stream, plan);
}

cudaError_t launch_select(const Plan& plan, cudaStream_t stream, Start start) {
  return launch_kernel(select, plan.block_count, kAnchorsPerBlock, stream, plan, start);
}

}  // namespace winnow::decoding
