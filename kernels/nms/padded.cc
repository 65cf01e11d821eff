#include "nms/padded.h"

#include <algorithm>

#include "common/stop.h"
#include "cpu/threads.h"
#include "nms/cpu_steps.h"
#include "nms/planner.h"

namespace winnow {
namespace suppression {
namespace {

PaddedFrames checked_frames(const PaddedNmsTask& task) {
  const NmsOptions& options = *task.options;
  const NmsFrame& first = task.first;
  check(options);
  check(first, options.box_format);
  check_capacity(task.capacity);
  RowBudget().take(task.frames, first.rows());
  const ArrayView counts = task.counts.value_or(ArrayView());
  if (task.counts && !is_integer(checked(counts.dtype, "dtype of counts")))
    throw invalid_argument("counts has dtype ", to_string(counts.dtype), ", but must hold integers");
  if (task.counts && counts.size != task.frames)
    throw invalid_argument("there are ", task.frames, " frames but ", counts.size, " counts");

  const auto step = [](const ArrayView& array, const std::optional<int64_t>& stride) {
    return stride.value_or(array.size) * static_cast<int64_t>(size_of(array.dtype));
  };
  const uint32_t capacity = cap_of(task.capacity);
  return {.shape = {task.frames, required_max_output(options), numbers_per_box(options.box_format)},
          .outputs = {},
          .counts = {counts.data, 1, counts.dtype},
          .boxes_step = step(first.boxes, task.frame_strides.boxes),
          .scores_step = step(first.scores, task.frame_strides.scores),
          .labels_step = step(first.classes.value_or(ArrayView()), task.frame_strides.classes),
          .rows = static_cast<uint32_t>(first.rows()),
          .capacity = cap_of(options.max_candidates) <= capacity ? kNone : capacity,
          .gives_boxes = gives_boxes(first, options)};
}

}  // namespace

PaddedFrames padded_frames(const PaddedNmsTask& task, const PaddedOutputs& outputs) {
  PaddedFrames frames = checked_frames(task);
  check_outputs(outputs, frames.shape);
  const NmsOptions& options = *task.options;
  const bool has_rows = task.frames * frames.rows > 0;
  if (has_rows && options.return_keeper && outputs.keeper == nullptr)
    throw invalid_argument("the output keeper is null");
  if (has_rows && options.return_overlap && outputs.overlap == nullptr)
    throw invalid_argument("the output overlap is null");
  frames.outputs = outputs;
  if (!options.return_keeper) frames.outputs.keeper = nullptr;
  if (!options.return_overlap) frames.outputs.overlap = nullptr;
  return frames;
}

std::pair<PaddedPlan, Plan> plan_padded(const PaddedNmsTask& task, const PaddedFrames& frames, MemoryPlan& memory) {
  const PaddedOutputs& out = frames.outputs;
  Planner planner(NmsStrategy::kAuto, memory);
  const Frame first = planner.add(
      {{task.first, task.options}, task.strides, out.indices, out.keeper, out.boxes, out.scores, out.overlap},
      frames.gives_boxes, task.frames);
  const Plan plan = planner.plan_unsized();
  return {{frames, first, plan.intake(), memory.take<Summary>(task.frames), memory.take<int64_t>(task.frames)}, plan};
}

}  // namespace suppression

PaddedShape shape_of(const PaddedNmsTask& task) {
  suppression::PaddedFrames frames = suppression::checked_frames(task);
  MemoryPlan sizes;
  plan_padded(task, frames, sizes);
  frames.shape.workspace_bytes = sizes.workspace_bytes();
  return frames.shape;
}

void nms_padded(CpuContext& context, const PaddedNmsTask& task, const PaddedOutputs& outputs, const StopCheck& stop) {
  using namespace suppression;
  const PaddedFrames frames = padded_frames(task, outputs);
  const NmsOptions& options = *task.options;
  const NmsStrides& strides = task.strides;
  const auto numbers = static_cast<int64_t>(frames.shape.numbers_per_box);
  if (strides.box.value_or(numbers) != numbers || strides.coordinate != 1 || strides.score != 1 || strides.label != 1)
    throw invalid_argument("the CPU takes only contiguous frames");
  const std::vector<Thresholds> per_class = per_class_table(options);
  const std::vector<Shift> shifts = shift_table(task.first);
  const Input first = input_of(task.first, {}, options, per_class.data(), shifts.data());

  throw_if_stopped(stop);
  for_each_item(context, task.frames, stop, [&](size_t frame, CpuContext& own, const StopCheck& own_stop) {
    const int64_t count = frames.count_of(frame);
    const Input input = frames.input_of(first, frame, count);
    Summary summary{};
    try {
      const auto [result, candidates, doubts] = suppress_frame(own, input, options, frames.gives_boxes, own_stop);
      summary = {{candidates, static_cast<uint32_t>(result.dropped), kNone},
                 static_cast<uint32_t>(result.indices.size()),
                 result.truncated,
                 doubts.warnings(candidates)};
      const auto put = [frame](const auto& values, auto* array, size_t each) {
        if (!values.empty()) std::copy(values.begin(), values.end(), array + frame * each);
      };
      put(result.indices, outputs.indices, frames.shape.max_output);
      put(result.boxes, outputs.boxes, frames.shape.max_output * numbers);
      put(result.scores, outputs.scores, frames.shape.max_output);
      put(result.keeper, outputs.keeper, frames.rows);
      put(result.overlap, outputs.overlap, frames.rows);
    } catch (const RowError& error) {
      summary.census.refusal = refusal_of(error.row, error.fault);
    }
    frames.finish(frame, input, count, summary, {});
  });
}

}  // namespace winnow
