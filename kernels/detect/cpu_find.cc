// Nearly all of a head is background. Loops that vectorize rule it out at the speed of memory, and only the anchors
// that are left go through head.h.

#include <algorithm>
#include <array>

#include "common/stop.h"
#include "detect/box_coding.h"
#include "detect/cpu_steps.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "detect/cpu_find.cc"
#include <hwy/foreach_target.h>  // Compiles this file once for each instruction set. Must precede highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace winnow::decoding::HWY_NAMESPACE {

constexpr uint32_t kRun = 2048;
constexpr uint32_t kDecodedClassCost = 20;  // Nanoseconds, for the StopMeter.
using Flags = std::array<uint32_t, kRun>;

/// Whether an anchor's one candidate is the class with the greatest stored score.
bool takes_greatest_score(const Head& head) {
  return !head.multi_label && head.activation == Activation::kNone && head.columns.background == kNoClass &&
         (head.scoring == Scoring::kClasses || head.scoring == Scoring::kTimesObjectness);
}

/// Leaves each anchor only the group of its first greatest score, and those with a NaN. `scores` has a row for each
/// class, which starts at the first of the anchors.
template <class Values>
void narrow_to_best(const Head& head, const Values& values, const typename Values::Element* scores,
                    const std::array<float, kRun>& factors, uint32_t count, Flags& flags) {
  std::array<float, kRun> best;
  Flags best_group;
  Flags nan_groups{};
  best.fill(-INFINITY);
  best_group.fill(0);
  const uint32_t shift = group_shift(head.columns.classes);
  for (uint32_t label = 0; label < head.columns.classes; ++label, scores += head.level.scores.channel_stride) {
    const uint32_t group = 1U << (label >> shift);
    for (size_t i = 0; i < count; ++i) {
      const float score = factors[i] * values.of(scores[i]);
      // With masks, since GCC turns two choices on one condition into a branch, and then does not vectorize.
      const uint32_t is_better = -uint32_t{score > best[i]};
      best_group[i] = (group & is_better) | (best_group[i] & ~is_better);
      best[i] = greater(best[i], score);
      nan_groups[i] |= group & -uint32_t{std::isnan(score)};
    }
  }
  for (size_t i = 0; i < count; ++i) flags[i] &= best_group[i] | nan_groups[i];
}

/// For `count` anchors from `first` on, sets the bits of the `LabelGroups` that have a score which `stored_floor` does
/// not rule out.
template <class Values>
void flag_anchors(const Head& head, const Values& values, uint32_t first, uint32_t count, Flags& flags) {
  const Plane& plane = head.level.scores;
  const auto* scores = values.elements + plane.index(first, head.columns.first_class);
  const uint32_t classes = head.columns.classes;
  const uint32_t shift = group_shift(classes);
  const float floor = head.stored_floor;
  std::array<float, kRun> factors;
  for (uint32_t i = 0; i < count; ++i) factors[i] = head.factor(first + i);
  const auto may_pass = [values, floor](float factor, auto score)
                            HWY_ATTR { return factor * values.of(score) <= floor ? 0U : 1U; };
  if (plane.channel_stride == 1) {
    for (size_t i = 0; i < count; ++i, scores += plane.anchor_stride) {
      uint32_t any = 0;
      for (uint32_t label = 0; label < classes; ++label) any |= may_pass(factors[i], scores[label]) << (label >> shift);
      flags[i] = any;
    }
    return;
  }
  flags.fill(0);
  for (uint32_t label = 0; label < classes; ++label) {
    const uint32_t group = 1U << (label >> shift);
    const auto* row = scores + label * plane.channel_stride;
    for (size_t i = 0; i < count; ++i) flags[i] |= may_pass(factors[i], row[i]) != 0 ? group : 0;
  }
  if (!takes_greatest_score(head)) return;
  // At a very low threshold, a second pass by vectors is far quicker than going through each anchor's scores.
  uint32_t crowded = 0;
  for (size_t i = 0; i < count; ++i) crowded += (flags[i] & (flags[i] - 1)) != 0 ? 1 : 0;
  if (crowded > count / 2) narrow_to_best(head, values, scores, factors, count, flags);
}

