#pragma once

// kDecide: greedy suppression without a serial scan and without a matrix.
//
// A block owns a strip of 32 consecutive ranks, its "members". It looks for "rivals": better boxes that would suppress
// a member if they were kept. A rival known to be kept does so at once; an undecided one is remembered and watched.
// A member is kept when it has no rival left, and each decision is published as it is made. So the time spent waiting
// follows the longest chain of boxes that really depend on each other, a handful in detector output, and a chain
// crosses a whole strip in registers.

#include "nms/cuda_grid.cuh"
#include "nms/cuda_sieve.cuh"

namespace winnow::suppression {

// Tuning.
inline constexpr uint32_t kWatchDepth = 8;  ///< Undecided rivals that a thread can remember.
inline constexpr uint32_t kScanDepth = 4;   ///< Boxes that a thread loads at once.
inline constexpr uint32_t kScanPerStopCheck = 16 * kScanDepth * kChunk;

struct Watched {
  uint32_t rival;
  uint32_t members;  ///< A bit for each that it would suppress.
};

struct StripShared {
  Box boxes[kStrip];
  Criterion criteria[kStrip];
  int64_t labels[kStrip];
  uint32_t keepers[kStrip];          ///< The best kept rival so far, or kNone.
  uint32_t inner_rivals[kStrip];     ///< A bit for each rival within the strip.
  uint32_t waiting[kChunk / kWarp];  ///< By warp: the members that have an undecided rival.
  uint32_t unpruned;                 ///< The members that the grid gave up on.
  Sieve::Shared sieve;
  Watched watched[kWatchDepth][kChunk];
};

template <class Rule>
class Decider {
 public:
  __device__ Decider(const Task& task, StripShared& shared)
      : task_(task),
        rule_(task.rule<Rule>()),
        shared_(shared),
        verdicts_(task.verdicts()),
        first_(task.index * kStrip) {}

  __device__ void decide() {
    if (first_ >= task_.rows()) return;
    const uint32_t members = load_members();
    if (members == 0) {
      if (threadIdx.x == 0) task_.kept_masks()[task_.index] = 0;
      return;
    }
    const Criterion criterion = shared_.criteria[lane()];
    const uint32_t at_risk = ballot(is_at_risk(criterion)) & members;

    find_inner_rivals(at_risk);
    const uint32_t unpruned = task_.frame.use_grid ? look_up_rivals(at_risk) : at_risk;
    if (unpruned != 0 && first_ > 0) scan_for_rivals(unpruned);
    settle(members);
  }

 private:
  /// Returns a bit for each rank of the strip that takes part. None does once the launch is stopped.
  __device__ uint32_t load_members() {
    const uint32_t rank = first_ + lane();
    const uint32_t ranked = task_.state.ranked;
    if (warp() == 0) {
      const Box box = task_.boxes()[lesser(rank, task_.rows() - 1)];
      const Tag tag = task_.tags()[lesser(rank, task_.rows() - 1)];
      shared_.boxes[lane()] = box;
      shared_.criteria[lane()] = criterion_of(box, tag.iou_threshold);
      shared_.labels[lane()] = tag.label;
      shared_.keepers[lane()] = kNone;
      if (lane() == 0) shared_.unpruned = 0;
    }
    if (__syncthreads_or(threadIdx.x == kWarp && task_.is_stopped())) {
      if (warp() == 0 && rank < ranked) store_live(verdicts_[rank], Verdict::kHarmless);
      return 0;
    }
    return ballot(rank < ranked);
  }

  __device__ void find_inner_rivals(uint32_t at_risk) {
    const Box rival = shared_.boxes[lane()];
    const int64_t label = shared_.labels[lane()];
#pragma unroll
    for (uint32_t i = 0; i < kStrip * kWarp / kChunk; ++i) {
      const uint32_t member = warp() + i * (kChunk / kWarp);
      const uint32_t rivals = ballot(lane() < member && (at_risk >> member & 1) != 0 &&
                                     label == shared_.labels[member] && threatens(rival, first_ + lane(), member));
      if (lane() == 0) shared_.inner_rivals[member] = rivals;
    }
  }

