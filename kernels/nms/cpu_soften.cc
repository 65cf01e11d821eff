// Soft NMS. Each round takes the best box and finds those that touch it a vector at a time. Boxes lie in pages, and a
// tournament of the pages' best gives the next one without looking at the rest.

#include <algorithm>
#include <bit>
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

constexpr uint32_t kPageBoxes = 16;
constexpr size_t kPageCost = 8;  // Nanoseconds, for the StopMeter.

struct alignas(64) SoftPage {
  std::array<float, kPageBoxes> x1, y1, x2, y2;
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
        priorities_(pages_.size() * kPageBoxes),
        tournament_(2 * pages_.size() + 2) {
    for (size_t rank = 0; rank < priorities_.size(); ++rank) remove(rank);
    for (size_t rank = 0; rank < work.order.size(); ++rank) {
      const auto row = static_cast<uint32_t>(work.order[rank]);
      const Box box = work.candidates.box(row);
      SoftPage& page = pages_[rank / kPageBoxes];
      page.x1[rank % kPageBoxes] = box.x1;
      page.y1[rank % kPageBoxes] = box.y1;
      page.x2[rank % kPageBoxes] = box.x2;
      page.y2[rank % kPageBoxes] = box.y2;
      priorities_[rank] = priority_of(scores[row], row);
    }
    for (size_t page = 0; page < pages_.size(); ++page) replay(page);
  }

  uint32_t run() {
    uint32_t count = 0;
    for (; count < work_.enough && tournament_[1] != 0; ++count) {
      const size_t rank = best_rank();
      remove(rank);
      replay(rank / kPageBoxes);
      decay_around(work_.kept_rows[count] = static_cast<uint32_t>(work_.order[rank]));
    }
    return count;
  }

 private:
  HWY_INLINE void remove(size_t rank) {
    priorities_[rank] = 0;
    pages_[rank / kPageBoxes].x1[rank % kPageBoxes] = INFINITY;  // It touches nothing.
  }

  HWY_INLINE void replay(size_t page) {
    const uint64_t* priorities = &priorities_[page * kPageBoxes];
    size_t node = pages_.size() + page;
    tournament_[node] = *std::max_element(priorities, priorities + kPageBoxes);
    for (; node > 1; node /= 2) tournament_[node / 2] = std::max(tournament_[node], tournament_[node ^ 1]);
  }

  HWY_INLINE size_t best_rank() const {
    size_t node = 1;
    while (node < pages_.size()) node = 2 * node + (tournament_[2 * node] == tournament_[1] ? 0 : 1);
    size_t rank = (node - pages_.size()) * kPageBoxes;
    while (priorities_[rank] != tournament_[1]) ++rank;
    return rank;
  }

  HWY_INLINE void decay_around(uint32_t taken) {
    const Candidates& candidates = work_.candidates;
    const Box box = candidates.box(taken);
    const int64_t label = candidates.label(taken);
    size_t overlaps = 0;
    for (size_t page = 0; page < pages_.size(); ++page) {
      bool lost_best = false;
      for (uint32_t hits = touching<kPageBoxes>(pages_[page], box); hits != 0; hits &= hits - 1) {
        const size_t rank = page * kPageBoxes + std::countr_zero(hits);
        const auto row = static_cast<uint32_t>(work_.order[rank]);
        if (candidates.label(row) != label) continue;
        ++overlaps;
        const float overlap = rule_.between(box, taken, candidates.box(row), row);
        const float score = decayed(input_, scores_[row], overlap, candidates.threshold(row));
        if (score == scores_[row]) continue;
        lost_best |= priorities_[rank] == tournament_[pages_.size() + page];
        scores_[row] = unless_dropped(input_, score, label);
        priorities_[rank] = priority_of(scores_[row], row);
        if (priorities_[rank] == 0) remove(rank);
      }
      if (lost_best) replay(page);
    }
    meter_.spend(kPageCost * pages_.size() + kOverlapCost * overlaps);
  }

  StopMeter meter_;
  const Input& input_;
  const Suppression& work_;
  float* const scores_;
  const AnyOverlap rule_;
  std::vector<SoftPage> pages_;  ///< By rank, as are the priorities.
  std::vector<uint64_t> priorities_;
  std::vector<uint64_t> tournament_;  ///< Node i is the greater of 2i and 2i + 1, and the last are the pages' best.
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
