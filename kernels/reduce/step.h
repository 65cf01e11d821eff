#pragma once

// A reduction is a short list of steps, which both devices follow.
//
// The input is seen as [outer, length, inner]; a "line" is the `length` elements that reduce to one answer. A fold
// step cuts each line into parts and reduces each part to a partial, and the next step folds the partials, until one
// is left. How a line is cut, and so the order of every float sum, depends on the shape alone:
//
//   along   Contiguous lines longer than kShortLine. A part is kSegment consecutive elements, or kPartialSegment
//           partials. Its element i is added to lane i % 128; the lanes are added as (0 + 1) + (2 + 3) in fours; then
//           the upper half of those 32 sums is added to the lower half until one is left.
//   across  All others. With P = ceil(length / kStrand) parts, part p is elements p, p + P, p + 2P, ... in order, so
//           that neighbouring threads or SIMD lanes read neighbouring memory whatever `inner` is.

#include <cstdint>

#include "winnow/host_device.h"
#include "winnow/reduce.h"

namespace winnow::reduction {

// Changing any of these five changes the last bits of sums.
inline constexpr uint32_t kShortLine = 32;
inline constexpr uint32_t kSegment = 4096;
inline constexpr uint32_t kPartialSegment = 512;
inline constexpr uint32_t kLanes = 128;
inline constexpr uint32_t kStrand = 128;

/// The type that elements become as they are loaded. Kernels are compiled for these three, not for each DType.
enum class Work : uint8_t { kFloat, kDouble, kInteger };

constexpr Work work_for(DType dtype) {
  return is_integer(dtype) ? Work::kInteger : dtype == DType::kFloat64 ? Work::kDouble : Work::kFloat;
}

/// Calls `visit` with a value of the work type.
template <class Visit>
auto with_work_type(Work work, Visit visit) {
  return work == Work::kFloat ? visit(float{}) : work == Work::kDouble ? visit(double{}) : visit(int64_t{});
}

/// One checked reduction, with addresses that the device at hand can use.
struct Job {
  const void* input;
  void* values;
  int64_t* indices;
  uint32_t* overflowed;  ///< Set to 1 if an integer sum overflows.
  double* maxima;        ///< Scratch for softmax and logsumexp, one a line.
  double* exp_sums;      ///< Likewise, for softmax.
  int64_t outer, inner;
  uint32_t length;
  uint32_t k;
  DType dtype;
  ReduceOp op;

  WINNOW_SHARED int64_t lines() const { return outer * inner; }

  /// Where element `index` of a line is, in a tensor whose lines are `line_length` long.
  WINNOW_SHARED int64_t offset(int64_t line, uint32_t index, uint32_t line_length) const {
    if (inner == 1) return line * line_length + index;
    return (line / inner * line_length + index) * inner + line % inner;
  }
};

/// Any one job's steps come in this order.
enum class Kind : uint8_t {
  // Folds.
  kSum,
  kExtreme,
  kExpSum,
  kNormalize,  ///< The end of a softmax.
  // On the GPU only.
  kSoftmaxLines,  ///< A whole softmax of lines that fit a warp's registers.
  kSelectRuns,    ///< Top-k: the best few of each kWarpLoad elements, as a sorted run.
  kSortRuns,      ///< Top-k: the best k of each kBlock elements, as a sorted run.
  kMergeRuns,     ///< Top-k: the best k of each `ways` runs.
};

struct Step {
  Job job;
  Kind kind;
  const void* source;  ///< What the step before wrote. Null to read the job's input.
  void* target;        ///< Null if this step ends its fold or its top-k.
  uint32_t length;     ///< Of a line of the source.
  uint32_t parts;      ///< The partials or runs that a line becomes.
  // Top-k: the length of a full run in the source and in the target, and of a whole line in the target.
  uint32_t source_run, target_run, target_length, ways;
  uint32_t first_block;  ///< On the GPU, within the launch that it shares.

  WINNOW_SHARED uint32_t segment() const { return length == job.length ? kSegment : kPartialSegment; }
  WINNOW_SHARED bool is_along() const { return job.inner == 1 && length > kShortLine; }
};

}  // namespace winnow::reduction
