#pragma once

// What soft NMS does to a score. Scores that take part are positive, and never rise.

#include "common/exp_log.h"
#include "nms/rows.h"

namespace winnow::suppression {

/// What a box's score is multiplied by when one that overlaps it so much is taken. An infinite score that is wiped out
/// becomes NaN, and is dropped.
WINNOW_SHARED float decay(const Input& input, float overlap, float threshold) {
  if (input.method == NmsMethod::kSoftLinear) return overlap > threshold ? 1 - overlap : 1;
  return exp_of_difference(-(overlap * overlap) / input.sigma, 0.0F);
}

inline constexpr float kGone = 0;  ///< In place of the score of a box that was taken or dropped.

WINNOW_SHARED float unless_dropped(const Input& input, float score, int64_t label) {
  return score > input.thresholds.of(label).score_floor ? score : kGone;
}

/// The box with the greatest priority is taken next. It is 0 for a box that is gone.
WINNOW_SHARED uint64_t priority_of(float score, uint32_t row) {
  return score == kGone ? 0 : uint64_t{bits_as<uint32_t>(score)} << 32 | ~row;
}

}  // namespace winnow::suppression
