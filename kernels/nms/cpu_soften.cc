// Soft NMS. Boxes lie in pages, which are the leaves of a tree that halves the scene at each node. A node knows the
// hull of its boxes and the best of them, so a round finds the next box, and those that touch it, without looking at
// the rest.

#include <algorithm>
#include <bit>
#include <span>
#include <vector>

#include "common/stop.h"
#include "nms/cpu_steps.h"
#include "nms/soft.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nms/cpu_soften.cc"
#include <hwy/foreach_target.h>  // Compiles this file once for each instruction set. Must precede highway.h.
#include <hwy/highway.h>

#include "nms/cpu_lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace winnow::suppression::HWY_NAMESPACE {

constexpr uint32_t kPageBoxes = 32;
constexpr size_t kSortFromRounds = 640;  // Fewer do not repay the sorting of boxes by place.
constexpr size_t kNodeCost = 8;          // Nanoseconds, for the StopMeter.

struct alignas(64) SoftPage {
  std::array<float, kPageBoxes> x1, y1, x2, y2;
  std::array<uint64_t, kPageBoxes> priorities;  ///< 0 for a place without a box.
  std::array<uint32_t, kPageBoxes> rows;
};

constexpr Box kNoHull{INFINITY, INFINITY, -INFINITY, -INFINITY};

struct SoftNode {
  Box hull = kNoHull;
  uint64_t best = 0;
};

class Softener {
 public:
  Softener(const Input& input, const Suppression& work, float* scores, const StopCheck& stop)
      : meter_(stop),
        input_(input),
        work_(work),
        scores_(scores),
        rule_(work.candidates.rule<AnyOverlap>()),
        pages_(divide_up<size_t>(work.order.size(), kPageBoxes)),
        first_leaf_(std::bit_ceil(pages_.size())),
        nodes_(2 * first_leaf_) {
    std::vector<Placed> boxes(work.order.size());
    std::ranges::transform(work.order, boxes.begin(), [&](uint64_t key) {
      return Placed{work.candidates.box(static_cast<uint32_t>(key)), static_cast<uint32_t>(key)};
    });
    build(1, boxes, first_leaf_ * kPageBoxes);
  }

  uint32_t run() {
    uint32_t count = 0;
    for (; count < work_.enough && nodes_[1].best != 0; ++count) {
      const uint32_t row = work_.kept_rows[count] = take_best();
      decay_below(1, work_.candidates.box(row), row);
    }
    return count;
  }

 private:
  struct Placed {
    Box box;
    uint32_t row;
  };

  /// The node has `room` for boxes. Pages are filled from the left.
  void build(size_t node, std::span<Placed> boxes, size_t room) {  // NOLINT(misc-no-recursion): a level each.
    if (boxes.empty()) return;
    meter_.spend(kNodeCost * boxes.size());
    if (node >= first_leaf_) return fill_page(node, boxes);
    const size_t left = std::min(boxes.size(), room / 2);
    if (std::min<size_t>(work_.enough, work_.order.size()) >= kSortFromRounds) part(boxes, left);
    build(2 * node, boxes.first(left), room / 2);
    build(2 * node + 1, boxes.subspan(left), room / 2);
    nodes_[node].hull = joined(nodes_[2 * node].hull, nodes_[2 * node + 1].hull);
    refresh(node);
  }

  /// Along the axis on which more of a sample of the boxes would fit side by side.
  static void part(std::span<Placed> boxes, size_t left) {
    Box hull = kNoHull;
    float widths = 0;
    float heights = 0;
    for (size_t i = 0; i < boxes.size(); i += boxes.size() / kPageBoxes + 1) {
      const Box& box = boxes[i].box;
      hull = joined(hull, box);
      widths += box.x2 - box.x1;
      heights += box.y2 - box.y1;
    }
    const auto edge = (hull.x2 - hull.x1) * heights > (hull.y2 - hull.y1) * widths ? &Box::x1 : &Box::y1;
    std::ranges::nth_element(boxes, boxes.begin() + static_cast<ptrdiff_t>(left), {},
                             [edge](const Placed& each) { return each.box.*edge; });
  }

