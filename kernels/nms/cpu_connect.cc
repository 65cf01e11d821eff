// The groups of merge_connected, a class at a time. A tree of the boxes is joined with itself, passing over pairs of
// nodes that lie apart or are already of one group. So a pile takes no longer than a sparse scene.

#include <numeric>

#include "nms/cpu_steps.h"
#include "nms/cpu_tree.h"

namespace winnow::suppression {
namespace {

/// Disjoint sets of ranks, each led by its best.
class Leaders {
 public:
  explicit Leaders(size_t count) : parents_(count) { std::iota(parents_.begin(), parents_.end(), 0); }

  uint32_t of(uint32_t rank) {
    while (parents_[rank] != rank) rank = parents_[rank] = parents_[parents_[rank]];
    return rank;
  }

  void join(uint32_t a, uint32_t b) {
    a = of(a), b = of(b);
    parents_[std::max(a, b)] = std::min(a, b);
  }

 private:
  std::vector<uint32_t> parents_;
};

/// For the boxes of one class, whose ids are ranks.
class Connector {
 public:
  Connector(std::span<NamedBox> boxes, Metric metric, float threshold, Leaders& leaders, StopMeter& meter)
      : tree_(boxes, true, meter), rule_(metric, nullptr), threshold_(threshold), leaders_(leaders), meter_(meter) {}

  /// Links the boxes of one node to those of another of its level, or of itself.
  void link(size_t a, size_t b) {  // NOLINT(misc-no-recursion): a level each.
    meter_.spend(Node::kCost);
    if (!touches(tree_[a].hull, tree_[b].hull) || are_one_group(a, b)) return;
    if (tree_.is_leaf(a)) return link_pages(a, b);
    link(2 * a, 2 * b);
    link(2 * a + 1, 2 * b + 1);
    link(2 * a, 2 * b + 1);
    if (a != b) link(2 * a + 1, 2 * b);
    for (const size_t node : {a, b}) {
      const bool has_one_child = tree_[2 * node + 1].hull.x1 == INFINITY;
      if (are_one_group(2 * node, has_one_child ? 2 * node : 2 * node + 1)) tree_[node].member = tree_[2 * node].member;
    }
  }

 private:
  static constexpr uint32_t kUnknown = UINT32_MAX;

  struct Node : TreeNode {
    uint32_t member = kUnknown;  ///< If all the node's boxes are known to be in one group, a rank of that group.
  };

  bool are_one_group(size_t a, size_t b) {
    return tree_[a].member != kUnknown && tree_[b].member != kUnknown &&
           leaders_.of(tree_[a].member) == leaders_.of(tree_[b].member);
  }

  /// A bit for each box of the page that overlaps `box` enough. The compiler vectorizes the loop.
  uint32_t overlapping(const TreePage& page, const Box& box) const {
    static constexpr auto kBits = [] {
      std::array<uint32_t, TreePage::kBoxes> bits{};
      for (uint32_t place = 0; place < bits.size(); ++place) bits[place] = 1U << place;
      return bits;
    }();
    uint32_t hits = 0;
#pragma GCC unroll 1
    for (uint32_t place = 0; place < TreePage::kBoxes; ++place)
      hits |= kBits[place] & (rule_.between_upright(page.box(place), box) > threshold_ ? UINT32_MAX : 0);
    return hits;
  }

  void link_pages(size_t a, size_t b) {
    const TreePage& mine = tree_.page(a);
    const TreePage& theirs = tree_.page(b);
    meter_.spend(kOverlapCost * TreePage::kBoxes);
    bool has_linked = false;
    for (uint32_t place = 0; place < TreePage::kBoxes; ++place) {
      if (!touches(mine.box(place), tree_[b].hull)) continue;
      uint32_t hits = overlapping(theirs, mine.box(place)) & (a == b ? (1U << place) - 1 : UINT32_MAX);
      has_linked |= hits != 0;
      for (; hits != 0; hits &= hits - 1) leaders_.join(mine.ids[place], theirs.ids[lowest_bit(hits)]);
    }
    if (has_linked) note_if_one_group(a), note_if_one_group(b);
  }

  void note_if_one_group(size_t leaf) {
    const TreePage& page = tree_.page(leaf);
    const uint32_t leader = leaders_.of(page.ids[0]);
    for (uint32_t place = 1; place < TreePage::kBoxes && page.holds(place); ++place) {
      if (leaders_.of(page.ids[place]) != leader) return;
    }
    tree_[leaf].member = leader;
  }

  BoxTree<TreePage, Node> tree_;
  const AnyOverlap rule_;
  const float threshold_;
  Leaders& leaders_;
  StopMeter& meter_;
};

}  // namespace

uint32_t connect(const Suppression& work, const StopCheck& stop) {
  const Candidates& candidates = work.candidates;
  const auto row_at = [&](uint32_t rank) { return static_cast<uint32_t>(work.order[rank]); };
  const auto label_of = [&](const NamedBox& each) { return candidates.label(row_at(each.id)); };
  StopMeter meter(stop);
  std::vector<NamedBox> boxes;
  boxes.reserve(work.order.size());
  for (uint32_t rank = 0; rank < work.order.size(); ++rank) {
    const Box box = candidates.box(row_at(rank));
    if (is_at_risk(criterion_of(box, candidates.threshold(row_at(rank))))) boxes.push_back({box, rank});
  }
  if (candidates.labels != nullptr) {
    std::ranges::sort(boxes, [&](const NamedBox& a, const NamedBox& b) {
      meter.spend(TreeNode::kCost);
      return label_of(a) < label_of(b);
    });
  }

  Leaders leaders(work.order.size());
  for (auto first = boxes.begin(), end = first; first != boxes.end(); first = end) {
    end = std::find_if(first, boxes.end(), [&](const NamedBox& each) { return label_of(each) != label_of(*first); });
    Connector({first, end}, candidates.metric, candidates.threshold(row_at(first->id)), leaders, meter).link(1, 1);
  }
  uint32_t count = 0;
  for (uint32_t rank = 0; rank < work.order.size(); ++rank) {
    const uint32_t leader = leaders.of(rank);
    work.keeper[row_at(rank)] = row_at(leader);
    if (leader == rank) work.kept_rows[count++] = row_at(rank);
  }
  return count;
}

}  // namespace winnow::suppression
