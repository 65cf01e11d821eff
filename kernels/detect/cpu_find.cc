// Nearly all of a head is background. Loops that vectorize rule it out at the speed of memory, and only the anchors
// that are left go through head.h.

#include <algorithm>
#include <array>

#include "common/stop.h"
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

/// For `count` anchors from `first` on, sets the bits of the `LabelGroups` with a score that is not at or below
/// `floor`.
template <class T>
void flag_anchors(const Head& head, const T* elements, uint32_t first, uint32_t count, float floor, Flags& flags) {
  const Plane& plane = head.scores;
  const T* scores = elements + first * plane.anchor_stride + head.first_class * plane.channel_stride;
  std::array<float, kRun> objectness;
  for (uint32_t i = 0; i < count; ++i) objectness[i] = head.layout == Layout::kYolov5 ? plane.at(first + i, 4) : 1;
  const auto may_pass = [floor](float factor, T score)
                            HWY_ATTR { return factor * static_cast<float>(widen(score)) <= floor ? 0U : 1U; };
  flags.fill(0);
  const uint32_t classes = head.classes;
  const uint32_t shift = group_shift(classes);
  if (plane.channel_stride == 1) {
    for (size_t i = 0; i < count; ++i, scores += plane.anchor_stride) {
      uint32_t any = 0;
      for (uint32_t label = 0; label < classes; ++label)
        any |= may_pass(objectness[i], scores[label]) << (label >> shift);
      flags[i] = any;
    }
    return;
  }
  for (uint32_t label = 0; label < classes; ++label, scores += plane.channel_stride) {
    const uint32_t group = 1U << (label >> shift);
    for (size_t i = 0; i < count; ++i) flags[i] |= may_pass(objectness[i], scores[i]) != 0 ? group : 0;
  }
}

void find_in_order(const Head& head, const std::function<void(uint32_t, uint32_t, float)>& found,
                   const StopCheck& stop) {
  const float floor = head.lowest_stored_score;
  Flags flags;
  StopMeter meter(stop);
  for (uint32_t first = 0; first < head.anchors; first += kRun) {
    const uint32_t count = std::min(kRun, head.anchors - first);
    if (std::isnan(floor)) {
      flags.fill(UINT32_MAX);
    } else {
      with_floats(head.scores.data, head.scores.dtype,
                  [&](const auto* elements) { flag_anchors(head, elements, first, count, floor, flags); });
    }
    meter.spend(size_t{count} * head.classes);
    for (uint32_t anchor = first; anchor < first + count; ++anchor) {
      if (flags[anchor - first] == 0) continue;
      meter.spend(size_t{kDecodedClassCost} * head.classes);
      const LabelGroups groups{flags[anchor - first], group_shift(head.classes)};
      for_each_candidate(head, anchor, groups, [&](uint32_t label, float score) { found(anchor, label, score); });
    }
  }
}

}  // namespace winnow::decoding::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace winnow::decoding {

HWY_EXPORT(find_in_order);

void find_candidates(const Head& head, const std::function<void(uint32_t, uint32_t, float)>& found,
                     const StopCheck& stop) {
  HWY_DYNAMIC_DISPATCH(find_in_order)(head, found, stop);
}

}  // namespace winnow::decoding
#endif
