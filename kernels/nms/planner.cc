#include "nms/planner.h"

#include <algorithm>

namespace winnow::suppression {
namespace {

// Tuning.
constexpr uint32_t kGridFromRows = 50000;
constexpr size_t kStoppableRows = 32768;
constexpr size_t kStoppableBatchRows = 1 << 20;

static_assert(kNoCap == kNone);

uint32_t grid_from_rows(NmsStrategy strategy) {
  switch (strategy) {
    case NmsStrategy::kAllPairs: return kNone;
    case NmsStrategy::kGrid: return 0;
    case NmsStrategy::kAuto: break;
  }
  return kGridFromRows;
}

}  // namespace

void RowBudget::take(size_t frames, size_t rows_each) {
  if (frames == 0) return;
  if (frames > kMostChunks || rows_each > kMaxNmsRows ||
      slots_ + (frames - 1) * slots_for(static_cast<uint32_t>(rows_each)) + rows_each > kMaxNmsRows ||
      chunks_ + frames * chunks_for(static_cast<uint32_t>(rows_each)) > kMostChunks) {
    throw Error(Code::kResourceExhausted, concat("the frames have more than the ", kMaxNmsRows,
                                                 " boxes that one call takes, or are more than ", kMostChunks));
  }
  slots_ += frames * slots_for(static_cast<uint32_t>(rows_each));
  chunks_ += frames * chunks_for(static_cast<uint32_t>(rows_each));
}

Planner::Planner(NmsStrategy strategy, MemoryPlan& memory)
    : memory_(memory), chooses_freely_(strategy == NmsStrategy::kAuto) {
  features_.grid_from_rows = grid_from_rows(strategy);
}

Frame Planner::add(const ResidentNmsTask& task, bool gives_boxes, size_t count) {
  const NmsFrame& given = task.task.frame;
  const NmsOptions& options = *task.task.options;
  if (std::exchange(table_owner_, &options) != &options)
    table_ = memory_.table<Thresholds>(options.per_class.size(), [&] { return per_class_table(options); });
  const Shift* shifts = memory_.table<Shift>(given.tiles.size(), [&] { return shift_table(given); });
  Frame frame{.input = input_of(given, task.strides, options, table_, shifts),
              .first_chunk = extent_.chunks,
              .first_slot = static_cast<uint32_t>(slot_count_),
              .max_candidates = cap_of(options.max_candidates),
              .max_per_class = cap_of(options.max_per_class),
              .max_output = cap_of(options.max_output),
              .sorting = {},
              .use_grid = false,
              .finds_keepers = needs_keepers(options),
              .indices = task.indices,
              .keeper = options.return_keeper ? task.keeper : nullptr,
              .overlap = options.return_overlap ? task.overlap : nullptr,
              .boxes = gives_boxes ? task.boxes : nullptr,
              .scores = gives_boxes ? task.scores : nullptr,
              .summary = nullptr};
  frame.choose_strategy(features_);

  const uint32_t rows = frame.input.rows;
  frame_count_ += count;
  slot_count_ += count * slots_for(rows);
  extent_ = {extent_.chunks + static_cast<uint32_t>(count) * chunks_for(rows), std::max(extent_.most_rows, rows)};
  features_.caps_classes |= frame.max_per_class != kNoCap;
  features_.gives_keepers |= options.return_keeper;
  features_.gives_boxes |= gives_boxes;
  features_.encloses |= is_merging(options.method) || links(options.method);
  features_.weighs |= options.method == NmsMethod::kMergeWeighted;
  features_.softens |= is_soft(options.method);
  features_.rotates |= options.box_format == BoxFormat::kCxcywha;
  features_.needs_any_overlap |= !has_usual_rule(options);
  return frame;
}

Plan Planner::lay_out() {
  Plan plan{};
  plan.frame_count = static_cast<uint32_t>(frame_count_);
  plan.features = features_;
  plan.extent = extent_;
  plan.is_long = extent_.most_rows >= kStoppableRows || slot_count_ >= kStoppableBatchRows || features_.softens ||
                 features_.rotates;

  Scratch& scratch = plan.scratch;
  const size_t slots = slot_count_;
  const bool uses_grid = extent_.most_rows >= features_.grid_from_rows;
  const auto take = [this]<class T>(T*& array, size_t count, bool is_used = true) {
    array = memory_.take<T>(is_used ? count : 0);
  };
  take(scratch.loaded_boxes, slots);
  take(scratch.loaded_tags, slots);
  take(scratch.loaded_shapes, slots, features_.rotates);
  take(scratch.keys[0], slots);
  take(scratch.keys[1], slots);
  take(scratch.boxes, slots);
  take(scratch.tags, slots);
  take(scratch.shapes, slots, features_.rotates);
  take(scratch.scores, slots, features_.gives_boxes);
  take(scratch.soft_scores, slots, features_.softens);
  take(scratch.groups, slots, features_.encloses);
  take(scratch.verdicts, slots);
  take(scratch.keepers, slots, features_.gives_keepers || features_.encloses);
  take(scratch.emitted, slots, features_.gives_keepers);
  take(scratch.kept_masks, slots / kStrip);
  take(scratch.span_counts, extent_.chunks, extent_.most_rows > kSpanRows);
  take(scratch.buckets, slots, uses_grid);
  take(scratch.entries, 4 * slots, uses_grid);
  take(scratch.class_table, 2 * slots, features_.caps_classes);
  take(scratch.censuses, slots / kStrip);
  take(scratch.frames, frame_count_);
  return plan;
}

Plan Planner::plan_sized(const std::vector<Frame>& frames) {
  Plan plan = lay_out();
  plan.uses_matrix = chooses_freely_ && extent_.most_rows <= kMatrixRows && frames.size() <= Plan::kInlineFrames &&
                     !features_.caps_classes && !features_.gives_keepers && !features_.gives_boxes;
  plan.scratch.matrix = memory_.take<uint32_t>(plan.uses_matrix ? frames.size() * kMatrixWords : 0);
  if (frames.size() <= Plan::kInlineFrames) {
    std::copy(frames.begin(), frames.end(), plan.inline_frames);
  } else {
    plan.frame_table = const_cast<Frame*>(memory_.table(frames));
  }
  return plan;
}

Plan Planner::plan_unsized() {
  Plan plan = lay_out();
  plan.small_rows = chooses_freely_ ? kSmallRows : 0;
  plan.frame_table = memory_.take<Frame>(frame_count_);
  plan.control = memory_.take<Control>(1);
  return plan;
}

std::vector<Plan> plan_frames(std::span<const ResidentNmsTask> tasks, Summary* summaries, NmsStrategy strategy,
                              MemoryPlan& memory) {
  std::vector<Plan> plans;
  std::vector<Frame> frames;
  frames.reserve(tasks.size());
  for (const bool is_usual : {true, false}) {
    Planner planner(strategy, memory);
    frames.clear();
    for (size_t i = 0; i < tasks.size(); ++i) {
      const NmsTask& task = tasks[i].task;
      if (has_usual_rule(*task.options) != is_usual) continue;
      frames.push_back(planner.add(tasks[i], gives_boxes(task.frame, *task.options)));
      frames.back().summary = summaries != nullptr ? summaries + i : nullptr;
    }
    if (!frames.empty()) plans.push_back(planner.plan_sized(frames));
  }
  return plans;
}

}  // namespace winnow::suppression
