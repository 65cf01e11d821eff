// Soft NMS, a block a frame. It stands in for kDecide: it leaves the boxes that it took as the first ranks, in order.
//
// A round takes many boxes. The 32 best go to one warp, which takes them one by one for as long as the best of them,
// after decay, still beats every box outside. Then the whole block decays the rest by those, in the same order. So the
// products round as they would with one box a round.

#include "nms/cuda_launch.h"
#include "nms/cuda_task.cuh"
#include "nms/soft.h"

namespace winnow::suppression {
namespace {

// Tuning.
constexpr uint32_t kThreads = 1024;
constexpr uint32_t kOffersPerWarp = 4;
constexpr uint32_t kRoundsPerLook = 64;  // At the host's stop signal.

constexpr uint32_t kOffers = kThreads / kWarp * kOffersPerWarp;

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
  Offer offers[kOffers];
  uint64_t withheld[kThreads / kWarp];  ///< By warp: the best priority that it did not offer.
  Offer best[kWarp + 1];
  Taken taken[kWarp];  ///< In this round.
  uint32_t taken_count;
};

class Softener {
 public:
  __device__ Softener(const Task& task, Shared& shared)
      : task_(task), input_(task.frame.input), rule_(task.rule<AnyOverlap>()), shared_(shared) {}

  __device__ void run() {
    const Frame& frame = task_.frame;
    // One box past `max_output` shows that the cap removed something.
    const uint32_t enough = frame.max_per_class == kNone ? frame.max_output : kNone;
    uint32_t total = 0;
    for (uint32_t round = 1, count = 0; total <= enough; ++round) {
      decay_and_offer(count);
      const bool looks = round % kRoundsPerLook == 0 && threadIdx.x == 0 && task_.plan.signals.stop != nullptr;
      if (__syncthreads_or(looks && load_live(*task_.plan.signals.stop) != 0)) break;
      if (threadIdx.x < kOffers) rank_offers();
      __syncthreads();
      if (warp() == 0) take(total);
      __syncthreads();
      count = shared_.taken_count;
      if (count == 0) break;
      total += count;
    }
    put_in_order(total);
  }

 private:
  __device__ float decayed_by(const Taken& taken, float score, const Box& box, const Tag& tag, uint32_t rank) const {
    if (taken.label != tag.label) return score;
    return decayed(input_, score, rule_.between(taken.box, taken.rank, box, rank), tag.iou_threshold);
  }

  __device__ void decay_and_offer(uint32_t taken_count) {
    Offer best{};
    uint64_t second = 0;
    for (uint32_t rank = threadIdx.x; rank < task_.state.ranked; rank += kThreads) {
      float score = task_.scores()[rank];
      const Box box = task_.boxes()[rank];
      const Tag tag = task_.tags()[rank];
      if (score == kGone) continue;
      uint32_t hits = 0;
#pragma unroll 4
      for (uint32_t i = 0; i < taken_count; ++i) hits |= touches(shared_.taken[i].box, box) ? 1U << i : 0;
      if (hits != 0) {
        for (; hits != 0; hits &= hits - 1)
          score = decayed_by(shared_.taken[__ffs(static_cast<int>(hits)) - 1], score, box, tag, rank);
        task_.scores()[rank] = score = unless_dropped(input_, score, tag.label);
      }
      const uint64_t priority = priority_of(score, tag.row);
      second = greater(second, lesser(priority, best.priority));
      if (priority > best.priority) best = {priority, rank};
    }
    for (uint32_t i = 0; i < kOffersPerWarp; ++i) {
      if (lane() != lane_of_most(best.priority)) continue;
      shared_.offers[warp() * kOffersPerWarp + i] = best;
      best.priority = 0;
    }
    const uint64_t withheld = warp_most(greater(best.priority, second));
    if (lane() == 0) shared_.withheld[warp()] = withheld;
  }

