// The kernel `soften`: soft NMS of boxes that lie group by group. A block has the groups that start in one span of
// them, and leaves in `soft_scores` the score with which each box was taken, or kGone.
//
// A round takes many boxes. The 32 best go to one warp, which takes them one by one for as long as the best of them,
// after decay, still beats every box outside. Then the whole block decays the rest by those, in the same order. So the
// products round as they would with one box a round.

#include "nms/cuda_launch.h"
#include "nms/cuda_soft_order.cuh"

namespace winnow::suppression {
namespace {

// Tuning.
constexpr uint32_t kSpan = 64;
constexpr uint32_t kOffers = 128;
constexpr uint32_t kMostPickedOffers = 12;  // By a warp, where `offers` has no room for one from each thread.
constexpr uint32_t kRoundsPerStopCheck = 64;

constexpr uint32_t kThreads = kWarp * kWarp;  // A thread for each pair of the 32 best boxes.
constexpr uint32_t kSpansPerChunk = kChunk / kSpan;

/// A box that a warp puts forward to be among the round's 32 best.
struct Offer {
  uint64_t priority;
  uint32_t rank;
};

struct Taken {
  Box box;
  int64_t label;
  uint32_t rank;
};

struct Shared {
  Frame frame;
  uint32_t frame_index;
  uint32_t bounds[2];
  Offer offers[kOffers];
  uint64_t withheld[kThreads / kWarp];  ///< By warp: the best priority that it did not offer.
  Offer best[kWarp + 1];
  float decays[kWarp][kWarp];  ///< [j][i] is the factor by which the j-th best box decays the i-th.
  Taken taken[kWarp];          ///< In this round.
  uint32_t taken_count;
};

/// For the whole block, and the ranks from `first` to before `end`.
template <bool kMayRotate>
class Softener {
 public:
  __device__ Softener(const Task& task, uint32_t first, uint32_t end, Shared& shared)
      : task_(task),
        input_(task.frame.input),
        rule_(input_.metric, kMayRotate && task.is_rotated() ? task.shapes() : nullptr),
        first_(first),
        end_(end),
        shared_(shared) {}

  /// Returns false if it was stopped.
  __device__ bool run() {
    for (uint32_t rank = first_ + threadIdx.x; rank < end_; rank += kThreads) {
      float& by_row = task_.soft_scores()[task_.tags()[rank].row];
      task_.scores()[rank] = by_row;
      by_row = kGone;
    }
    if (threadIdx.x < kOffers) shared_.offers[threadIdx.x] = {};
    __syncthreads();
    // One box past `max_output` shows that the cap removed something.
    const uint32_t enough = task_.frame.max_per_class == kNone ? task_.frame.max_output : kNone;
    for (uint32_t round = 1, count = 0, total = 0; total <= enough && total < end_ - first_; ++round, total += count) {
      decay_and_offer(count);
      const bool asks = round % kRoundsPerStopCheck == 0 && threadIdx.x == 0;
      if (__syncthreads_or(asks && host_wants_stop(task_.plan.signals.stop)) != 0) return false;
      rank_offers();
      __syncthreads();
      if (shared_.best[0].priority == 0) break;
      take_best();
      __syncthreads();
      count = shared_.taken_count;
    }
    return true;
  }

 private:
  __device__ float decay_by(const Taken& taken, const Box& box, const Tag& tag, uint32_t rank) const {
    if (taken.label != tag.label) return 1;
    return decay(input_, rule_.between(taken.box, taken.rank, box, rank), tag.iou_threshold);
  }

  /// A warp has 32 neighbours at a time, and first asks which of the taken boxes touch their hull.
  __device__ void decay_and_offer(uint32_t taken_count) {
    const Box taken = lane() < taken_count ? shared_.taken[lane()].box : Box{INFINITY};
    Offer best{};
    uint64_t second = 0;
    for (uint32_t start = first_ + warp() * kWarp; start < end_; start += kThreads) {
      const uint32_t rank = lesser(start + lane(), end_ - 1);
      float score = start + lane() < end_ ? task_.scores()[rank] : kGone;
      const Box box = task_.boxes()[rank];
      const Tag tag = task_.tags()[rank];
      const bool is_left = score != kGone;
      const auto least = [is_left](float edge) { return warp_least(is_left ? edge : INFINITY); };
      uint32_t near = ballot(touches(taken, {least(box.x1), least(box.y1), -least(-box.x2), -least(-box.y2)}));
      if (!is_left) continue;
      uint32_t hits = 0;
      for (; near != 0; near &= near - 1)
        hits |= touches(shared_.taken[lowest_bit(near)].box, box) ? near & (0 - near) : 0;
      if (hits != 0) {
        for (; hits != 0; hits &= hits - 1) score *= decay_by(shared_.taken[lowest_bit(hits)], box, tag, rank);
        task_.scores()[rank] = score = unless_dropped(input_, score, tag.label);
      }
      const uint64_t priority = priority_of(score, tag.row);
      second = greater(second, lesser(priority, best.priority));
      if (priority > best.priority) best = {priority, rank};
    }
    offer(best, second);
  }

