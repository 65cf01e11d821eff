#pragma once

// The steps of NMS on the CPU.

#include <cstdint>
#include <cstring>
#include <span>

#include "common/arena.h"
#include "nms/rows.h"
#include "nms/rules.h"
#include "winnow/kernels/context.h"

namespace winnow::suppression {

/// In nanoseconds, for a StopMeter: one rotated overlap, or reading one row that needs more than checking.
inline constexpr size_t kOverlapCost = 100;

struct Suppressed {
  NmsResult result;
  uint32_t candidates;  ///< The valid rows that passed the score threshold.
  Doubts doubts;
};

/// All the steps below, for a contiguous frame and options that have been checked. Throws a RowError for a refused row.
Suppressed suppress_frame(CpuContext& context, const Input& input, const NmsOptions& options, bool gives_boxes,
                          const StopCheck& stop);

/// A frame's rows once they are read. The entries of rows that take no part may be unset.
struct Candidates {
  const float* corners;         ///< xyxy, four a row.
  const int64_t* labels;        ///< Null without classes.
  const float* iou_thresholds;  ///< By row. Null if all have `iou_threshold`.
  float iou_threshold;
  Metric metric;
  const Rotated* shapes;  ///< Null for upright boxes. With them, `corners` are their hulls.

  /// On the CPU, the ids that a rule takes are rows.
  template <class Rule>
  WINNOW_SHARED Rule rule() const {
    return {metric, shapes};
  }
  WINNOW_SHARED Box box(uint32_t row) const {
    Box box;
    std::memcpy(&box, corners + size_t{4} * row, sizeof(Box));
    return box;
  }
  WINNOW_SHARED int64_t label(uint32_t row) const { return labels != nullptr ? labels[row] : 0; }
  WINNOW_SHARED float threshold(uint32_t row) const {
    return iou_thresholds != nullptr ? iou_thresholds[row] : iou_threshold;
  }
};

struct ReadRows {
  Candidates candidates;
  std::span<uint64_t> keys;  ///< Of the rows that take part, in row order.
  int64_t dropped;
  Doubts doubts{};
};

size_t read_scratch_bytes(const Input& input);

/// `input` is contiguous. Throws for a row that is refused. With `copies`, what it checks is its own copy, so a caller
/// that changes its arrays meanwhile cannot pass a bad box on. Without, the candidates may be the input's own boxes.
ReadRows read_rows(const Input& input, bool copies, Arena& scratch, const StopCheck& stop);

struct Suppression {
  Candidates candidates;
  std::span<const uint64_t> order;  ///< Sort keys, best first.
  uint32_t enough;                  ///< It may stop once this many are kept.
  NmsStrategy strategy;
  uint32_t* kept_rows;  ///< Out, best first. Room for every candidate.
  int64_t* keeper;      ///< Out, by row, for each candidate visited. May be null.
};

size_t suppress_scratch_bytes(size_t candidates);

/// Returns how many rows were kept.
uint32_t suppress(const Suppression& work, Arena& scratch, const StopCheck& stop);

/// In place of `suppress`, for a soft method. `scores` is by row, and is left with the decayed scores of those kept.
uint32_t soften(const Input& input, const Suppression& work, float* scores, const StopCheck& stop);

/// In place of `suppress`, for merge_connected, which needs keepers.
uint32_t connect(const Suppression& work, const StopCheck& stop);

/// Fills the result's boxes and scores. To merge, it must have its keepers. `scores` is by row.
void give_boxes(const Input& input, const Candidates& candidates, const float* scores, NmsResult& result,
                const StopCheck& stop);

}  // namespace winnow::suppression
