#pragma once

// What can be wrong with a row.

#include <cstdint>

#include "winnow/host_device.h"
#include "winnow/kernels/padded.h"

namespace winnow::suppression {

enum class Fault : uint32_t {
  kNone,
  // Invalid rows, which `InvalidRows` may let go.
  kNanScore,
  kNotFinite,
  kTooFar,
  kSwapped,
  // Refused whatever it says.
  kImprecise,
  kFractionalClass,
  kNoWeight,
  kCount,
};

inline constexpr auto kFaultCount = static_cast<uint32_t>(Fault::kCount);

/// A row and its fault in one number, so that the least is the first row's.
WINNOW_SHARED uint32_t refusal_of(uint32_t row, Fault fault) {
  return row * kFaultCount + static_cast<uint32_t>(fault);
}

/// `format` is that in which the caller gave the box.
WINNOW_SHARED ImageStatus status_of(Fault fault, BoxFormat format) {
  switch (fault) {
    case Fault::kNanScore: return ImageStatus::kNanScore;
    case Fault::kNotFinite: return ImageStatus::kNotFinite;
    case Fault::kTooFar: return ImageStatus::kTooFar;
    case Fault::kSwapped:
      return format == BoxFormat::kXyxy || format == BoxFormat::kYxyx ? ImageStatus::kSwappedCorners
                                                                      : ImageStatus::kNegativeSize;
    case Fault::kImprecise: return ImageStatus::kImprecise;
    case Fault::kFractionalClass: return ImageStatus::kFractionalClass;
    case Fault::kNoWeight: return ImageStatus::kNoWeight;
    case Fault::kNone:
    case Fault::kCount: break;
  }
  return ImageStatus::kOk;
}

}  // namespace winnow::suppression
