#pragma once

// The clusters of a fusion, and the search for the one that a box overlaps most.

#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "common/stop.h"
#include "nms/cpu_filing.h"
#include "nms/rules.h"

namespace winnow::fusion {

using suppression::Box;

struct Cluster {
  Box box;  ///< The mean of its members, weighted by their scores.
  int64_t label;
  std::array<double, 4> sums{};  ///< Of each corner times its score.
  double score_sum = 0;
};

/// Clusters are filed in the cells of nms/grid.h. One that moves is filed in its new cells too, and stays in the old.
class Clusters {
 public:
  Clusters(size_t most, const suppression::Filing& filing, double iou_threshold, StopMeter& meter)
      : filing_(filing), iou_threshold_(iou_threshold), meter_(meter), buckets_(most + 1) {
    clusters_.reserve(most);
  }

  const std::vector<Cluster>& all() const { return clusters_; }

  /// Gives the number of the cluster that the box has joined or begun.
  uint32_t add(const Box& box, int64_t label, double score) {
    const auto number = best_match(box, label).value_or(static_cast<uint32_t>(clusters_.size()));
    const bool is_new = number == clusters_.size();
    Cluster& cluster = is_new ? clusters_.emplace_back(Cluster{box, label}) : clusters_[number];
    auto& [x1, y1, x2, y2] = cluster.sums;
    x1 += score * box.x1, y1 += score * box.y1, x2 += score * box.x2, y2 += score * box.y2;
    cluster.score_sum += score;
    const auto mean = [&cluster](double sum) { return static_cast<float>(sum / cluster.score_sum); };
    const Box before = cluster.box;
    if (!is_new) cluster.box = {mean(x1), mean(y1), mean(x2), mean(y2)};
    if (is_new || filing_.homes(cluster.box) != filing_.homes(before)) file(number, is_new);
    return number;
  }

 private:
  static_assert(4 * kMaxNmsRows < UINT32_MAX, "A row makes up to four entries.");
  struct Entry {
    uint32_t cluster, next;
  };

  /// Nothing overlaps a flat box, and the grid has no neighbourhood for one.
  static bool is_flat(const Box& box) { return box.x1 == box.x2 || box.y1 == box.y2; }

  /// Of boxes that touch, and of which `b` is not flat.
  static double iou(const Box& a, const Box& b) {
    const auto area = [](const Box& box) { return (double{box.x2} - box.x1) * (double{box.y2} - box.y1); };
    const double shared =
        area({std::max(a.x1, b.x1), std::max(a.y1, b.y1), std::min(a.x2, b.x2), std::min(a.y2, b.y2)});
    return shared / (area(a) + area(b) - shared);
  }

  uint32_t& bucket(uint32_t hash) { return buckets_[suppression::bucket_of(hash, buckets_.size())]; }

  /// The cluster that the box overlaps most, above the threshold. The oldest wins a tie.
  std::optional<uint32_t> best_match(const Box& box, int64_t label) {
    if (is_flat(box)) return std::nullopt;
    std::optional<uint32_t> best;
    double most = iou_threshold_;
    const auto compare = [&](uint32_t number) {
      meter_.spend(kCompareCost);
      if (!(touches(clusters_[number].box, box) & (clusters_[number].label == label))) return;
      const double overlap = iou(clusters_[number].box, box);
      if (overlap > most || (best && overlap == most && number < *best)) best = number, most = overlap;
    };
    const float share = least_iou_share(criterion_of(box, static_cast<float>(iou_threshold_)));
    const bool is_pruned = filing_.near(box, share, levels_).for_each(label, clusters_.size(), [&](uint32_t hash) {
      meter_.spend(kCompareCost);
      for (uint32_t at = bucket(hash); at != 0; at = entries_[at].next) compare(entries_[at].cluster);
      return true;
    });
    for (uint32_t number = 0; !is_pruned && number < clusters_.size(); ++number) compare(number);
    return best;
  }

  void file(uint32_t number, bool is_new) {
    const Cluster& cluster = clusters_[number];
    if (is_flat(cluster.box)) return;
    const suppression::Cells homes = filing_.homes(cluster.box);
    levels_ |= suppression::Levels{1} << homes.level();
    homes.for_each(cluster.label, [&](uint32_t hash) {
      uint32_t at = is_new ? 0 : bucket(hash);
      while (at != 0 && entries_[at].cluster != number) at = entries_[at].next;
      if (at == 0) entries_.push_back({number, std::exchange(bucket(hash), static_cast<uint32_t>(entries_.size()))});
      return true;
    });
  }

  static constexpr size_t kCompareCost = 5;  // Nanoseconds.

  const suppression::Filing filing_;
  const double iou_threshold_;
  StopMeter& meter_;
  std::vector<Cluster> clusters_;
  std::vector<uint32_t> buckets_;        ///< The first entry of each bucket's list.
  std::vector<Entry> entries_{Entry{}};  ///< Entry 0 is a sentinel that ends every list.
  suppression::Levels levels_ = 0;
};

}  // namespace winnow::fusion