/// The same for a softmax, which looks at all groups or at none.
template <class Values>
void flag_against_background(const Head& head, const Values& values, uint32_t first, uint32_t count, Flags& flags) {
  const Plane& plane = head.level.scores;
  const float floor = head.stored_floor;
  for (uint32_t anchor = first; anchor < first + count; ++anchor) {
    const float background = head.background_logit(anchor);
    const auto* logits = values.elements + plane.index(anchor, 0);
    uint32_t passing = 0;
    for (size_t label = 0; label < head.columns.classes; ++label)
      passing += values.of(logits[label * plane.channel_stride]) - background <= floor ? 0 : 1;
    const uint32_t itself = floor < 0 ? 1 : 0;  // The background, less itself, may have passed.
    flags[anchor - first] = passing - itself;
  }
}

/// The same for bytes that nothing multiplies. They are in the order of their values, and so are compared as they are.
void flag_bytes(const Head& head, const Values<uint8_t>& values, uint32_t first, uint32_t count, Flags& flags) {
  const Plane& plane = head.level.scores;
  const uint8_t* scores = values.elements + plane.index(first, head.columns.first_class);
  const uint32_t classes = head.columns.classes;
  const uint32_t shift = group_shift(classes);
  const uint8_t flip = values.flip;
  if (values.of(UINT8_MAX ^ flip) <= head.stored_floor) return flags.fill(0);
  uint8_t least = 0;  // That passes, once flipped.
  for (uint8_t step = 128; step > 0; step /= 2)
    least += values.of((least + step - 1) ^ flip) <= head.stored_floor ? step : 0;
  const auto passes = [flip, least](uint8_t score) HWY_ATTR { return static_cast<uint8_t>(score ^ flip) >= least; };

  if (plane.channel_stride == 1) {
    for (size_t i = 0; i < count; ++i, scores += plane.anchor_stride) {
      uint8_t any = 0;
      for (size_t label = 0; label < classes; ++label) any |= passes(scores[label]) ? 1 : 0;
      uint32_t groups = 0;
      for (uint32_t label = 0; label < (any != 0 ? classes : 0); ++label)
        groups |= (passes(scores[label]) ? 1U : 0U) << (label >> shift);
      flags[i] = groups;
    }
    return;
  }
  // Each byte of the flags has an array of its own, so that a vector holds as many anchors as it can. Labels go four at
  // a time, and one that passes flags the groups of all four.
  std::array<std::array<uint8_t, kRun>, 4> bytes{};
  for (uint32_t label = 0; label < classes; label += 4) {
    std::array<const uint8_t*, 4> rows{};
    uint8_t groups = 0;
    for (uint32_t k = 0; k < 4; ++k) {
      const uint32_t own = std::min(label + k, classes - 1);
      rows[k] = scores + own * plane.channel_stride;
      groups |= 1U << (own >> shift) % 8;
    }
    uint8_t* __restrict byte = bytes[(label >> shift) / 8].data();
    for (size_t i = 0; i < count; ++i) {
      const auto at = [&](size_t k) HWY_ATTR { return static_cast<uint8_t>(rows[k][i] ^ flip); };
      byte[i] |= greater(greater(at(0), at(1)), greater(at(2), at(3))) >= least ? groups : 0;
    }
  }
  for (size_t i = 0; i < count; ++i)
    flags[i] = bytes[0][i] | bytes[1][i] << 8 | bytes[2][i] << 16 | uint32_t{bytes[3][i]} << 24;
}

void flag_run(const Head& head, uint32_t first, uint32_t count, Flags& flags) {
  if (std::isnan(head.stored_floor)) return flags.fill(UINT32_MAX);
  head.level.scores.with_values([&]<class T>(const Values<T>& values) HWY_ATTR {
    if (head.activation == Activation::kSoftmax) return flag_against_background(head, values, first, count, flags);
    if constexpr (std::is_same_v<T, uint8_t>) {
      if (head.scoring == Scoring::kClasses) return flag_bytes(head, values, first, count, flags);
    }
    flag_anchors(head, values, first, count, flags);
  });
}