  static HWY_INLINE Box joined(const Box& a, const Box& b) {
    return {lesser(a.x1, b.x1), lesser(a.y1, b.y1), greater(a.x2, b.x2), greater(a.y2, b.y2)};
  }

  void fill_page(size_t leaf, std::span<const Placed> boxes) {
    SoftPage& page = pages_[leaf - first_leaf_];
    page.x1.fill(INFINITY);
    for (size_t place = 0; place < boxes.size(); ++place) {
      const auto& [box, row] = boxes[place];
      page.x1[place] = box.x1;
      page.y1[place] = box.y1;
      page.x2[place] = box.x2;
      page.y2[place] = box.y2;
      page.rows[place] = row;
      nodes_[leaf].hull = joined(nodes_[leaf].hull, box);
      set_priority(page, place, priority_of(scores_[row], row));
    }
    refresh(leaf);
  }

  static HWY_INLINE void set_priority(SoftPage& page, size_t place, uint64_t priority) {
    page.priorities[place] = priority;
    if (priority == 0) page.x1[place] = INFINITY;  // It touches nothing.
  }

  HWY_INLINE void refresh(size_t node) {
    nodes_[node].best = node >= first_leaf_ ? std::ranges::max(pages_[node - first_leaf_].priorities)
                                            : std::max(nodes_[2 * node].best, nodes_[2 * node + 1].best);
  }

  HWY_INLINE uint32_t take_best() {
    const uint64_t best = nodes_[1].best;
    size_t node = 1;
    while (node < first_leaf_) node = 2 * node + (nodes_[2 * node].best == best ? 0 : 1);
    SoftPage& page = pages_[node - first_leaf_];
    const size_t place = std::ranges::find(page.priorities, best) - page.priorities.begin();
    set_priority(page, place, 0);
    for (; node > 0; node /= 2) refresh(node);
    return page.rows[place];
  }

  void decay_below(size_t node, const Box& box, uint32_t taken) {  // NOLINT(misc-no-recursion): a level each.
    meter_.spend(kNodeCost);
    if (node >= first_leaf_) return decay_page(node, box, taken);
    for (size_t child = 2 * node; child < 2 * node + 2; ++child) {
      if (nodes_[child].best != 0 && touches(nodes_[child].hull, box)) decay_below(child, box, taken);
    }
    refresh(node);
  }

  HWY_INLINE void decay_page(size_t leaf, const Box& box, uint32_t taken) {
    const Candidates& candidates = work_.candidates;
    SoftPage& page = pages_[leaf - first_leaf_];
    const int64_t label = candidates.label(taken);
    const uint32_t touched = touching<kPageBoxes>(page, box);
    bool lost_best = false;
    for (uint32_t hits = touched; hits != 0; hits &= hits - 1) {
      const size_t place = std::countr_zero(hits);
      const uint32_t row = page.rows[place];
      if (candidates.label(row) != label) continue;
      const float overlap = rule_.between(box, taken, candidates.box(row), row);
      const float score = decayed(input_, scores_[row], overlap, candidates.threshold(row));
      if (score == scores_[row]) continue;
      lost_best |= page.priorities[place] == nodes_[leaf].best;
      scores_[row] = unless_dropped(input_, score, label);
      set_priority(page, place, priority_of(scores_[row], row));
    }
    if (lost_best) refresh(leaf);
    meter_.spend(kOverlapCost * std::popcount(touched));
  }

  StopMeter meter_;
  const Input& input_;
  const Suppression& work_;
  float* const scores_;
  const AnyOverlap rule_;
  std::vector<SoftPage> pages_;
  const size_t first_leaf_;
  std::vector<SoftNode> nodes_;  ///< The root is 1, and the children of i are 2i and 2i + 1.
};

uint32_t soften_in_order(const Input& input, const Suppression& work, float* scores, const StopCheck& stop) {
  return Softener(input, work, scores, stop).run();
}

}  // namespace winnow::suppression::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace winnow::suppression {

HWY_EXPORT(soften_in_order);

uint32_t soften(const Input& input, const Suppression& work, float* scores, const StopCheck& stop) {
  return HWY_DYNAMIC_DISPATCH(soften_in_order)(input, work, scores, stop);
}

}  // namespace winnow::suppression
#endif
