#include "detect/planner.h"

#include <algorithm>

#include "detect/scene.h"
#include "masks/request.h"
#include "nms/planner.h"

namespace winnow {
namespace decoding {

Plans plan_parts(std::span<const PartTask> tasks, NmsStrategy strategy, MemoryPlan& memory) {
  suppression::Planner nms(strategy, memory);
  std::vector<Part> parts;
  parts.reserve(tasks.size());
  Plan plan{};
  for (const PartTask& task : tasks) {
    const Request& request = *task.request;
    // Consecutive parts of one call share its tables.
    const bool continues = !parts.empty() && (&task - 1)->request == task.request;
    const Images images = continues ? parts.back().images : request.images_on_device(task.copies, memory);

    const size_t numbers = request.numbers_per_box();
    const size_t rows = task.count * task.capacity;
    const Candidates candidates{memory.take<float>(rows * numbers), memory.take<float>(rows),
                                memory.take<int32_t>(rows), memory.take<uint32_t>(rows)};
    const size_t most_kept = request.most_kept(task.capacity);
    const ResidentNmsTask frames{.task = {request.frame_of(candidates, task.capacity), &request.nms_options()},
                                 .indices = memory.take<int64_t>(task.count * most_kept),
                                 .boxes = memory.take<float>(task.count * most_kept * numbers),
                                 .scores = memory.take<float>(task.count * most_kept)};
    size_t blocks_each = 0;
    for (const Level& level : request.levels()) blocks_each += blocks_for(level.anchors);
    if (plan.block_count + task.count * blocks_each + kServingBlocks > INT32_MAX)
      throw Error(Code::kResourceExhausted, "the heads have too many anchors for one launch");
    parts.push_back({.images = images,
                     .first_in_call = static_cast<uint32_t>(task.first),
                     .count = static_cast<uint32_t>(task.count),
                     .first_image = plan.image_count,
                     .first_block = plan.block_count,
                     .blocks_each = static_cast<uint32_t>(blocks_each),
                     .capacity = static_cast<uint32_t>(task.capacity),
                     .most_kept = static_cast<uint32_t>(most_kept),
                     .trims = task.trims,
                     .candidates = candidates,
                     .frame = nms.add(frames, true, task.count),
                     .outputs = task.outputs,
                     .shape = shape_of(task),
                     .outcomes = task.outcomes});
    plan.image_count += parts.back().count;
    plan.block_count += parts.back().count * parts.back().blocks_each;
    plan.trims |= task.trims;
    plan.copies_columns |= request.shape().extras + request.shape().keypoint_numbers > 0;
  }

  const suppression::Plan nms_plan = nms.plan_unsized();
  plan.first = parts.front();
  plan.parts = memory.table(parts, 2);
  plan.part_count = static_cast<uint32_t>(parts.size());
  plan.block_sums = memory.take<uint64_t>(plan.block_count);
  plan.states = memory.take<ImageState>(plan.image_count);
  plan.summaries = memory.take<suppression::Summary>(plan.image_count);
  plan.intake = nms_plan.intake();
  return {plan, nms_plan};
}

PartTask padded_part(const Request& request, const std::optional<int64_t>& capacity) {
  refuse_scene(request, "a padded call");
  const size_t output_rows = required_max_output(request.nms_options());
  check_capacity(capacity);
  if (request.input().prototypes && request.options().masks != MaskFormat::kDense)
    throw invalid_option("masks", " must be dense for a padded call");
  for (const ImageSize& size : request.shape().mask_sizes) {
    const ImageSize& first = request.shape().mask_sizes[0];
    if (size.width != first.width || size.height != first.height)
      throw invalid_argument("a padded call with masks needs one size for all images").about("image_sizes");
    masking::dense_bytes(request.shape().images * output_rows, size);
  }
  const size_t asked = capacity.value_or(request.shape().anchors);
  const size_t room = std::min(asked, request.most_candidates());
  suppression::RowBudget().take(request.shape().images, room);
  const std::optional<int64_t>& max_candidates = request.nms_options().max_candidates;
  return {.request = &request,
          .first = 0,
          .count = request.shape().images,
          .capacity = room,
          .trims = room < request.most_candidates() && max_candidates && static_cast<size_t>(*max_candidates) <= room,
          .output_rows = output_rows};
}

}  // namespace decoding

PaddedShape shape_of(const PaddedDetectTask& task) {
  const decoding::Request request(*task.input, *task.options, task.image_sizes);
  const decoding::PartTask part = padded_part(request, task.capacity);
  MemoryPlan sizes;
  if (part.count > 0) decoding::plan_parts({&part, 1}, NmsStrategy::kAuto, sizes);
  PaddedShape shape = decoding::shape_of(part);
  shape.workspace_bytes = sizes.workspace_bytes();
  return shape;
}

}  // namespace winnow
