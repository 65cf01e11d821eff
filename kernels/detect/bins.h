#pragma once

// A distance that is given as logits of bins is the mean of the bins' numbers, weighted by the softmax of the logits.
// A GPU's thread works out the four of one anchor. The CPU takes several anchors at once, to fill its vectors.

#include <type_traits>

#include "detect/head.h"

namespace winnow::decoding {

// Tuning: it does not change the answer. A GPU's thread has too few registers for all 16 bins of the usual head.
#ifdef __CUDACC__
inline constexpr uint32_t kBinsAtOnce = 4;
#else
inline constexpr uint32_t kBinsAtOnce = 16;
#endif

// NOLINTBEGIN(modernize-avoid-c-arrays): device code.

template <uint32_t kAnchors>
struct Distances {
  float sides[4 * kAnchors];

  WINNOW_SHARED suppression::RawBox<float> of(size_t index) const {
    return {sides[index], sides[kAnchors + index], sides[2 * kAnchors + index], sides[3 * kAnchors + index]};
  }
};

/// Loads the logits of kBinsAtOnce bins from `first` on. Those past the last bin are -inf.
template <uint32_t kAnchors>
WINNOW_SHARED void load_bins(const Plane& plane, const uint32_t* anchors, uint32_t bins, uint32_t first,
                             Distances<kAnchors> (&logits)[kBinsAtOnce]) {
  plane.with_values([&](const auto& values) {
    typename std::remove_reference_t<decltype(values)>::Element stored[kBinsAtOnce][4 * kAnchors];
    int64_t places[kAnchors];
    for (uint32_t i = 0; i < kAnchors; ++i) places[i] = plane.index(anchors[i], 0);
    WINNOW_UNROLL
    for (uint32_t bin = 0; bin < kBinsAtOnce; ++bin) {
      WINNOW_UNROLL
      for (uint32_t side = 0; side < 4; ++side) {
        const auto* channel = values.elements + plane.index(0, side * bins + lesser(first + bin, bins - 1));
        for (uint32_t i = 0; i < kAnchors; ++i) stored[bin][side * kAnchors + i] = channel[places[i]];
      }
    }
    WINNOW_UNROLL
    for (uint32_t bin = 0; bin < kBinsAtOnce; ++bin) {
      WINNOW_EACH_LANE
      for (uint32_t i = 0; i < 4 * kAnchors; ++i)
        logits[bin].sides[i] = first + bin < bins ? values.of(stored[bin][i]) : -INFINITY;
    }
  });
}

template <uint32_t kAnchors>
WINNOW_SHARED Distances<kAnchors> mean_bins(const Plane& plane, const uint32_t* anchors, uint32_t bins) {
  constexpr uint32_t kLanes = 4 * kAnchors;
  Distances<kAnchors> logits[kBinsAtOnce];
  float top[kLanes];
  for (float& each : top) each = -INFINITY;
  for (uint32_t first = 0; first < bins; first += kBinsAtOnce) {
    load_bins(plane, anchors, bins, first, logits);
    WINNOW_UNROLL
    for (const Distances<kAnchors>& bin : logits) {
      WINNOW_EACH_LANE
      for (uint32_t i = 0; i < kLanes; ++i) top[i] = bin.sides[i] > top[i] ? bin.sides[i] : top[i];
    }
  }
  float sum[kLanes]{};
  Distances<kAnchors> mean{};
  for (uint32_t first = 0; first < bins; first += kBinsAtOnce) {
    if (bins > kBinsAtOnce) load_bins(plane, anchors, bins, first, logits);
    WINNOW_UNROLL
    for (uint32_t bin = 0; bin < kBinsAtOnce; ++bin) {
      const auto number = static_cast<float>(first + bin);
      WINNOW_EACH_LANE
      for (uint32_t i = 0; i < kLanes; ++i) {
        const float weight = exp_of_difference(logits[bin].sides[i] - top[i], 0.0F);
        sum[i] += weight;
        mean.sides[i] += weight * number;
      }
    }
  }
  WINNOW_EACH_LANE
  for (uint32_t i = 0; i < kLanes; ++i) mean.sides[i] /= sum[i];
  return mean;
}

// NOLINTEND(modernize-avoid-c-arrays)

}  // namespace winnow::decoding
