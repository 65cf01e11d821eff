// Candidates are taken 16 at a time, best first. While few boxes are kept, each of those meets the 16 as a vector,
// with no branch to mispredict. Later each candidate meets, a vector at a time, the kept boxes that the grid has near.

#include <algorithm>
#include <array>
#include <bit>
#include <optional>

#include "common/stop.h"
#include "nms/cpu_grid.h"
#include "nms/cpu_steps.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nms/cpu_suppress.cc"
#include <hwy/foreach_target.h>  // Compiles this file once for each instruction set. Must precede highway.h.
#include <hwy/highway.h>

#include "nms/cpu_lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace winnow::suppression::HWY_NAMESPACE {

constexpr uint32_t kGroup = 16;
constexpr uint32_t kNobody = UINT32_MAX;
using GroupTag = hn::CappedTag<float, kGroup>;

// Tuning.
constexpr uint32_t kGridFromKept = 32 * hn::MaxLanes(GroupTag());
constexpr uint32_t kKeptPerCell = 8;    // Kept boxes that a group meets in the time of one cell of the grid.
constexpr uint32_t kListedCells = 8;    // A candidate with no more cells than this has them prefetched.
constexpr size_t kCachedBoxes = 1024;   // Up to this many are still in the nearest caches from being read.
constexpr int kHitsForVectorBound = 4;  // Fewer rotated boxes than this are quicker to bound one by one.

// Nanoseconds, for the StopMeter.
constexpr size_t kCandidateCost = 100;
constexpr size_t kVectorCost = 3;

/// A kept box that can suppress. Its place among such boxes is its "number".
struct alignas(32) Kept {
  Box box;
  float area;
  uint32_t row;
  int64_t label;
};

/// The lanes of `b` that any of these boxes suppresses. A fused difference has the sign of the exact one, so keeping
/// the largest decides as `exceeds` does, with no mask in the loop.
template <class D, class V = hn::Vec<D>>
HWY_INLINE auto any_exceeds(D d, const Kept* first, const Kept* end, const Boxes<V>& b, V threshold, V half_gap) {
  V most = hn::Zero(d);
#pragma GCC unroll 2
  for (const Kept* other = first; other != end; ++other) {
    const auto [shared, joint] = overlaps(d, broadcast(d, other->box, other->area), b);
    most = hn::Max(most, hn::NegMulAdd(half_gap, joint, hn::NegMulAdd(threshold, joint, shared)));
  }
  return hn::Gt(most, hn::Zero(d));
}

/// Up to 16 candidates that are at risk, as columns. Unused lanes hold what an earlier group left.
struct alignas(64) Lanes {
  template <class T>
  using Column = std::array<T, kGroup>;

  Column<float> x1, y1, x2, y2, threshold, half_gap;
  Column<uint32_t> label_low, label_high;
  Column<uint32_t> suppressor;  ///< The number of a kept box, or kNobody.
  Column<uint32_t> rank;
  uint32_t size;
  bool divide;
  bool any_will_do;  ///< Which box suppresses does not matter, so `suppressor` may say 0 for any.

  HWY_INLINE Box box(uint32_t lane) const { return {x1[lane], y1[lane], x2[lane], y2[lane]}; }
  HWY_INLINE int64_t label(uint32_t lane) const {
    return static_cast<int64_t>(uint64_t{label_high[lane]} << 32 | label_low[lane]);
  }

