#pragma once

// From one anchor of a head to its candidates for NMS, on either device.

#include <bit>
#include <cmath>
#include <cstdint>

#include "common/exp_log.h"
#include "nms/rows.h"
#include "winnow/detect.h"

namespace winnow::decoding {

using suppression::RawBox;

/// One image's part of a tensor.
struct Plane {
  const void* data;
  int64_t anchor_stride, channel_stride;
  DType dtype;

  WINNOW_SHARED float at(uint32_t anchor, uint32_t channel) const {
    return element_as<float>(data, dtype, anchor * anchor_stride + channel * channel_stride);
  }
};

#ifdef __CUDA_ARCH__
#define WINNOW_UNROLL _Pragma("unroll")
#else
#define WINNOW_UNROLL
#endif

inline constexpr uint32_t kNoClass = UINT32_MAX;

/// One image as a kernel reads it.
struct Head {
  Plane boxes, scores;  ///< The same tensor, but for `Layout::kBoxesScores`.
  suppression::ThresholdTable thresholds;
  float lowest_floor;  ///< Of those thresholds. No score at or below it makes a candidate.
  /// A stored score at or below this, times its objectness, makes no candidate. NaN if there is no such number.
  float lowest_stored_score;
  uint32_t anchors, classes, extras;
  uint32_t first_class, first_extra, angle;  ///< Channels.
  uint32_t background;                       ///< Or kNoClass.
  float scale_x, scale_y;
  Layout layout;
  Activation activation;
  BoxFormat format;
  bool multi_label;
};

WINNOW_SHARED float sigmoid(float logit) {
  const float small = exp_of_difference(-fabsf(logit), 0.0F);
  return (logit < 0 ? small : 1) / (1 + small);
}

/// So that 32 `LabelGroups` hold all labels.
WINNOW_SHARED uint32_t group_shift(uint32_t classes) {
#ifdef __CUDA_ARCH__
  return 32 - __clz(static_cast<int>((classes - 1) / 32));
#else
  return std::bit_width((classes - 1) / 32);
#endif
}

/// The labels at which an anchor may have a score that passes. They go by groups of 2^`shift`, with a bit for each.
struct LabelGroups {
  uint32_t bits = 1;
  uint32_t shift = 31;

