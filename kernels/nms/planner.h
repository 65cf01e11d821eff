#pragma once

// Laying frames out for the NMS kernels. It touches no device, so it is tested without one.

#include <vector>

#include "common/memory_plan.h"
#include "nms/plan.h"
#include "nms/request.h"

namespace winnow::suppression {

/// The frames of one launch, or of three with soft NMS.
class Planner {
 public:
  Planner(NmsStrategy strategy, MemoryPlan& memory);

  /// Makes room for `count` frames of these options and up to so many rows, and describes the first but for its
  /// summary. Each of the others has its slots `slots_for(rows)` further on.
  Frame add(const ResidentNmsTask& task, bool gives_boxes, size_t count = 1);

  /// For `frames` that are as `add` gave them, with their summaries.
  Plan plan_sized(const std::vector<Frame>& frames);

  /// For frames whose rows only the device knows. Earlier kernels must write the plan's `frame_table` and zero its
  /// `control`.
  Plan plan_unsized();

 private:
  Plan lay_out();

  MemoryPlan& memory_;
  const bool chooses_freely_;
  Features features_{};
  Extent extent_{};
  size_t frame_count_ = 0;
  size_t slot_count_ = 0;
  const NmsOptions* table_owner_ = nullptr;  ///< Consecutive frames with the same options share their thresholds.
  const Thresholds* table_ = nullptr;
};

/// What a batch has taken of the most that the kernels can address.
class RowBudget {
 public:
  /// Throws, and takes nothing, if they do not fit.
  void take(size_t frames, size_t rows_each);

 private:
  size_t slots_ = 0;
  size_t chunks_ = 0;
};

/// Upright IoU with a method that needs no links. Such frames are planned apart, since the general kernel is slower.
inline bool has_usual_rule(const NmsOptions& options) {
  return is_upright_iou(options.metric, options.box_format) && !links(options.method);
}

/// A plan for each rule that has frames. `summaries` has one for each task.
std::vector<Plan> plan_frames(std::span<const ResidentNmsTask> tasks, Summary* summaries, NmsStrategy strategy,
                              MemoryPlan& memory);

}  // namespace winnow::suppression