/// The first from `at` on, or `count` if there is none.
uint32_t next_flagged(const Flags& flags, uint32_t at, uint32_t count) {
  namespace hn = hwy::HWY_NAMESPACE;
  const hn::ScalableTag<uint32_t> lanes;
  for (; at + hn::Lanes(lanes) <= count; at += hn::Lanes(lanes)) {
    const intptr_t found = hn::FindFirstTrue(lanes, hn::Ne(hn::LoadU(lanes, &flags[at]), hn::Zero(lanes)));
    if (found >= 0) return at + found;
  }
  while (at < count && flags[at] == 0) ++at;
  return at;
}

void find_in_order(const Images& images, size_t image, const std::function<void(const Found&)>& visit,
                   const StopCheck& stop) {
  Head head = images.first;
  const uint32_t classes = head.columns.classes;
  Flags flags;
  StopMeter meter(stop);
  for (uint32_t level = 0; level < images.level_count; ++level) {
    images.point(head, image, level);
    for (uint32_t first = 0; first < head.level.anchors; first += kRun) {
      const uint32_t count = std::min(kRun, head.level.anchors - first);
      flag_run(head, first, count, flags);
      meter.spend(size_t{count} * classes);
      for (uint32_t at = next_flagged(flags, 0, count); at < count; at = next_flagged(flags, at + 1, count)) {
        const uint32_t anchor = first + at;
        meter.spend(size_t{kDecodedClassCost} * classes);
        for_each_candidate(head, anchor, {flags[at], group_shift(classes)}, [&](uint32_t label, float score) {
          visit({head.level.first_anchor + anchor, label, score});
        });
      }
    }
  }
}

void decode_in_order(const Images& images, size_t image, std::span<const Found> found, const Candidates& out,
                     const StopCheck& stop) {
  Head head = images.first;
  constexpr uint32_t kAtOnce = 8;
  const uint32_t bins = head.columns.bins;
  StopMeter meter(stop);
  size_t row = 0;
  for (uint32_t level = 0; level < images.level_count; ++level) {
    images.point(head, image, level);
    const auto anchor_of = [&](size_t each) {
      return each < found.size() ? found[each].anchor - head.level.first_anchor : UINT32_MAX;
    };
    while (anchor_of(row) < head.level.anchors) {
      std::array<uint32_t, kAtOnce> anchors{};
      uint32_t count = 0;
      for (size_t next = row; count < kAtOnce && anchor_of(next) < head.level.anchors; ++next) {
        if (count == 0 || anchors[count - 1] != anchor_of(next)) anchors[count++] = anchor_of(next);
      }
      Distances<kAtOnce> means;
      if (bins > 1) means = mean_bins<kAtOnce>(head.level.boxes, anchors.data(), bins);
      for (uint32_t i = 0; i < count; ++i) {
        const DecodedBox box = box_from(
            head, anchors[i], bins > 1 ? means.of(i) : four_at(head.level.boxes, anchors[i], head.columns.first_box));
        for (; anchor_of(row) == anchors[i]; ++row) {
          meter.spend(size_t{kDecodedClassCost} * bins);
          out.set(row, box, found[row].anchor, found[row].label, found[row].score);
        }
      }
    }
  }
}

}  // namespace winnow::decoding::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace winnow::decoding {

HWY_EXPORT(find_in_order);
HWY_EXPORT(decode_in_order);

void find_candidates(const Images& images, size_t image, const std::function<void(const Found&)>& visit,
                     const StopCheck& stop) {
  HWY_DYNAMIC_DISPATCH(find_in_order)(images, image, visit, stop);
}

void decode_candidates(const Images& images, size_t image, std::span<const Found> found, const Candidates& out,
                       const StopCheck& stop) {
  HWY_DYNAMIC_DISPATCH(decode_in_order)(images, image, found, out, stop);
}

}  // namespace winnow::decoding
#endif