  /// Returns the members for which a scan is cheaper.
  __device__ uint32_t look_up_rivals(uint32_t at_risk) {
    const uint32_t member = threadIdx.x / kLookupTeam;
    if ((at_risk >> member & 1) != 0) {
      const Box box = shared_.boxes[member];
      const Criterion criterion = shared_.criteria[member];
      const int64_t label = shared_.labels[member];
      const bool is_pruned = look_up(task_, box, least_share(rule_, criterion), label, [&](uint32_t rival) {
        if (rival >= first_) return;
        const Verdict verdict = load_live(verdicts_[rival]);
        if ((Rule::kMayRotate && verdict == Verdict::kHarmless) ||  // Spares the costly test.
            !rule_.suppresses(task_.boxes()[rival], rival, box, first_ + member, criterion) ||
            verdict == Verdict::kHarmless)
          return;
        if (!has_labels() || task_.tags()[rival].label == label)
          meet(rival, verdict == Verdict::kSuppresses, 1U << member);
      });
      if (!is_pruned) atomicOr(&shared_.unpruned, 1U << member);
    }
    __syncthreads();
    return shared_.unpruned;
  }

  /// Goes through all better boxes, best first, until no member is left that one of them could be the keeper of.
  __device__ void scan_for_rivals(uint32_t members) {
    const Sieve sieve(shared_.boxes[lane()], least_share(rule_, shared_.criteria[lane()]), (members >> lane() & 1) != 0,
                      shared_.sieve);
    __syncthreads();
    const Box* boxes = task_.boxes();
    const Tag* tags = has_labels() ? task_.tags() : nullptr;
    for (uint32_t start = 0; start < first_ && members != 0; start += kScanDepth * kChunk) {
      // A long scan of rotated boxes takes hundreds of milliseconds. What a stopped launch decides does not matter.
      if (Rule::kMayRotate && start % kScanPerStopCheck == 0 && start > 0 &&
          ballot(lane() == 0 && task_.is_stopped()) != 0)
        return;
      Verdict verdicts[kScanDepth];
      Box rivals[kScanDepth];
      int64_t labels[kScanDepth];
#pragma unroll
      for (uint32_t i = 0; i < kScanDepth; ++i) {
        const uint32_t rank = start + i * kChunk + threadIdx.x;
        verdicts[i] = rank < first_ ? load_live(verdicts_[rank]) : Verdict::kHarmless;
        rivals[i] = boxes[lesser(rank, first_)];
        labels[i] = tags != nullptr ? tags[lesser(rank, first_)].label : 0;
      }
      check_watched();
      const uint32_t before = members;
#pragma unroll
      for (uint32_t i = 0; i < kScanDepth; ++i) {
        members &= ballot(atomicMin(&shared_.keepers[lane()], kNone) > start + i * kChunk);
        const uint32_t near = verdicts[i] == Verdict::kHarmless ? 0 : members & sieve.members_near(rivals[i]);
        meet(start + i * kChunk + threadIdx.x, verdicts[i] == Verdict::kSuppresses,
             threatened(rivals[i], start + i * kChunk + threadIdx.x, labels[i], near));
      }
      // Later strips can now pass over these. One store for all: every block reads these bytes, which makes writes
      // slow.
      if (warp() == 0 && ((before & ~members) >> lane() & 1) != 0)
        store_live(verdicts_[first_ + lane()], Verdict::kHarmless);
    }
  }

  __device__ bool threatens(const Box& rival, uint32_t rank, uint32_t member) const {
    return rule_.suppresses(rival, rank, shared_.boxes[member], first_ + member, shared_.criteria[member]);
  }

  /// Those of `members` that this box would suppress.
  __device__ uint32_t threatened(const Box& rival, uint32_t rank, int64_t label, uint32_t members) const {
    for (uint32_t left = members; left != 0;) {
      const uint32_t member = 31 - __clz(static_cast<int>(left));
      left ^= 1U << member;
      if (!(threatens(rival, rank, member) & (shared_.labels[member] == label))) members ^= 1U << member;
    }
    return members;
  }

  __device__ bool has_labels() const { return task_.frame.input.labels.data != nullptr; }

