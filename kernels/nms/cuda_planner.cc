#include "nms/cuda_planner.h"

#include <algorithm>

namespace winnow::suppression {
namespace {

// Tuning.
constexpr size_t kGridFromRows = 50000;
constexpr size_t kMatrixUpToChunks = 16;
constexpr size_t kMergeByTileUpToChunks = 256;
constexpr size_t kStoppableRows = 32768;
constexpr size_t kStoppableBatchRows = 1 << 20;
constexpr uint32_t kMostMergeWays = 20;

static_assert(kNoCap == kNone);

uint32_t chunks_for(size_t rows) { return static_cast<uint32_t>(std::max<size_t>(divide_up<size_t>(rows, kChunk), 1)); }
uint32_t slots_for(size_t rows) { return static_cast<uint32_t>(divide_up<size_t>(rows, kTile) * kTile); }

struct Merges {
  uint8_t passes = 1;
  uint8_t ways = 1;
};

/// As few passes as will do, each merging as few runs as will do.
Merges merges_for(size_t rows, bool by_tile) {
  if (by_tile) return {};
  const uint32_t runs = chunks_for(rows);
  Merges merges;
  for (uint64_t reach = kMostMergeWays; reach < runs; reach *= kMostMergeWays) ++merges.passes;
  const auto reach = [&merges] {
    uint64_t product = 1;
    for (int pass = 0; pass < merges.passes; ++pass) product *= merges.ways;
    return product;
  };
  while (reach() < runs) ++merges.ways;
  return merges;
}

}  // namespace

size_t most_kept(const NmsTask& task) { return std::min<size_t>(task.frame.rows(), cap_of(task.options->max_output)); }

std::optional<RowError> refusal_in(const Summary& summary, BoxFormat format) {
  const uint32_t refusal = summary.census.refusal;
  if (refusal == kNone) return std::nullopt;
  return RowError(refusal / kFaultCount, static_cast<Fault>(refusal % kFaultCount), format);
}

bool Planner::uses_grid(const NmsTask& task) const {
  if (is_soft(task.options->method)) return false;
  return strategy_ == NmsStrategy::kAuto ? task.frame.rows() >= kGridFromRows : strategy_ == NmsStrategy::kGrid;
}

bool Planner::uses_matrix() const {
  return strategy_ == NmsStrategy::kAuto && most_rows_ <= kMatrixRows && chunk_count_ <= kMatrixUpToChunks &&
         !any_class_cap_ && !any_keeper_ && !any_boxes_given_;
}

bool Planner::is_stoppable() const {
  return most_rows_ >= kStoppableRows || slot_count_ >= kStoppableBatchRows || any_soft_ || any_rotated_;
}

bool Planner::merges_by_tile() const { return chunk_count_ <= kMergeByTileUpToChunks; }

void Planner::check_room(size_t& slots, size_t rows) {
  if (slots + rows > kMaxNmsRows) {
    throw Error(Code::kResourceExhausted,
                concat("the frames have more than the ", kMaxNmsRows, " boxes that one call takes"));
  }
  slots += slots_for(rows);
}

void Planner::measure(const NmsTask& task) {
  const size_t rows = task.frame.rows();
  check_room(slot_count_, rows);
  ++frame_count_;
  chunk_count_ += chunks_for(rows);
  most_rows_ = std::max(most_rows_, rows);
  any_class_cap_ |= cap_of(task.options->max_per_class) != kNoCap;
  any_keeper_ |= task.options->return_keeper;
  any_grid_ |= uses_grid(task);
  any_boxes_given_ |= gives_boxes(task.frame, *task.options);
  any_merging_ |= is_merging(task.options->method);
  any_weighted_ |= task.options->method == NmsMethod::kMergeWeighted;
  any_soft_ |= is_soft(task.options->method);
  any_rotated_ |= task.options->box_format == BoxFormat::kCxcywha;
  all_upright_iou_ &= is_upright_iou(task.options->metric, task.options->box_format);
  table_bytes_ += Arena::room_for<Shift>(task.frame.tiles.size());
  if (task.options != table_owner_) table_bytes_ += Arena::room_for<Thresholds>(task.options->per_class.size());
  table_owner_ = task.options;
}

template <class Take>
Scratch Planner::lay_out_scratch(Take take) const {
  Scratch scratch{};
  take(scratch.loaded_boxes, slot_count_);
  take(scratch.loaded_tags, slot_count_);
  take(scratch.loaded_shapes, any_rotated_ ? slot_count_ : 0);
  take(scratch.keys[0], slot_count_);
  take(scratch.keys[1], slot_count_);
  take(scratch.boxes, slot_count_);
  take(scratch.tags, slot_count_);
  take(scratch.shapes, any_rotated_ ? slot_count_ : 0);
  take(scratch.scores, any_boxes_given_ ? slot_count_ : 0);
  take(scratch.groups, any_merging_ ? slot_count_ : 0);
  take(scratch.standings, slot_count_);
  take(scratch.keepers, any_keeper_ || any_merging_ ? slot_count_ : 0);
  take(scratch.emitted, any_keeper_ ? slot_count_ : 0);
  take(scratch.kept_masks, slot_count_ / kTile);
  take(scratch.buckets, any_grid_ ? slot_count_ : 0);
  take(scratch.entries, any_grid_ ? 4 * slot_count_ : 0);
  take(scratch.class_table, any_class_cap_ ? 2 * slot_count_ : 0);
  take(scratch.matrix, uses_matrix() ? chunk_count_ * kMatrixWords : 0);
  take(scratch.censuses, slot_count_ / kTile);
  take(scratch.frames, frame_count_);
  return scratch;
}

cuda::BatchSize Planner::size() const {
  cuda::BatchSize size{.input_bytes = table_bytes_ + (has_frame_table() ? Arena::room_for<Frame>(frame_count_) : 0),
                       .output_bytes = frame_count_ * Arena::room_for<Summary>(1),
                       .flag_count = 1};
  lay_out_scratch([&size]<class T>(T*&, size_t count) { size.scratch_bytes += Arena::room_for<T>(count); });
  return size;
}

cuda::Output<Summary> Planner::add(cuda::Batch& batch, const ResidentNmsTask& task) {
  const NmsOptions& options = *task.task.options;
  if (frames_.empty() || &options != table_owner_) table_ = batch.put(per_class_table(options));
  table_owner_ = &options;

  const size_t rows = task.task.frame.rows();
  const Merges merges = merges_for(rows, merges_by_tile());
  const Frame* last = frames_.empty() ? nullptr : &frames_.back();
  const cuda::Output<Summary> summary = batch.output<Summary>(1);
  const Shift* shifts = task.task.frame.tiles.empty() ? nullptr : batch.put(shift_table(task.task.frame));
  const bool with_boxes = gives_boxes(task.task.frame, options);
  frames_.push_back({.input = input_of(task.task.frame, task.strides, options, table_, shifts),
                     .first_chunk = last != nullptr ? last->first_chunk + chunks_for(last->input.rows) : 0,
                     .first_slot = last != nullptr ? last->first_slot + slots_for(last->input.rows) : 0,
                     .max_candidates = cap_of(options.max_candidates),
                     .max_per_class = cap_of(options.max_per_class),
                     .max_output = cap_of(options.max_output),
                     .merge_passes = merges.passes,
                     .merge_ways = merges.ways,
                     .use_grid = uses_grid(task.task),
                     .finds_keepers = needs_keepers(options),
                     .indices = task.indices,
                     .keeper = options.return_keeper ? task.keeper : nullptr,
                     .overlap = options.return_overlap ? task.overlap : nullptr,
                     .boxes = with_boxes ? task.boxes : nullptr,
                     .scores = with_boxes ? task.scores : nullptr,
                     .summary = summary.device});
  return summary;
}

void Planner::then(Step step, int passes) {
  const bool by_tile =
      step == Step::kDecide || (plan_.merge_by_tile && (step == Step::kMerge || step == Step::kMergeByClass));
  const uint8_t tasks_per_chunk = step == Step::kFillMatrix ? kTilesPerChunk * kMatrixChunks
                                  : by_tile                 ? kTilesPerChunk
                                                            : 1;
  for (int pass = 0; pass < passes; ++pass) {
    const uint32_t needs_tasks = step == Step::kMerge && pass == 0 ? plan_.chunk_count : plan_.task_count;
    plan_.phases[plan_.phase_count++] = {plan_.task_count, needs_tasks, step, static_cast<uint8_t>(pass),
                                         tasks_per_chunk};
    plan_.task_count += plan_.chunk_count * tasks_per_chunk;
  }
}

void Planner::list_deciding_phases() {
  if (uses_matrix()) {
    then(Step::kFillMatrix);
    return then(Step::kResolveMatrix);
  }
  if (any_grid_) {
    then(Step::kCountCells);
    then(Step::kAllotCells);
    then(Step::kFillCells);
  }
  then(Step::kDecide);
  if (any_merging_) then(Step::kEnclose);
  if (any_weighted_) then(Step::kWeigh);
  if (any_class_cap_) {
    then(Step::kKeyByClass);
    then(Step::kMergeByClass, merges_for(most_rows_, merges_by_tile()).passes);
    then(Step::kCapClasses);
  }
  then(Step::kEmit);
  if (any_keeper_) then(Step::kEmitKeeper);
}

void Planner::launch_phases(cuda::Batch& batch) {
  const auto launch_rule = all_upright_iou_ ? suppression::launch<UprightIou> : suppression::launch<AnyOverlap>;
  batch.launched(launch_rule(plan_, batch.stream()));
  plan_.phase_count = plan_.task_count = 0;
}

void Planner::prepare(cuda::Batch& batch) {
  plan_.frame_count = static_cast<uint32_t>(frame_count_);
  plan_.chunk_count = static_cast<uint32_t>(chunk_count_);
  plan_.merge_by_tile = merges_by_tile();
  plan_.listens_for_stop = is_stoppable();
  plan_.scratch =
      lay_out_scratch([&batch]<class T>(T*& array, size_t count) { array = batch.scratch().take<T>(count); });
  if (has_frame_table()) {
    plan_.frame_table = batch.put(frames_);
  } else {
    std::copy(frames_.begin(), frames_.end(), plan_.inline_frames);
  }
}

void Planner::launch(cuda::Batch& batch, bool ends_batch) {
  then(Step::kLoad);
  then(Step::kCensus);
  then(Step::kMerge, merges_for(most_rows_, merges_by_tile()).passes);
  if (any_soft_) {
    // As a phase it would keep the blocks of later phases waiting, and with them the GPU, for as long as it takes.
    plan_.signals = batch.signals(false);
    launch_phases(batch);
    batch.launched(launch_soften(plan_, batch.stream()));
  }
  list_deciding_phases();
  plan_.signals = batch.signals(ends_batch);
  launch_phases(batch);
}

}  // namespace winnow::suppression