  /// Calls `visit(from, end)` for each run of groups, in order.
  template <class Visit>
  WINNOW_SHARED void for_each(uint32_t classes, Visit visit) const {
    for (uint64_t left = bits; left != 0;) {
      const uint64_t carried = left + (left & (0 - left));  // The carry clears the lowest run, and marks its end.
      visit(static_cast<uint32_t>(lowest_bit(left)) << shift,
            lesser(static_cast<uint32_t>(lowest_bit(carried)) << shift, classes));
      left &= carried;
    }
  }
};

/// `score_of(label)` is the finished score. Scores are loaded kAtOnce at a time, with no branch between.
template <uint32_t kAtOnce, class ScoreOf, class Visit>
WINNOW_SHARED void choose(const Head& head, const LabelGroups& groups, ScoreOf score_of, Visit& visit) {
  const auto offer = [&](uint32_t label, float score) {
    if (passes(score, head.thresholds.of(label))) visit(label, score);
  };
  // A NaN is the best, as in NumPy, so that NMS gets to report it.
  uint32_t best_label = 0;
  float best = -INFINITY;
  groups.for_each(head.classes, [&](uint32_t from, uint32_t end) {
    for (uint32_t first = from; first < end; first += kAtOnce) {
      float scores[kAtOnce];  // NOLINT(modernize-avoid-c-arrays): device code.
      WINNOW_UNROLL
      for (uint32_t i = 0; i < kAtOnce; ++i) scores[i] = score_of(lesser(first + i, end - 1));
      uint32_t may_pass = 0;
      WINNOW_UNROLL
      for (uint32_t i = 0; i < kAtOnce; ++i) may_pass |= scores[i] <= head.lowest_floor ? 0 : 1U << i;
      for (; may_pass != 0; may_pass &= may_pass - 1) {
        const uint32_t label = first + static_cast<uint32_t>(lowest_bit(may_pass));
        if (label >= end) break;
        if (label == head.background) continue;
        const float score = kAtOnce == 1 ? scores[0] : score_of(label);
        if (head.multi_label) {
          offer(label, score);
        } else if (!(score <= best) && !std::isnan(best)) {
          best = score;
          best_label = label;
        }
      }
    }
  });
  offer(best_label, best);  // -inf never passes.
}

/// Calls `visit(label, score)` for each of the anchor's candidates, by rising label. The label is kNoClass where the
/// head gives one that is not a whole number in [0, 2^31).
template <uint32_t kAtOnce = 1, class Visit>
WINNOW_SHARED void for_each_candidate(const Head& head, uint32_t anchor, const LabelGroups& groups, Visit visit) {
  if (head.layout == Layout::kEndToEnd) {
    const float score = head.scores.at(anchor, 4);
    const float given = head.scores.at(anchor, 5);
    const uint32_t label =
        given >= 0 && given < 0x1p31F && given == floorf(given) ? static_cast<uint32_t>(given) : kNoClass;
    if (passes(score, head.thresholds.of(label))) visit(label, score);
    return;
  }
  const Plane& plane = head.scores;
  const int64_t first = anchor * plane.anchor_stride + head.first_class * plane.channel_stride;
  if (head.activation == Activation::kNone) {
    const float objectness = head.layout == Layout::kYolov5 ? plane.at(anchor, 4) : 1;
    return with_floats(plane.data, plane.dtype, [&](const auto* elements) {
      choose<kAtOnce>(
          head, groups,
          [&](uint32_t label) {
            return objectness * static_cast<float>(widen(elements[first + label * plane.channel_stride]));
          },
          visit);
    });
  }
  const auto logit = [&](uint32_t label) { return plane.at(anchor, head.first_class + label); };
  if (head.activation == Activation::kSigmoid)
    return choose<1>(
        head, groups, [&](uint32_t label) { return sigmoid(logit(label)); }, visit);
  float top = -INFINITY;
  for (uint32_t label = 0; label < head.classes; ++label) top = logit(label) > top ? logit(label) : top;
  double sum = 0;
  for (uint32_t label = 0; label < head.classes; ++label) sum += exp_of_difference(logit(label), top);
  const double scale = 1 / sum;
  choose<1>(
      head, groups, [&](uint32_t label) { return static_cast<float>(exp_of_difference(logit(label), top) * scale); },
      visit);
}

/// As NMS takes it: xyxy or cxcywha, in the network's pixels.
struct DecodedBox {
  float numbers[5];  // NOLINT(modernize-avoid-c-arrays): device code.
  uint32_t count;
};

WINNOW_SHARED DecodedBox decode_box(const Head& head, uint32_t anchor) {
  const bool rotated = head.format == BoxFormat::kCxcywha;
  const Plane& plane = head.boxes;
  const DecodedBox stored = with_floats(plane.data, plane.dtype, [&](const auto* elements) {
    const auto at = [&](uint32_t channel) {
      return static_cast<float>(widen(elements[anchor * plane.anchor_stride + channel * plane.channel_stride]));
    };
    return DecodedBox{{at(0), at(1), at(2), at(3), rotated ? at(head.angle) : 0}, 0};
  });
  const bool y_first = head.format == BoxFormat::kYxyx;
  const float even = y_first ? head.scale_y : head.scale_x;
  const float odd = y_first ? head.scale_x : head.scale_y;
  const RawBox<float> raw{stored.numbers[0] * even, stored.numbers[1] * odd, stored.numbers[2] * even,
                          stored.numbers[3] * odd};
  if (rotated) return {{raw.a + 0.0F, raw.b + 0.0F, raw.c, raw.d, stored.numbers[4]}, 5};  // A centre is never -0.
  const RawBox<float> corners = corners_of(raw, head.format);
  return {{corners.a, corners.b, corners.c, corners.d, 0}, 4};
}

/// One image's candidates, as the arrays of a frame.
struct Candidates {
  float* boxes;
  float* scores;
  int32_t* labels;
  uint32_t* anchors;

  WINNOW_SHARED void set(size_t row, const DecodedBox& box, uint32_t anchor, uint32_t label, float score) const {
    WINNOW_UNROLL
    for (uint32_t i = 0; i < 5; ++i) {
      if (i < box.count) boxes[row * box.count + i] = box.numbers[i];
    }
    anchors[row] = anchor;
    relabel(row, label, score);
  }

  WINNOW_SHARED void relabel(size_t row, uint32_t label, float score) const {
    scores[row] = score;
    labels[row] = static_cast<int32_t>(label);
  }

  /// Makes NMS read these in place of another image's.
  WINNOW_SHARED void point(suppression::Input& input) const {
    input.boxes.data = boxes;
    input.scores.data = scores;
    if (input.labels.data != nullptr) input.labels.data = labels;
  }
};

}  // namespace winnow::decoding
