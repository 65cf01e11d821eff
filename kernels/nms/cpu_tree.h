#pragma once

// Boxes in pages, which are the leaves of a tree that halves the scene at each node. A node knows the hull of its
// boxes.

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <vector>

#include "common/stop.h"
#include "nms/overlap.h"

namespace winnow::suppression {

struct NamedBox {
  Box box;
  uint32_t id;
};

/// A place without a box has an x1 of infinity, and so touches nothing.
struct alignas(64) TreePage {
  static constexpr uint32_t kBoxes = 32;

  std::array<float, kBoxes> x1, y1, x2, y2;
  std::array<uint32_t, kBoxes> ids;

  WINNOW_SHARED bool holds(size_t place) const { return x1[place] != INFINITY; }
  WINNOW_SHARED Box box(size_t place) const { return {x1[place], y1[place], x2[place], y2[place]}; }
};

struct TreeNode {
  static constexpr size_t kCost = 8;  ///< Nanoseconds of a visit, for a StopMeter.

  Box hull{INFINITY, INFINITY, -INFINITY, -INFINITY};
};

/// `Page` and `Node` add their user's fields to the two above. The root is node 1, and the children of i are 2i and
/// 2i + 1. Pages are filled from the left.
template <class Page, class Node>
class BoxTree {
 public:
  /// Unless it `sorts` the boxes by place, it is quicker to build and prunes little.
  BoxTree(std::span<NamedBox> boxes, bool sorts, StopMeter& meter)
      : pages_(divide_up<size_t>(boxes.size(), Page::kBoxes)),
        first_leaf_(std::bit_ceil(pages_.size())),
        nodes_(2 * first_leaf_) {
    build(1, boxes, first_leaf_ * Page::kBoxes, sorts, meter);
  }

  WINNOW_SHARED bool is_leaf(size_t node) const { return node >= first_leaf_; }
  /// The nodes from here on have no boxes.
  WINNOW_SHARED size_t end() const { return first_leaf_ + pages_.size(); }
  WINNOW_SHARED Node& operator[](size_t node) { return nodes_[node]; }
  WINNOW_SHARED Page& page(size_t leaf) { return pages_[leaf - first_leaf_]; }

 private:
  // NOLINTNEXTLINE(misc-no-recursion): a level each.
  void build(size_t node, std::span<NamedBox> boxes, size_t room, bool sorts, StopMeter& meter) {
    if (boxes.empty()) return;
    meter.spend(Node::kCost * boxes.size());
    if (is_leaf(node)) return fill_page(node, boxes);
    const size_t left = std::min(boxes.size(), room / 2);
    if (sorts) part(boxes, left);
    build(2 * node, boxes.first(left), room / 2, sorts, meter);
    build(2 * node + 1, boxes.subspan(left), room / 2, sorts, meter);
    nodes_[node].hull = joined(nodes_[2 * node].hull, nodes_[2 * node + 1].hull);
  }

  /// Along the axis on which more of a sample of the boxes would fit side by side.
  static void part(std::span<NamedBox> boxes, size_t left) {
    Box hull = TreeNode().hull;
    float widths = 0;
    float heights = 0;
    for (size_t i = 0; i < boxes.size(); i += boxes.size() / Page::kBoxes + 1) {
      const Box& box = boxes[i].box;
      hull = joined(hull, box);
      widths += box.x2 - box.x1;
      heights += box.y2 - box.y1;
    }
    const auto edge = (hull.x2 - hull.x1) * heights > (hull.y2 - hull.y1) * widths ? &Box::x1 : &Box::y1;
    std::ranges::nth_element(boxes, boxes.begin() + static_cast<ptrdiff_t>(left), {},
                             [edge](const NamedBox& each) { return each.box.*edge; });
  }

  static Box joined(const Box& a, const Box& b) {
    return {lesser(a.x1, b.x1), lesser(a.y1, b.y1), greater(a.x2, b.x2), greater(a.y2, b.y2)};
  }

  void fill_page(size_t leaf, std::span<const NamedBox> boxes) {
    Page& own = page(leaf);
    own.x1.fill(INFINITY);
    for (size_t place = 0; place < boxes.size(); ++place) {
      const auto& [box, id] = boxes[place];
      own.x1[place] = box.x1;
      own.y1[place] = box.y1;
      own.x2[place] = box.x2;
      own.y2[place] = box.y2;
      own.ids[place] = id;
      nodes_[leaf].hull = joined(nodes_[leaf].hull, box);
    }
  }

  std::vector<Page> pages_;
  const size_t first_leaf_;
  std::vector<Node> nodes_;
};

}  // namespace winnow::suppression
