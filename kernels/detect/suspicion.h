#pragma once

// Which warnings an image's best detections deserve, on either device. Only detections are looked at, so a sifted or
// trimmed head gets the warnings of the whole one.

#include "nms/rows.h"
#include "winnow/warning.h"

namespace winnow::decoding {

inline constexpr uint32_t kSuspectDetections = 16;

/// What one detection shows. Those of several are joined by `|`, so a clue holds if any of them has it.
enum Clue : uint32_t {
  kIsDetection = 1,
  kScoreAboveOne = 2,
  kOverturns = 4,
  kIsNoFraction = 8,    ///< It is too large, or too far from the origin, to be a fraction that was read as pixels.
  kIsOutOfCorner = 16,  ///< The same, for an offset from a cell and the logarithms of two sides.
  kIsNearImage = 32,    ///< It is too near to be pixels that were read as fractions.
};

/// `box` is xyxy or cxcywha. The units are what its numbers were multiplied by.
WINNOW_SHARED uint32_t clues_of(const float* box, bool is_rotated, float score, float unit_x, float unit_y) {
  const float x = fabsf(is_rotated ? box[0] : (box[0] + box[2]) / 2);
  const float y = fabsf(is_rotated ? box[1] : (box[1] + box[3]) / 2);
  const float side = is_rotated ? greater(box[2], box[3]) : greater(box[2] - box[0], box[3] - box[1]);
  const auto clue_if = [](bool holds, Clue clue) { return holds ? uint32_t{clue} : 0; };
  // Quantized scores may pass 1 by a few steps.
  return kIsDetection | clue_if(score > 1.1F, kScoreAboveOne) |
         clue_if(is_rotated && suppression::is_beyond_full_turn(box[4]), kOverturns) |
         clue_if(greater(x, y) > 1.5F || side > 1.5F, kIsNoFraction) |
         clue_if(greater(x, y) > 4 || side > 8, kIsOutOfCorner) |
         clue_if(x <= 4 * unit_x && y <= 4 * unit_y, kIsNearImage);
}

/// The warnings that a call's options and shapes make certain, and those that its detections may yet confirm.
struct Suspicion {
  WarningSet certain, possible;

  WINNOW_SHARED WarningSet warnings(uint32_t clues) const {
    using enum WarningKind;
    if (certain != 0 || clues == 0) return certain;
    const auto has = [clues](Clue clue) { return (clues & clue) != 0; };
    return possible & ((has(kScoreAboveOne) ? kWarn<kExtraColumns> | kWarn<kLogits> : 0) |
                       (has(kOverturns) ? kWarn<kDegrees> : 0) | (has(kIsNearImage) ? 0 : kWarn<kPixels>) |
                       (!has(kIsNoFraction)    ? kWarn<kFractions>
                        : !has(kIsOutOfCorner) ? kWarn<kUndecoded>
                                               : 0));
  }
};

}  // namespace winnow::decoding
