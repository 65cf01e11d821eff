#pragma once

// kDecide for a method that `links`: finds the groups of boxes that are joined by overlaps above the threshold.
//
// `keepers` is a forest in which each rank points to a better one of its group, or to itself. A block owns a strip of
// "members", and joins the tree of each with those of the better boxes that overlap it. No block waits for another, and
// in whatever order they come, a group's root ends as its best box.

#include "nms/cuda_grid.cuh"
#include "nms/cuda_sieve.cuh"

namespace winnow::suppression {

/// Follows parents to the root, and halves the path as it goes.
__device__ inline uint32_t root_of(uint32_t* parents, uint32_t rank) {
  for (uint32_t parent = load_live(parents[rank]); parent != rank;) {
    const uint32_t next = load_live(parents[parent]);
    if (next != parent) atomicMin(&parents[rank], next);
    rank = parent;
    parent = next;
  }
  return rank;
}

/// Joins the trees of `a` and `b`, and returns their common root.
__device__ inline uint32_t join_trees(uint32_t* parents, uint32_t a, uint32_t b) {
  while (true) {
    a = root_of(parents, a);
    b = root_of(parents, b);
    const uint32_t worse = greater(a, b);
    if (a == b || atomicCAS(&parents[worse], worse, lesser(a, b)) == worse) return lesser(a, b);
  }
}

struct LinkShared {
  Box boxes[kStrip];
  Criterion criteria[kStrip];
  int64_t labels[kStrip];
  uint32_t roots[kStrip];  ///< Each member's root, as this block last saw it.
  uint32_t unpruned;       ///< The members that the grid gave up on.
  Sieve::Shared sieve;
};

template <class Rule>
class Linker {
 public:
  __device__ Linker(const Task& task, LinkShared& shared)
      : task_(task), rule_(task.rule<Rule>()), shared_(shared), first_(task.index * kStrip) {}

  __device__ void link() {
    const uint32_t ranked = task_.state.ranked;
    if (first_ >= ranked) return;
    if (warp() == 0) {
      const uint32_t rank = lesser(first_ + lane(), ranked - 1);
      const Tag tag = task_.tags()[rank];
      shared_.boxes[lane()] = task_.boxes()[rank];
      shared_.criteria[lane()] = criterion_of(task_.boxes()[rank], tag.iou_threshold);
      shared_.labels[lane()] = tag.label;
      shared_.roots[lane()] = rank;
      if (lane() == 0) shared_.unpruned = 0;
    }
    if (__syncthreads_or(threadIdx.x == kWarp && task_.is_stopped()) != 0) return;
    const uint32_t members = ballot(first_ + lane() < ranked && is_at_risk(shared_.criteria[lane()]));
    const uint32_t unpruned = task_.frame.use_grid ? look_up_near(members) : members;
    if (unpruned != 0) scan(unpruned, lesser(first_ + kStrip, ranked));
  }

 private:
  static constexpr uint32_t kScanPerStopCheck = 64 * kChunk;

  struct Other {
    Box box;
    int64_t label;
    uint32_t rank, parent;
  };

  /// Returns the members for which a scan is cheaper.
  __device__ uint32_t look_up_near(uint32_t members) {
    const uint32_t member = threadIdx.x / kLookupTeam;
    if ((members >> member & 1) != 0 &&
        !look_up(task_, shared_.boxes[member], least_share(rule_, shared_.criteria[member]), shared_.labels[member],
                 [&](uint32_t rank) {
                   if (rank < first_ + member && touches(task_.boxes()[rank], shared_.boxes[member]))
                     meet(other_at(rank), 1U << member);
                 }))
      atomicOr(&shared_.unpruned, 1U << member);
    __syncthreads();
    return shared_.unpruned;
  }

  __device__ void scan(uint32_t members, uint32_t end) {
    const Sieve sieve(shared_.boxes[lane()], least_share(rule_, shared_.criteria[lane()]), (members >> lane() & 1) != 0,
                      shared_.sieve);
    __syncthreads();
    const auto load = [&](uint32_t rank) { return other_at(lesser(rank, end - 1)); };
    Other next = load(threadIdx.x);
    for (uint32_t start = 0; start < end; start += kChunk) {
      if (start % kScanPerStopCheck == 0 && start > 0 && ballot(lane() == 0 && task_.is_stopped()) != 0) return;
      const uint32_t rank = start + threadIdx.x;
      const Other other = next;
      next = load(rank + kChunk);
      // In a pile, nearly all boxes soon share the first member's root, and such pairs need no test.
      const uint32_t own_root = atomicMin(&shared_.roots[lane()], kNone);
      const uint32_t first_root = from_lane(own_root, 0);
      const uint32_t under_first = ballot(own_root == first_root);
      const uint32_t worse = rank < first_ ? kAllLanes : rank < end ? kAllLanes << 1 << (rank - first_) : 0;
      meet(other,
           members & worse & sieve.members_near(other.box) & (other.parent == first_root ? ~under_first : kAllLanes));
    }
  }

  __device__ Other other_at(uint32_t rank) const {
    return {task_.boxes()[rank], task_.tags()[rank].label, rank, load_live(task_.keepers()[rank])};
  }

  /// Joins a box with those of `members` that it overlaps enough. A pair that is known to be joined is not tested.
  __device__ void meet(const Other& other, uint32_t members) {
    for (uint32_t root = other.parent; members != 0; members &= members - 1) {
      const uint32_t member = lowest_bit(members);
      const uint32_t theirs = atomicMin(&shared_.roots[member], kNone);
      if (theirs == root || shared_.labels[member] != other.label ||
          !rule_.suppresses(other.box, other.rank, shared_.boxes[member], first_ + member, shared_.criteria[member]))
        continue;
      root = join_trees(task_.keepers(), root, theirs);
      atomicMin(&shared_.roots[member], root);
      if (root != other.parent) atomicMin(&task_.keepers()[other.rank], root);
    }
  }

  const Task& task_;
  const Rule rule_;
  LinkShared& shared_;
  const uint32_t first_;
};

}  // namespace winnow::suppression