  /// Gives each lane without a suppressor the best of `kept[first, end)` that suppresses it. Returns those still
  /// without.
  template <bool kLabels>
  HWY_INLINE uint32_t meet(const Kept* kept, uint32_t first, uint32_t end) {
    const GroupTag d;
    const hn::RebindToUnsigned<GroupTag> du;
    uint32_t free = 0;
    for (size_t at = 0; at < kGroup; at += hn::Lanes(d)) {
      const auto mine = load_boxes(d, *this, at);
      const auto thresholds = hn::Load(d, &threshold[at]);
      const auto half_gaps = hn::Load(d, &half_gap[at]);
      const auto nobody = hn::Set(du, kNobody);
      auto best = nobody;
      const auto meet_all = [&](bool divides) HWY_ATTR {
        auto number = hn::Set(du, end);
        for (const Kept* other = kept + end; other-- != kept + first;) {
          number = hn::Add(number, nobody);  // Counts down.
          auto hit = hn::RebindMask(
              du, exceeds(d, broadcast(d, other->box, other->area), mine, thresholds, half_gaps, divides));
          if constexpr (kLabels) {
            hit = hn::And(hit, hn::Eq(hn::Load(du, &label_low[at]), hn::Set(du, static_cast<uint32_t>(other->label))));
            hit = hn::And(
                hit, hn::Eq(hn::Load(du, &label_high[at]), hn::Set(du, static_cast<uint32_t>(other->label >> 32))));
          }
          best = hn::IfThenElse(hit, number, best);
        }
      };
      if (HWY_NATIVE_FMA && !kLabels && !divide && any_will_do) {
        best = hn::IfThenZeroElse(
            hn::RebindMask(du, any_exceeds(d, kept + first, kept + end, mine, thresholds, half_gaps)), best);
      } else {
        divide ? meet_all(true) : meet_all(false);
      }
      best = hn::Min(best, hn::Load(du, &suppressor[at]));
      hn::Store(best, du, &suppressor[at]);
      free |= bits_of(du, hn::Eq(best, nobody)) << at;
    }
    return free;
  }
};

/// The sides and angles of a group of rotated boxes, as columns.
struct alignas(64) Turns {
  Lanes::Column<float> width, height;
  Lanes::Column<double> sin, cos;

  HWY_INLINE void set(uint32_t lane, const Rotated& box) {
    width[lane] = box.width;
    height[lane] = box.height;
    sin[lane] = box.turn.sin;
    cos[lane] = box.turn.cos;
  }

  /// The lanes that `is_surely_at_most` spares the overlap with `other`.
  HWY_INLINE uint32_t ruled_out(const Rotated& other, bool over_smaller, const Lanes::Column<float>& thresholds) const {
    uint64_t bits = 0;
#pragma GCC unroll 1
    for (uint64_t lane = 0; lane < kGroup; ++lane) {
      const Rotated own{0, 0, width[lane], height[lane], 0, {sin[lane], cos[lane]}};
      bits |= uint64_t{is_surely_at_most(other, own, over_smaller, thresholds[lane])} << lane;
    }
    return static_cast<uint32_t>(bits);
  }
};

template <class Rule, bool kLabels>
class Suppressor {
  /// Under any other rule, vectors only find the boxes that touch, and the rule is asked about each.
  static constexpr bool kDecidesInLanes = std::is_same_v<Rule, UprightIou>;

 public:
  Suppressor(const Suppression& work, Arena& scratch, const StopCheck& stop)
      : rule_(work.candidates.rule<Rule>()),
        meter_(stop),
        work_(work),
        scratch_(scratch),
        kept_(scratch.take<Kept>(work.order.size())),
        is_kept_(scratch.take<bool>(work.order.size())) {}

  uint32_t run() {
    const uint32_t grid_from = work_.strategy == NmsStrategy::kAuto   ? kGridFromKept
                               : work_.strategy == NmsStrategy::kGrid ? 0
                                                                      : kNobody;
    while (next_rank_ < work_.order.size() && kept_count_ + harmless_count_ < work_.enough) {
      if (!grid_ && kept_count_ >= grid_from) open_grid();
      gather();
      const bool pruned = grid_ && look_up();
      meter_.spend(kGroup * kCandidateCost + (pruned ? 0 : kept_count_ * kVectorCost));
      settle(meet(pruned ? kept_count_ : 0, (1U << group_.size) - 1));
    }
    list_kept_rows();
    return kept_count_ + harmless_count_;
  }