  static __device__ uint32_t lane_of_most(uint64_t priority) {
    return __ffs(static_cast<int>(ballot(priority == warp_most(priority)))) - 1;
  }

  __device__ void rank_offers() {
    const Offer mine = shared_.offers[threadIdx.x];
    uint32_t place = 0;
#pragma unroll 16
    for (uint32_t other = 0; other < kOffers; ++other) {
      // Only empty offers tie.
      place += shared_.offers[other].priority + (other < threadIdx.x ? 1 : 0) > mine.priority ? 1 : 0;
    }
    if (place <= kWarp) shared_.best[place] = mine;
  }

  /// For one warp. Lists each box that it takes in `keys(0)`, as its score's bits and its rank.
  __device__ void take(uint32_t total) {
    const uint64_t outside = greater(shared_.best[kWarp].priority, warp_most(shared_.withheld[lane()]));
    auto [priority, rank] = shared_.best[lane()];
    const Box box = priority != 0 ? task_.boxes()[rank] : Box{};
    const Tag tag = priority != 0 ? task_.tags()[rank] : Tag{};
    uint32_t count = 0;
    for (uint64_t most = warp_most(priority); most > outside; most = warp_most(priority), ++count) {
      if (priority == most) {
        shared_.taken[count] = {box, tag.label, rank};
        task_.keys(0)[total + count] = priority >> 32 << 32 | rank;
        task_.scores()[rank] = kGone;
        priority = 0;
      }
      __syncwarp();
      if (priority == 0 || !touches(shared_.taken[count].box, box)) continue;
      const float score = decayed_by(shared_.taken[count], score_in(priority), box, tag, rank);
      priority = priority_of(unless_dropped(input_, score, tag.label), tag.row);
    }
    if (lane() == 0) shared_.taken_count = count;
  }

  static __device__ float score_in(uint64_t priority) { return bits_as<float>(static_cast<uint32_t>(priority >> 32)); }

  /// By way of the arrays by row, which are no longer needed.
  __device__ void put_in_order(uint32_t total) {
    for (uint32_t place = threadIdx.x; place < total; place += kThreads) {
      const auto rank = static_cast<uint32_t>(task_.keys(0)[place]);
      task_.loaded_boxes()[place] = task_.boxes()[rank];
      task_.loaded_tags()[place] = task_.tags()[rank];
      if (task_.is_rotated()) task_.loaded_shapes()[place] = task_.shapes()[rank];
    }
    __syncthreads();
    for (uint32_t place = threadIdx.x; place < total; place += kThreads) {
      task_.boxes()[place] = task_.loaded_boxes()[place];
      task_.tags()[place] = task_.loaded_tags()[place];
      if (task_.is_rotated()) task_.shapes()[place] = task_.loaded_shapes()[place];
      task_.scores()[place] = score_in(task_.keys(0)[place]);
    }
    for (uint32_t first = threadIdx.x * kStrip; first < task_.rows(); first += kThreads * kStrip) {
      task_.kept_masks()[first / kStrip] = first + kStrip <= total ? kAllLanes
                                           : first < total         ? (1U << total % kStrip) - 1
                                                                   : 0;
    }
  }

  const Task& task_;
  const Input& input_;
  const AnyOverlap rule_;
  Shared& shared_;
};

__global__ void __launch_bounds__(kThreads) soften(const __grid_constant__ Plan plan) {
  __shared__ Shared shared;
  __shared__ Frame frame;
  copy_in_block(plan.frames()[blockIdx.x], frame);
  __syncthreads();
  if (!is_soft(frame.input.method) || frame.first_chunk == kNone) return;
  const Task task{plan, frame, plan.scratch.frames[blockIdx.x], 0, 0, false};
  Softener(task, shared).run();
}

}  // namespace

cudaError_t launch_soften(const Plan& plan, cudaStream_t stream) {
  return launch_kernel(soften, plan.frame_count, kThreads, stream, plan);
}

}  // namespace winnow::suppression
