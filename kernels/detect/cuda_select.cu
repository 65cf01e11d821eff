// From a head to each image's candidates: the kernel `select`.

#include "cuda/atomics.cuh"
#include "cuda/block.cuh"
#include "detect/box_coding.h"
#include "detect/cuda_launch.h"
#include "detect/cuda_prepare.cuh"
#include "nms/cuda_intake.cuh"

namespace winnow::decoding {
namespace {

using namespace cuda;

// Tuning: the loads that a thread of select has in flight.
constexpr uint32_t kVectorsAtOnce = 20;
constexpr uint32_t kScoresAtOnce = 16;

// A word of `block_sums` is 0 until its block has counted. It then holds one of these flags and a count.
constexpr uint64_t kOwnCount = uint64_t{1} << 62;
constexpr uint64_t kRunningCount = uint64_t{1} << 63;  ///< Of the block and all its image's blocks before it.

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
__device__ bool rule_out_background(const Head& head, const Values<T>& values, uint32_t first_anchor,
                                    uint32_t* groups) {
  struct alignas(4 * sizeof(T)) Four {
    T each[4];
  };
  const Plane& plane = head.level.scores;
  const uint32_t classes = head.columns.classes;
  const T* scores = values.elements + plane.index(0, head.columns.first_class);
  if (plane.anchor_stride != 1 || plane.channel_stride != head.level.anchors || head.level.anchors % 4 != 0 ||
      head.scoring != Scoring::kClasses || head.activation == Activation::kSoftmax ||
      reinterpret_cast<uintptr_t>(scores) % sizeof(Four) != 0 || std::isnan(head.stored_floor))
    return false;
  constexpr uint32_t kColumns = kAnchorsPerBlock / 4;  // So four labels are read side by side.
  const uint32_t own = threadIdx.x % kColumns * 4;
  if (first_anchor + own >= head.level.anchors) return true;
  const Four* column = reinterpret_cast<const Four*>(scores + first_anchor + own);
  const float floor = head.stored_floor;
  for (uint32_t first = threadIdx.x / kColumns; first < classes; first += 4 * kVectorsAtOnce) {
    Four fours[kVectorsAtOnce];
#pragma unroll
    for (uint32_t i = 0; i < kVectorsAtOnce; ++i)
      fours[i] = column[uint64_t{lesser(first + 4 * i, classes - 1)} * (head.level.anchors / 4)];
#pragma unroll
    for (uint32_t anchor = 0; anchor < 4; ++anchor) {
      uint32_t hits = 0;
#pragma unroll
      for (uint32_t i = 0; i < kVectorsAtOnce; ++i) hits |= values.of(fours[i].each[anchor]) <= floor ? 0 : 1U << i;
      uint32_t bits = 0;
#pragma unroll 1
      for (; hits != 0; hits &= hits - 1)
        bits |= 1U << (lesser(first + 4 * lowest_bit(hits), classes - 1) >> group_shift(classes));
      if (bits != 0) atomicOr(&groups[own + anchor], bits);
    }
  }
  return true;
}

__device__ bool rule_out_background(const Head&, const Values<double>&, uint32_t, uint32_t*) { return false; }

/// Where `rule_out_background` does not apply, a thread rules out its own anchor's logits, which costs far less than
/// scoring them.
__device__ __noinline__ uint32_t groups_of_logits(const Head& head, uint32_t anchor) {
  const Plane& plane = head.level.scores;
  const uint32_t shift = group_shift(head.columns.classes);
  const float offset = head.activation == Activation::kSoftmax ? head.background_logit(anchor) : 0;
  return plane.with_values([&](const auto& values) {
    uint32_t bits = 0;
#pragma unroll 16
    for (uint32_t label = 0; label < head.columns.classes; ++label) {
      const bool is_out = values[plane.index(anchor, label)] - offset <= head.stored_floor;
      bits |= is_out || label == head.columns.background ? 0 : 1U << (label >> shift);
    }
    return bits;
  });
}

struct Choice {
  uint32_t label;
  float score;
};

/// After the block that prepares, each thread decodes one anchor. Nearly all of the time goes to the first reading of
/// the scores, which waits for nothing.
__global__ void __launch_bounds__(kAnchorsPerBlock, 2) select(const __grid_constant__ Plan plan) {
  __shared__ uint32_t warp_counts[kAnchorsPerBlock / kWarp];
  __shared__ uint64_t first_row;
  __shared__ uint32_t group_bits[kAnchorsPerBlock];
  __shared__ Uninitialised<Part> shared_part;
  Part& part = shared_part.value();
  Head& head = part.images.first;  // The block has its own copy, and turns it into the level that it reads.
  let_next_kernel_start();
  if (blockIdx.x == 0) return prepare(plan);
  const uint32_t block_in_plan = blockIdx.x - 1;
  Admission admission(plan);
  if (block_in_plan == plan.block_count) {
    admission.await();
    return admission.close();
  }
  group_bits[threadIdx.x] = 0;
  copy_in_block(plan.part_of(block_in_plan, &Part::first_block), part);
  __syncthreads();
  const uint32_t within = (block_in_plan - part.first_block) / part.blocks_each;
  const uint32_t block = (block_in_plan - part.first_block) % part.blocks_each;
  uint32_t level = 0;
  uint32_t block_in_level = block;
  for (; block_in_level >= blocks_for(part.images.level_anchors[level]); ++level)
    block_in_level -= blocks_for(part.images.level_anchors[level]);
  const uint32_t anchor = block_in_level * kAnchorsPerBlock + threadIdx.x;
  if (threadIdx.x == 0) part.images.point(head, part.first_in_call + within, level);
  __syncthreads();
  const bool is_narrowed = head.level.scores.with_values([&](const auto& values) {
    return rule_out_background(head, values, block_in_level * kAnchorsPerBlock, group_bits);
  });
  admission.synchronize();
  const uint32_t shift = group_shift(head.columns.classes);
  const bool has_logits = head.activation != Activation::kNone && !std::isnan(head.stored_floor);
  const LabelGroups groups = anchor >= head.level.anchors ? LabelGroups{0}
                             : is_narrowed                ? LabelGroups{group_bits[threadIdx.x], shift}
                             : has_logits                 ? LabelGroups{groups_of_logits(head, anchor), shift}
                                                          : LabelGroups{};

  uint32_t found = 0;
  Choice first{};
  Choice last{};
  if (groups.bits != 0) {
    for_each_candidate<kScoresAtOnce>(head, anchor, groups, [&](uint32_t label, float score) {
      last = {label, score};
      if (found++ == 0) first = last;
    });
  }
  const DecodedBox box = found > 0 ? decode_box(head, anchor) : DecodedBox{};
  const BlockSum sum = block_sum<kAnchorsPerBlock / kWarp>(found, warp_counts);

  admission.await();
  const uint32_t image = part.first_image + within;
  uint64_t* sums = plan.block_sums + (block_in_plan - block);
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
      if (through <= part.capacity) enter_frame(plan.intake, image, part.frame, static_cast<uint32_t>(through));
    }
  }
  __syncthreads();

  if (found == 0) return;
  const uint32_t number = head.level.first_anchor + anchor;
  if (first.label >= kNoImage)
    atomicMin(reinterpret_cast<unsigned long long*>(&plan.states[image].bad_label),
              uint64_t{number} << 32 | first.label);
  uint64_t row = first_row + sum.before;
  const uint64_t last_row = row + found - 1;
  if (last_row >= part.capacity) return;
  const Candidates candidates = part.candidates_of(within);
  // Every row is written, and no more, even if the caller is overwriting the head meanwhile.
  for (uint64_t each = row; each < last_row; ++each) candidates.set(each, box, number, first.label, first.score);
  candidates.set(last_row, box, number, last.label, last.score);
  if (found <= 2) return;
  for_each_candidate<4>(head, anchor, groups, [&](uint32_t label, float score) {
    if (row < last_row) candidates.relabel(row++, label, score);
  });
}

}  // namespace

cudaError_t launch_select(const Plan& plan, cudaStream_t stream) {
  return launch_kernel(select, plan.block_count + kServingBlocks, kAnchorsPerBlock, stream, plan);
}

}  // namespace winnow::decoding