 private:
  HWY_INLINE void list_kept_rows() const {
    uint32_t* next = work_.kept_rows;
    if (harmless_count_ == 0) {
      std::transform(kept_, kept_ + kept_count_, next, [](const Kept& kept) { return kept.row; });
      return;
    }
    const bool* is_kept = is_kept_;
    for (const uint64_t key : work_.order.first(next_rank_)) {
      *next = static_cast<uint32_t>(key);
      next += *is_kept++ ? 1 : 0;
    }
  }

  HWY_INLINE uint32_t row_at(size_t rank) const { return static_cast<uint32_t>(work_.order[rank]); }
  HWY_INLINE const Rotated* shapes() const { return Rule::kMayRotate ? work_.candidates.shapes : nullptr; }

  /// Lets some of the group's lanes meet the kept boxes from `first` on. Returns those that are still free.
  HWY_INLINE uint32_t meet(uint32_t first, uint32_t lanes) {
    if constexpr (kDecidesInLanes) return group_.meet<kLabels>(kept_, first, kept_count_) & lanes;
    for (uint32_t number = first; number < kept_count_ && lanes != 0; ++number) {
      uint32_t hits = touching<kGroup>(group_, kept_[number].box) & lanes;
      if (shapes() != nullptr && std::popcount(hits) >= kHitsForVectorBound) {
        meter_.spend(std::popcount(hits) * kOverlapCost);
        hits &=
            ~turns_.ruled_out(shapes()[kept_[number].row], is_over_smaller(work_.candidates.metric), group_.threshold);
      }
      for (; hits != 0; hits &= hits - 1) {
        const auto lane = static_cast<uint32_t>(std::countr_zero(hits));
        if (!confirms(number, lane)) continue;
        group_.suppressor[lane] = number;
        lanes ^= 1U << lane;
      }
    }
    for (uint32_t lane = 0; lane < group_.size; ++lane)
      lanes &= group_.suppressor[lane] == kNobody ? ~0U : ~(1U << lane);
    return lanes;
  }

  /// Whether a kept box that the vectors found does suppress a lane.
  HWY_INLINE bool confirms(uint32_t number, uint32_t lane) {
    const Kept& kept = kept_[number];
    if (kLabels && kept.label != group_.label(lane)) return false;
    if constexpr (kDecidesInLanes) {
      return true;
    } else {
      meter_.spend(kOverlapCost);
      const uint32_t row = row_at(group_.rank[lane]);
      const Box box = group_.box(lane);
      return !rule_.rules_out(kept.row, row, group_.threshold[lane]) &&
             rule_.suppresses(kept.box, kept.row, box, row, criterion_of(box, group_.threshold[lane]));
    }
  }

  /// Fills the group with the next candidates that are at risk. The others on the way are kept.
  HWY_INLINE void gather() {
    const Candidates candidates = work_.candidates;
    const size_t count = work_.order.size();
    uint32_t size = 0;
    uint32_t rank = next_rank_;
    for (; size < kGroup && rank < count; ++rank) {
      if (count > kCachedBoxes)
        __builtin_prefetch(candidates.corners + size_t{4} * row_at(std::min(size_t{rank} + 2 * kGroup, count - 1)));
      const uint32_t row = row_at(rank);
      const Box box = candidates.box(row);
      const Criterion criterion{area(box), candidates.threshold(row), 0};
      gathered_[size] = box;
      group_.threshold[size] = criterion.threshold;
      group_.rank[size] = rank;
      if (shapes() != nullptr) turns_.set(size, shapes()[row]);
      if constexpr (kLabels) {
        group_.label_low[size] = static_cast<uint32_t>(candidates.label(row));
        group_.label_high[size] = static_cast<uint32_t>(candidates.label(row) >> 32);
      }
      const bool at_risk = is_at_risk(criterion);
      is_kept_[rank] = !at_risk;
      size += at_risk ? 1 : 0;
    }
    for (uint32_t each = next_rank_; each < rank && work_.keeper != nullptr; ++each)
      work_.keeper[row_at(each)] = row_at(each);
    harmless_count_ += rank - next_rank_ - size;
    next_rank_ = rank;
    group_.size = size;

    uint32_t divide = 0;
#pragma GCC unroll 1
    for (uint32_t lane = 0; lane < kGroup; ++lane) {
      const Box& box = gathered_[lane];
      group_.x1[lane] = box.x1;
      group_.y1[lane] = box.y1;
      group_.x2[lane] = box.x2;
      group_.y2[lane] = box.y2;
      const Criterion criterion = criterion_of(box, group_.threshold[lane]);
      group_.half_gap[lane] = criterion.half_gap;
      group_.suppressor[lane] = kNobody;
      divide |= ((lane < size) & !is_well_scaled(criterion)) ? 1 : 0;
    }
    group_.divide = divide != 0;
    group_.any_will_do = work_.keeper == nullptr;
  }

