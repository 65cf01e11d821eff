#pragma once

// Laying images out for the Detect kernels. It touches no device, so it is tested without one.

#include "common/memory_plan.h"
#include "detect/plan.h"
#include "detect/request.h"
#include "masks/request.h"

namespace winnow::decoding {

/// The host's description of a Part.
struct PartTask {
  const Request* request;
  size_t first, count;  ///< Images of the call.
  size_t capacity;
  bool trims = false;
  size_t output_rows = 0;  ///< For each image.
  PaddedOutputs outputs{};
  ImageOutcome* outcomes = nullptr;
  std::vector<const void*> copies{};  ///< For a call's first part: see `Request::images_on_device`.
};

struct Plans {
  Plan detect;
  suppression::Plan nms;
};

/// For tasks that have images, and that a RowBudget has taken.
Plans plan_parts(std::span<const PartTask> tasks, NmsStrategy strategy, MemoryPlan& memory);

/// The one part of a padded call, but for its outputs. Throws if the call does not fit.
PartTask padded_part(const Request& request, const std::optional<int64_t>& capacity);

inline PaddedShape shape_of(const PartTask& task) {
  const DetectShape& shape = task.request->shape();
  const DetectInput& input = task.request->input();
  return {task.count,
          task.output_rows,
          shape.numbers_per_box,
          shape.extras,
          0,
          shape.keypoint_numbers,
          input.prototypes ? masking::given_mask_sizes(*task.request)[0] : ImageSize{}};
}

}  // namespace winnow::decoding
