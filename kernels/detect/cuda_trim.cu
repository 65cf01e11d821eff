// The kernel `trim`, with a block for each image. An image that is past its capacity cannot have its candidates stored
// and sorted. So this decodes its head again and again, finding the last score within `max_candidates` a byte at a
// time, and then stores the candidates up to that one.

#include "cuda/block.cuh"
#include "detect/box_coding.h"
#include "detect/cuda_launch.h"
#include "nms/cuda_intake.cuh"

namespace winnow::decoding {
namespace {

using namespace cuda;
using suppression::Fate, suppression::Input, suppression::Rotated, suppression::Row;
using suppression::read_raw_box, suppression::sort_key;

constexpr uint32_t kThreads = 1024;
constexpr uint32_t kBins = 256;

struct Shared {
  Input input;
  Head head;
  unsigned long long bins[kBins];
  uint32_t cut;     ///< The bytes found so far of the last key to be stored. Better scores have lower keys.
  uint32_t wanted;  ///< How many to store of the candidates whose keys begin with `cut`.
  uint32_t warp_counts[2][kThreads / kWarp];
};

/// What NMS would make of a candidate.
__device__ __noinline__ Row judge_alone(Input input, DecodedBox box, uint32_t label, float score) {
  auto stored_label = static_cast<int32_t>(label);
  Candidates{box.numbers, &score, &stored_label, nullptr}.point(input);
  Rotated shape;
  return read_any_row(input, 0, read_raw_row(input, 0), &shape);
}

class Trimmer {
 public:
  __device__ Trimmer(const Images& images, uint32_t image, ImageState& state, Shared& shared)
      : images_(images), image_(image), head_(shared.head), state_(state), shared_(shared) {}

  /// Returns how many were stored.
  __device__ uint32_t run(const Candidates& candidates, uint32_t most) {
    if (threadIdx.x == 0) shared_.cut = 0, shared_.wanted = most;
    for (uint32_t shift = 32; shift > 0;) find_byte(shift -= 8);
    return store(candidates, most);
  }

 private:
  /// For the whole block: calls `visit(anchor)` with a row of anchors at a time, the last of a level passing its end.
  template <class Visit>
  __device__ void for_each_anchor(Visit visit) const {
    for (uint32_t level = 0; level < images_.level_count; ++level) {
      __syncthreads();
      if (threadIdx.x == 0) images_.point(shared_.head, image_, level);
      __syncthreads();
      for (uint32_t first = 0; first < head_.level.anchors; first += kThreads) visit(first + threadIdx.x);
    }
  }

  /// Calls `visit(key, box, label, score)` for each valid candidate of an anchor, and if `reports` notes the others.
  template <class Visit>
  __device__ void for_each_valid(uint32_t anchor, bool reports, Visit visit) const {
    if (anchor >= head_.level.anchors) return;
    DecodedBox box{};
    for_each_candidate<8>(head_, anchor, {}, [&](uint32_t label, float score) {
      if (box.count == 0) box = decode_box(head_, anchor);
      const Row row = judge_alone(shared_.input, box, label, score);
      if (row.fate == Fate::kCandidate) visit(static_cast<uint32_t>(sort_key(score, 0) >> 32), box, label, score);
      if (reports && row.fate == Fate::kDropped) atomicAdd(reinterpret_cast<unsigned long long*>(&state_.dropped), 1);
      if (reports && row.fate == Fate::kRefused)
        atomicMin(reinterpret_cast<unsigned long long*>(&state_.refusal),
                  trim_refusal(head_.level.first_anchor + anchor, label, row.fault));
    });
  }