  /// Keeps the best of the `free` lanes and lets it meet the rest, until none is left.
  HWY_INLINE void settle(uint32_t free) {
    while (free != 0) {
      const auto lane = static_cast<uint32_t>(std::countr_zero(free));
      const Box box = group_.box(lane);
      kept_[kept_count_] = {box, area(box), row_at(group_.rank[lane]), group_.label(lane)};
      is_kept_[group_.rank[lane]] = true;
      if (grid_) grid_->add(box, group_.label(lane), kept_count_);
      ++kept_count_;
      free &= free - 1;
      if (free != 0) free = meet(kept_count_ - 1, free);
    }
    for (uint32_t lane = 0; lane < group_.size && work_.keeper != nullptr; ++lane) {
      const uint32_t rank = group_.rank[lane];
      if (!is_kept_[rank]) work_.keeper[row_at(rank)] = kept_[group_.suppressor[lane]].row;
    }
  }

  /// The grid is safe only for valid boxes. Under UprightIou they may be the caller's own, which it can change.
  HWY_INLINE void require_unchanged(uint32_t count, const auto& box_at) const {
    if (!kDecidesInLanes) return;
    uint32_t changed = 0;
#pragma GCC unroll 1
    for (uint32_t i = 0; i < count; ++i) changed |= is_valid(box_at(i), 0) ? 0 : 1;
    if (changed != 0) throw invalid_argument("the boxes were changed during the call");
  }

  void open_grid() {
    require_unchanged(kept_count_, [this](uint32_t number) { return kept_[number].box; });
    const Candidates& candidates = work_.candidates;
    const auto box_at = [&](size_t rank) { return candidates.box(row_at(rank)); };
    const float share = rule_.is_plain() ? candidates.iou_threshold : 0;
    grid_.emplace(scratch_, work_.order.size(),
                  Filing(work_.order.size(), box_at, share, candidates.iou_thresholds == nullptr));
    for (uint32_t number = 0; number < kept_count_; ++number)
      grid_->add(kept_[number].box, kept_[number].label, number);
  }

  /// Finds the group's suppressors among the boxes kept before it. False if meeting them all would be quicker.
  HWY_INLINE bool look_up() {
    require_unchanged(kGroup, [this](uint32_t lane) HWY_ATTR { return group_.box(lane); });
    const KeptGrid& grid = *grid_;
    // First every lane's buckets, so that all are on their way from memory before the first is searched.
    std::array<std::array<uint32_t, kListedCells>, kGroup> buckets;
    std::array<uint32_t, kGroup> counts{};
    uint32_t cells_left = kGroup * kListedCells + kept_count_ / kKeptPerCell;
    for (uint32_t lane = 0; lane < group_.size; ++lane) {
      const Box box = group_.box(lane);
      const Neighbourhood near = grid.near(box, least_share(rule_, criterion_of(box, group_.threshold[lane])));
      const bool listed = near.for_each(group_.label(lane), cells_left, [&](uint32_t hash) HWY_ATTR {
        --cells_left;
        if (counts[lane] == kListedCells) {
          search(lane, grid.bucket(hash));
        } else {
          grid.prefetch(buckets[lane][counts[lane]++] = grid.bucket(hash));
        }
        return true;
      });
      if (!listed) return false;
    }
    if (shapes() != nullptr) {
      // The grid bounds rotated pairs one by one, and a pair once for each cell that it shares. In a pile, vectors win.
      size_t filed = 0;
      for (uint32_t lane = 0; lane < group_.size; ++lane) {
        for (uint32_t i = 0; i < counts[lane]; ++i) filed += grid.size(buckets[lane][i]);
      }
      if (filed > size_t{kHitsForVectorBound} * kept_count_) return false;
    }
    for (uint32_t lane = 0; lane < group_.size; ++lane) {
      for (uint32_t i = 0; i < counts[lane] && (group_.suppressor[lane] == kNobody || work_.keeper != nullptr); ++i) {
        search(lane, buckets[lane][i]);
      }
      if (group_.suppressor[lane] == kNobody) grid.prefetch_homes(group_.box(lane), group_.label(lane));
    }
    return true;
  }