  /// Each warp that has boxes offers the best of its threads' best.
  __device__ void offer(Offer best, uint64_t second) {
    const uint32_t warps = lesser(divide_up(end_ - first_, kWarp), kThreads / kWarp);
    if (warp() < warps && warps * kWarp <= kOffers) {
      shared_.offers[threadIdx.x] = best;
      best.priority = 0;
    } else if (warp() < warps) {
      const uint32_t share = lesser(kOffers / warps, kMostPickedOffers);
      for (uint32_t i = 0; i < share; ++i) {
        if (lane() != lane_of(warp_most(best.priority), best.priority)) continue;
        shared_.offers[warp() * share + i] = best;
        best.priority = 0;
      }
    }
    const uint64_t withheld = warp_most(greater(best.priority, second));
    if (lane() == 0) shared_.withheld[warp()] = withheld;
  }

  static __device__ uint32_t lane_of(uint64_t wanted, uint64_t priority) {
    return lowest_bit(ballot(priority == wanted));
  }

  /// Sorts the offers into `best`. A few threads for each offer count the offers that beat it.
  __device__ void rank_offers() {
    constexpr uint32_t kTeam = kThreads / kOffers;
    const uint32_t own = threadIdx.x / kTeam;
    const Offer mine = shared_.offers[own];
    uint32_t place = 0;
#pragma unroll
    for (uint32_t i = 0; i < kOffers / kTeam; ++i) {
      const uint32_t other = i * kTeam + threadIdx.x % kTeam;
      // Only empty offers tie.
      place += shared_.offers[other].priority + (other < own ? 1 : 0) > mine.priority ? 1 : 0;
    }
#pragma unroll
    for (uint32_t half = kTeam / 2; half > 0; half /= 2) place += from_lane_above(place, half);
    if (threadIdx.x % kTeam == 0 && place <= kWarp) shared_.best[place] = mine;
  }

  /// Lane i of every warp holds the i-th best. Warp j works out what the j-th does to it, and warp 0 then takes them.
  __device__ void take_best() {
    auto [priority, rank] = shared_.best[lane()];
    const Box box = priority != 0 ? task_.boxes()[rank] : Box{};
    const Tag tag = priority != 0 ? task_.tags()[rank] : Tag{};
    const Taken mine{box, tag.label, rank};
    const Taken other = from_lane(mine, warp());
    shared_.decays[warp()][lane()] = lane() != warp() ? decay_by(other, box, tag, rank) : 1;
    __syncthreads();
    if (warp() != 0) return;

    const uint64_t outside = greater(shared_.best[kWarp].priority, warp_most(shared_.withheld[lane()]));
    const float floor = input_.thresholds.of(tag.label).score_floor;
    auto score = bits_as<float>(static_cast<uint32_t>(priority >> 32));
    uint32_t count = 0;
    uint32_t turn = kNone;
    for (uint64_t most = warp_most(priority); most > outside; most = warp_most(priority), ++count) {
      const float factor = shared_.decays[lane_of(most, priority)][lane()];
      if (priority == most) turn = count;
      if (turn == kNone) score *= factor;
      priority = turn == kNone && score > floor ? priority_of(score, tag.row) : 0;
    }
    if (lane() == 0) shared_.taken_count = count;
    if (turn == kNone) return;
    shared_.taken[turn] = mine;
    task_.soft_scores()[tag.row] = score;
    task_.scores()[rank] = kGone;
  }

  const Task& task_;
  const Input& input_;
  const AnyOverlap rule_;
  const uint32_t first_, end_;
  Shared& shared_;
};

/// The first rank from `at` on at which a group starts, or the end of all.
__device__ uint32_t next_group(const Task& task, uint32_t at) {
  const uint32_t ranked = task.state.ranked;
  if (at == 0 || at >= ranked) return lesser(at, ranked);
  const uint64_t* keys = task.keys(task.sort_passes());
  const uint64_t past_group = (keys[at - 1] | ((uint64_t{1} << (32 + place_bits(task))) - 1)) + 1;
  return at + count_below<1>(keys + at, ranked - at, ranked - at, past_group);
}

template <bool kMayRotate>
__global__ void __launch_bounds__(kThreads) soften(const __grid_constant__ Plan plan) {
  __shared__ Shared shared;
  const uint32_t chunks = (plan.is_sized() ? plan.extent : plan.control->extent).chunks;
  for (uint32_t span = blockIdx.x; span < chunks * kSpansPerChunk; span += gridDim.x) {
    if (__syncthreads_or(span > blockIdx.x && threadIdx.x == 0 && host_wants_stop(plan.signals.stop)) != 0) return;
    fetch_frame(plan, span / kSpansPerChunk, shared.frame_index, shared.frame);
    __syncthreads();
    const Frame& frame = shared.frame;
    if (!is_soft(frame.input.method)) continue;
    const uint32_t index = span - frame.first_chunk * kSpansPerChunk;
    const Task task{plan, frame, plan.scratch.frames[shared.frame_index], index, 0, chunks <= kSortByStripUpToChunks};
    if (threadIdx.x < 2) shared.bounds[threadIdx.x] = next_group(task, (index + threadIdx.x) * kSpan);
    __syncthreads();
    if (shared.bounds[0] < shared.bounds[1] &&
        !Softener<kMayRotate>(task, shared.bounds[0], shared.bounds[1], shared).run())
      return;
  }
}

}  // namespace

cudaError_t launch_soften(const Plan& plan, uint32_t multiprocessors, cudaStream_t stream) {
  return launch_kernel(plan.features.rotates ? soften<true> : soften<false>,
                       lesser(plan.extent.chunks * kSpansPerChunk, multiprocessors), kThreads, stream, plan);
}

}  // namespace winnow::suppression
