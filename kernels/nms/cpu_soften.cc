// Soft NMS. Each node of a tree of the boxes knows the best of its own, so a round finds the next box, and those that
// touch it, without looking at the rest.

#include "nms/cpu_steps.h"
#include "nms/cpu_tree.h"
#include "nms/soft.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nms/cpu_soften.cc"
#include <hwy/foreach_target.h>  // Compiles this file once for each instruction set. Must precede highway.h.
#include <hwy/highway.h>

#include "nms/cpu_lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace winnow::suppression::HWY_NAMESPACE {

constexpr size_t kSortFromRounds = 640;  // With fewer rounds, sorting the boxes by place costs more than it saves.

/// The `ids` of these pages are row numbers.
struct SoftPage : TreePage {
  std::array<uint64_t, kBoxes> priorities;  ///< 0 for a place without a box.
};

struct SoftNode : TreeNode {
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
        tree_(build_tree()) {
    for (size_t node = tree_.end() - 1; node > 0; --node) {
      for (size_t place = 0; tree_.is_leaf(node) && place < SoftPage::kBoxes; ++place) {
        SoftPage& page = tree_.page(node);
        if (page.holds(place)) set_priority(page, place, priority_of(scores_[page.ids[place]], page.ids[place]));
      }
      refresh(node);
    }
  }

  uint32_t run() {
    uint32_t count = 0;
    for (; count < work_.enough && tree_[1].best != 0; ++count) {
      const uint32_t row = work_.kept_rows[count] = take_best();
      decay_below(1, work_.candidates.box(row), row);
    }
    return count;
  }

 private:
  BoxTree<SoftPage, SoftNode> build_tree() {
    std::vector<NamedBox> boxes(work_.order.size());
    std::ranges::transform(work_.order, boxes.begin(), [&](uint64_t key) {
      return NamedBox{work_.candidates.box(static_cast<uint32_t>(key)), static_cast<uint32_t>(key)};
    });
    return {boxes, std::min<size_t>(work_.enough, boxes.size()) >= kSortFromRounds, meter_};
  }

  static HWY_INLINE void set_priority(SoftPage& page, size_t place, uint64_t priority) {
    page.priorities[place] = priority;
    if (priority == 0) page.x1[place] = INFINITY;  // It touches nothing.
  }

  HWY_INLINE void refresh(size_t node) {
    tree_[node].best = tree_.is_leaf(node) ? std::ranges::max(tree_.page(node).priorities)
                                           : std::max(tree_[2 * node].best, tree_[2 * node + 1].best);
  }

  HWY_INLINE uint32_t take_best() {
    const uint64_t best = tree_[1].best;
    size_t node = 1;
    while (!tree_.is_leaf(node)) node = 2 * node + (tree_[2 * node].best == best ? 0 : 1);
    SoftPage& page = tree_.page(node);
    const size_t place = std::ranges::find(page.priorities, best) - page.priorities.begin();
    set_priority(page, place, 0);
    for (; node > 0; node /= 2) refresh(node);
    return page.ids[place];
  }

  void decay_below(size_t node, const Box& box, uint32_t taken) {  // NOLINT(misc-no-recursion): a level each.
    meter_.spend(SoftNode::kCost);
    if (tree_.is_leaf(node)) return decay_page(node, box, taken);
    for (size_t child = 2 * node; child < 2 * node + 2; ++child) {
      if (tree_[child].best != 0 && touches(tree_[child].hull, box)) decay_below(child, box, taken);
    }
    refresh(node);
  }

  HWY_INLINE void decay_page(size_t leaf, const Box& box, uint32_t taken) {
    const Candidates& candidates = work_.candidates;
    SoftPage& page = tree_.page(leaf);
    const int64_t label = candidates.label(taken);
    const uint32_t touched = touching<SoftPage::kBoxes>(page, box);
    bool lost_best = false;
    for (uint32_t hits = touched; hits != 0; hits &= hits - 1) {
      const size_t place = std::countr_zero(hits);
      const uint32_t row = page.ids[place];
      if (candidates.label(row) != label) continue;
      const float overlap = rule_.between(box, taken, candidates.box(row), row);
      const float score = scores_[row] * decay(input_, overlap, candidates.threshold(row));
      if (score == scores_[row]) continue;
      lost_best |= page.priorities[place] == tree_[leaf].best;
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
  BoxTree<SoftPage, SoftNode> tree_;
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
