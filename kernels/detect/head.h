#pragma once

// From one anchor of a head to its candidates for NMS, on either device.

#include <bit>
#include <cmath>
#include <cstdint>

#include "common/exp_log.h"
#include "nms/rows.h"
#include "winnow/internal/head_map.h"

namespace winnow::decoding {

// WINNOW_EACH_LANE is for a loop that the GPU should unroll, and that the CPU vectorizes only if it is not unrolled.
#ifdef __CUDA_ARCH__
#define WINNOW_UNROLL _Pragma("unroll")
#define WINNOW_EACH_LANE _Pragma("unroll")
#elif defined(__CUDACC__)
#define WINNOW_UNROLL
#define WINNOW_EACH_LANE
#else
#define WINNOW_UNROLL
#define WINNOW_EACH_LANE _Pragma("GCC unroll 1")
#endif

/// In place of a label, as kNoClass is: the row belongs to no image.
inline constexpr uint32_t kNoImage = kNoClass - 1;

/// One level of one image, as a kernel reads it. Anchors are counted from the level's first.
struct Head {
  Level level;
  Plane priors;
  Columns columns;
  suppression::ThresholdTable thresholds;
  float lowest_floor;  ///< The least score threshold of any class.
  float stored_floor;  ///< The same before the activation. NaN if it cannot rule out an anchor.
  float scale_x, scale_y;
  suppression::RawBox<float> delta_weights;
  uint32_t image, image_count;  ///< The count is 0 unless the rows say whose they are.
  Activation activation;
  BoxFormat format;
  Scoring scoring;
  BoxCoding coding;
  bool multi_label;

  /// What an anchor's class scores are multiplied by.
  WINNOW_SHARED float factor(uint32_t anchor) const {
    return scoring == Scoring::kTimesObjectness ? level.scores.at(anchor, columns.score) : 1;
  }

  /// Under a softmax, `stored_floor` is relative to this logit. One that is not finite gives NaN, which rules out
  /// nothing.
  WINNOW_SHARED float background_logit(uint32_t anchor) const {
    const float background = level.scores.at(anchor, columns.background);
    return std::isfinite(background) ? background : NAN;
  }
};

WINNOW_SHARED float sigmoid(float logit) {
  const float small = exp_of_difference(-fabsf(logit), 0.0F);
  return (logit < 0 ? small : 1) / (1 + small);
}

/// The least `LabelGroups::shift` with which 32 groups hold all labels.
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
  groups.for_each(head.columns.classes, [&](uint32_t from, uint32_t end) {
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
        if (label == head.columns.background) continue;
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

/// `otherwise` unless the number is whole and in [0, 2^31).
WINNOW_SHARED uint32_t as_index(float number, uint32_t otherwise) {
  return number >= 0 && number < 0x1p31F && number == floorf(number) ? static_cast<uint32_t>(number) : otherwise;
}

/// The first class with the greatest number. A NaN is never that.
WINNOW_SHARED uint32_t greatest_class(const Head& head, uint32_t anchor) {
  uint32_t best_label = 0;
  float best = -INFINITY;
  for (uint32_t label = 0; label < head.columns.classes; ++label) {
    const float number = head.level.scores.at(anchor, head.columns.first_class + label);
    if (number > best) best = number, best_label = label;
  }
  return best_label;
}

/// For the layouts in which one column is the score.
template <class Visit>
WINNOW_SHARED void offer_one_score(const Head& head, uint32_t anchor, Visit& visit) {
  const Plane& plane = head.level.scores;
  const float score = plane.at(anchor, head.columns.score);
  if (score <= head.lowest_floor) return;
  const uint32_t label = head.scoring == Scoring::kLabelled ? as_index(plane.at(anchor, head.columns.label), kNoClass)
                                                            : greatest_class(head, anchor);
  if (!passes(score, head.thresholds.of(label))) return;
  const uint32_t image = head.image_count == 0 ? head.image : as_index(plane.at(anchor, 0), kNoImage);
  if (image == head.image || image >= head.image_count) visit(image == head.image ? label : kNoImage, score);
}

/// Calls `visit(label, score)` for each of the anchor's candidates, by rising label. The label is kNoClass or kNoImage
/// where the head gives a class or an image that cannot be one.
template <uint32_t kAtOnce = 1, class Visit>
WINNOW_SHARED void for_each_candidate(const Head& head, uint32_t anchor, const LabelGroups& groups, Visit visit) {
  if (head.scoring == Scoring::kLabelled || head.scoring == Scoring::kObjectness)
    return offer_one_score(head, anchor, visit);
  const Plane& plane = head.level.scores;
  if (head.activation == Activation::kNone) {
    const int64_t first = plane.index(anchor, head.columns.first_class);
    const float objectness = head.factor(anchor);
    return plane.with_values([&](const auto& values) {
      choose<kAtOnce>(
          head, groups, [&](uint32_t label) { return objectness * values[first + label * plane.channel_stride]; },
          visit);
    });
  }
  const auto logit = [&](uint32_t label) { return plane.at(anchor, label); };
  if (head.activation == Activation::kSigmoid)
    return choose<1>(
        head, groups, [&](uint32_t label) { return sigmoid(logit(label)); }, visit);
  float top = -INFINITY;
  for (uint32_t label = 0; label < head.columns.classes; ++label) top = logit(label) > top ? logit(label) : top;
  double sum = 0;
  for (uint32_t label = 0; label < head.columns.classes; ++label) sum += exp_of_difference(logit(label), top);
  const double scale = 1 / sum;
  // One NaN makes all scores NaN, so every group counts.
  choose<1>(
      head, {}, [&](uint32_t label) { return static_cast<float>(exp_of_difference(logit(label), top) * scale); },
      visit);
}

/// As NMS takes it: xyxy or cxcywha, in the network's pixels.
struct DecodedBox {
  float numbers[5];  // NOLINT(modernize-avoid-c-arrays): device code.
  uint32_t count;
};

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