  __device__ void meet(uint32_t rival, bool is_kept, uint32_t members) {
    if (members == 0) return;
    if (is_kept) return suppress(rival, members);
    while (watched_count_ == kWatchDepth) check_watched();  // Rivals are in earlier tasks, so this ends.
    shared_.watched[watched_count_++][threadIdx.x] = {rival, members};
  }

  __device__ void suppress(uint32_t rival, uint32_t members) {
    for (; members != 0; members &= members - 1)
      atomicMin(&shared_.keepers[__ffs(static_cast<int>(members)) - 1], rival);
  }

  /// Acts on this thread's watched rivals that are now decided. Returns the members that the rest keep waiting.
  __device__ uint32_t check_watched() {
    if (watched_count_ == 0) return 0;
    uint32_t verdicts = 0;  // Two bits each. All loads start before the first is needed.
#pragma unroll
    for (uint32_t i = 0; i < kWatchDepth; ++i) {
      const uint32_t rival = shared_.watched[lesser(i, watched_count_ - 1)][threadIdx.x].rival;
      const Verdict verdict = i < watched_count_ ? load_live(verdicts_[rival]) : Verdict::kUndecided;
      verdicts |= static_cast<uint32_t>(verdict) << 2 * i;
    }
    uint32_t waiting = 0;
    uint32_t still = 0;
#pragma unroll 1
    for (uint32_t i = 0; i < watched_count_; ++i, verdicts >>= 2) {
      const Watched watched = shared_.watched[i][threadIdx.x];
      const auto verdict = static_cast<Verdict>(verdicts & 3);
      if (verdict == Verdict::kSuppresses) suppress(watched.rival, watched.members);
      if (verdict != Verdict::kUndecided) continue;
      shared_.watched[still++][threadIdx.x] = watched;
      waiting |= watched.members;
    }
    watched_count_ = still;
    return waiting;
  }

  /// Publishes decisions as the watched rivals allow. Warp 0 holds the masks, a lane a member.
  __device__ void settle(uint32_t members) {
    uint32_t kept = 0;
    uint32_t gone = ~members;
    for (bool more = true; more;) {
      const uint32_t waiting = warp_or(check_watched());
      if (lane() == 0) shared_.waiting[warp()] = waiting;
      more = __syncthreads_or(waiting != 0) != 0;
      if (warp() == 0) resolve(kept, gone);
      // A member that is gone may yet get a better keeper, which matters only if keepers are needed.
      if (more) more = __syncthreads_or(warp() == 0 && ((kept | gone) != kAllLanes || task_.frame.finds_keepers)) != 0;
    }
    if (warp() != 0) return;
    if (lane() == 0) task_.kept_masks()[task_.index] = kept;
    if (task_.frame.finds_keepers && (members >> lane() & 1) != 0) {
      const uint32_t inner = first_ + __ffs(static_cast<int>((shared_.inner_rivals[lane()] | 1U << lane()) & kept)) - 1;
      task_.keepers()[first_ + lane()] = shared_.keepers[lane()] != kNone ? shared_.keepers[lane()] : inner;
    }
  }

  __device__ void resolve(uint32_t& kept, uint32_t& gone) {
    const uint32_t decided_before = kept | gone;
    const uint32_t waiting = warp_or(shared_.waiting[lane() % (kChunk / kWarp)]);
    const uint32_t rivals = shared_.inner_rivals[lane()];
    gone |= ballot(shared_.keepers[lane()] != kNone);
    while (true) {
      const uint32_t clear = ballot((rivals & ~gone) == 0) & ~(waiting | gone | kept);
      if (clear == 0) break;
      kept |= clear;
      gone |= ballot((rivals & kept) != 0);
    }
    if ((((kept | gone) & ~decided_before) >> lane() & 1) == 0) return;
    const bool suppresses = (kept >> lane() & 1) != 0 && is_at_risk(shared_.criteria[lane()]);
    store_live(verdicts_[first_ + lane()], suppresses ? Verdict::kSuppresses : Verdict::kHarmless);
  }

  const Task& task_;
  const Rule rule_;
  StripShared& shared_;
  Verdict* const verdicts_;
  const uint32_t first_;
  uint32_t watched_count_ = 0;
};

}  // namespace winnow::suppression