  /// Lowers a lane's suppressor to the best one in a bucket.
  HWY_INLINE void search(uint32_t lane, uint32_t bucket) {
    const hn::CappedTag<float, KeptGrid::kPageBoxes> d;
    const KeptGrid& grid = *grid_;
    const Box box = group_.box(lane);
    const auto mine = broadcast(d, box, area(box));
    const auto threshold = hn::Set(d, group_.threshold[lane]);
    const auto half_gap = hn::Set(d, group_.half_gap[lane]);
    meter_.note(kVectorCost * grid.size(bucket));
    for (uint32_t seen = 0, page = bucket; seen < grid.size(bucket); seen += KeptGrid::kPageBoxes) {
      if (seen != 0) page = grid.next_page(page);
      uint32_t hits = kDecidesInLanes ? 0 : touching<KeptGrid::kPageBoxes>(grid.page(page), box);
      for (size_t at = 0; kDecidesInLanes && at < KeptGrid::kPageBoxes; at += hn::Lanes(d)) {
        hits |= bits_of(d, exceeds(d, load_boxes(d, grid.page(page), at), mine, threshold, half_gap, group_.divide))
                << at;
      }
      for (; hits != 0; hits &= hits - 1) {
        // Which box it was costs a miss of the cache, and matters only to classes and keepers.
        const uint32_t number = kLabels || work_.keeper != nullptr ? grid.number(page, std::countr_zero(hits)) : 0;
        if (!kDecidesInLanes && number >= group_.suppressor[lane]) return;  // The rest of the bucket is no better.
        if (kLabels && !confirms(number, lane)) continue;
        group_.suppressor[lane] = std::min(group_.suppressor[lane], number);
        return;
      }
    }
  }

  Lanes group_{};
  Turns turns_{};
  std::array<Box, kGroup> gathered_{};  ///< One store a box, where the columns of `group_` would take four.
  const Rule rule_;
  StopMeter meter_;
  const Suppression& work_;
  Arena& scratch_;
  Kept* const kept_;
  bool* const is_kept_;  ///< By rank.
  std::optional<KeptGrid> grid_;
  uint32_t next_rank_ = 0;
  uint32_t kept_count_ = 0;
  uint32_t harmless_count_ = 0;  ///< Kept too, but not in `kept_`.
};

uint32_t suppress_in_order(const Suppression& work, Arena& scratch, const StopCheck& stop) {
  if (!work.candidates.rule<AnyOverlap>().is_plain()) return Suppressor<AnyOverlap, true>(work, scratch, stop).run();
  return work.candidates.labels != nullptr ? Suppressor<UprightIou, true>(work, scratch, stop).run()
                                           : Suppressor<UprightIou, false>(work, scratch, stop).run();
}

}  // namespace winnow::suppression::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace winnow::suppression {

HWY_EXPORT(suppress_in_order);

size_t suppress_scratch_bytes(size_t candidates) {
  return Arena::room_for<HWY_NAMESPACE::Kept>(candidates) + Arena::room_for<bool>(candidates) +
         KeptGrid::scratch_bytes(candidates);
}

uint32_t suppress(const Suppression& work, Arena& scratch, const StopCheck& stop) {
  return HWY_DYNAMIC_DISPATCH(suppress_in_order)(work, scratch, stop);
}

}  // namespace winnow::suppression
#endif