  __device__ void find_byte(uint32_t shift) {
    if (threadIdx.x < kBins) shared_.bins[threadIdx.x] = 0;
    __syncthreads();
    const bool is_first = shift == 24;
    const uint32_t cut = shared_.cut;
    for_each_anchor([&](uint32_t anchor) {
      for_each_valid(anchor, is_first, [&](uint32_t key, const DecodedBox&, uint32_t, float) {
        if ((key ^ cut) >> shift < kBins) atomicAdd(&shared_.bins[(key >> shift) % kBins], 1);
      });
    });
    __syncthreads();
    if (threadIdx.x == 0) {
      uint64_t total = 0;
      for (uint32_t bin = 0; bin < kBins; ++bin) total += shared_.bins[bin];
      if (is_first) state_.was_cut = total > shared_.wanted;
      uint32_t bin = 0;
      for (; bin + 1 < kBins && shared_.bins[bin] < shared_.wanted; ++bin) shared_.wanted -= shared_.bins[bin];
      shared_.cut |= bin << shift;
    }
    __syncthreads();
  }

  /// Those better than the cut, and the first few that tie with it, in the order of their anchors.
  __device__ uint32_t store(const Candidates& candidates, uint32_t most) {
    const uint32_t cut = shared_.cut;
    const uint64_t most_ties = shared_.wanted;
    uint64_t better = 0;  // Before this round of anchors, as is the next.
    uint64_t ties = 0;
    for_each_anchor([&](uint32_t anchor) {
      uint32_t own_better = 0;
      uint32_t own_ties = 0;
      for_each_valid(anchor, false, [&](uint32_t key, const DecodedBox&, uint32_t, float) {
        own_better += key < cut ? 1 : 0;
        own_ties += key == cut ? 1 : 0;
      });
      const BlockSum all_better = block_sum<kThreads / kWarp>(own_better, shared_.warp_counts[0]);
      const BlockSum all_ties = block_sum<kThreads / kWarp>(own_ties, shared_.warp_counts[1]);
      uint64_t tie = ties + all_ties.before;
      uint64_t row = better + all_better.before + lesser(tie, most_ties);
      const uint64_t end =
          lesser<uint64_t>(better + all_better.before + own_better + lesser(tie + own_ties, most_ties), most);
      if (row < end) {
        // Every row is written, and no more, even if the caller is overwriting the head meanwhile.
        for (uint64_t each = row; each < end; ++each)
          candidates.set(each, decode_box(head_, anchor), head_.level.first_anchor + anchor, 0, NAN);
        for_each_valid(anchor, false, [&](uint32_t key, const DecodedBox&, uint32_t label, float score) {
          if ((key < cut || (key == cut && tie++ < most_ties)) && row < end) candidates.relabel(row++, label, score);
        });
      }
      better += all_better.total;
      ties += all_ties.total;
      __syncthreads();
    });
    return static_cast<uint32_t>(lesser<uint64_t>(better + lesser(ties, most_ties), most));
  }

  const Images& images_;
  const uint32_t image_;
  const Head& head_;
  ImageState& state_;
  Shared& shared_;
};

__global__ void __launch_bounds__(kThreads) trim(const __grid_constant__ Plan plan) {
  __shared__ Uninitialised<Shared> storage;
  Shared& shared = storage.value();
  await_previous_kernel();
  let_next_kernel_start();
  const Part& part = plan.part_of(blockIdx.x, &Part::first_image);
  ImageState& state = plan.states[blockIdx.x];
  if (!part.trims || state.candidates <= part.capacity) return;
  const uint32_t within = blockIdx.x - part.first_image;
  copy_in_block(part.images.first, shared.head);
  copy_in_block(part.frame.input, shared.input);
  const uint32_t rows = Trimmer(part.images, part.first_in_call + within, state, shared)
                            .run(part.candidates_of(within), part.frame.max_candidates);
  if (threadIdx.x == 0) enter_frame(plan.intake, blockIdx.x, part.frame, rows);
}

}  // namespace

cudaError_t launch_trim(const Plan& plan, cudaStream_t stream, Start start) {
  return launch_kernel(trim, plan.image_count, kThreads, stream, plan, start);
}

}  // namespace winnow::decoding
