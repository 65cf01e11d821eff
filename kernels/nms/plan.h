#pragma once

// The arguments of the NMS kernels: the frames of a batch, and the memory in which to work on them.

#include <cstdint>

#include "cuda/signals.h"
#include "nms/grid.h"
#include "nms/group.h"
#include "nms/rules.h"
#include "nms/schedule.h"

namespace winnow::suppression {

inline constexpr uint32_t kNone = UINT32_MAX;
inline constexpr uint32_t kMatrixRows = 1024;  ///< The most rows for which a bit matrix pays.
inline constexpr uint32_t kMatrixWords = kMatrixRows * (kMatrixRows / kStrip + 1);  ///< With a rank for each row.
inline constexpr uint32_t kCountedRows = 2048;  ///< The most rows that are ranked without a sort.
inline constexpr uint32_t kSmallRows = 1024;    ///< The most rows that one block answers whole.

/// A frame's share of each scratch array.
WINNOW_SHARED uint32_t slots_for(uint32_t rows) { return divide_up(rows, kStrip) * kStrip; }

/// The occupancy of the kernel of phases. Rotated overlaps need more registers, and so fewer blocks.
constexpr uint32_t blocks_per_multiprocessor(bool may_rotate) { return may_rotate ? 3 : 4; }

/// Counts of rows: a strip's after kLoad, and its whole frame's after kCensus.
struct Census {
  uint32_t candidates;
  uint32_t dropped;
  uint32_t refusal;  ///< The `refusal_of` the first refused row, or kNone.

  WINNOW_SHARED uint32_t refused_row() const { return refusal / kFaultCount; }
  WINNOW_SHARED Fault fault() const { return static_cast<Fault>(refusal % kFaultCount); }
  /// The candidates that take part: none if a row was refused.
  WINNOW_SHARED uint32_t ranked(uint32_t max_candidates) const {
    return refusal == kNone ? lesser(candidates, max_candidates) : 0;
  }
};

struct StripCensus {
  Census census;
  Doubts doubts;
};

struct Summary {
  Census census;
  uint32_t kept;
  uint32_t truncated;
  WarningSet warnings;  ///< Written as soon as the rows are counted, so that no later phase has to carry it.
};

struct Frame {
  Input input;
  uint32_t first_chunk;  ///< kNone if the frame needs no phases.
  uint32_t first_slot;   ///< Into the arrays of Scratch. A multiple of kStrip.
  uint32_t max_candidates, max_per_class, max_output;
  Sorting sorting;
  bool use_grid;
  bool finds_keepers;
  int64_t* indices;
  int64_t* keeper;  ///< May be null, as may the overlap, and the boxes and scores together.
  float* overlap;
  float* boxes;
  float* scores;
  Summary* summary;

  /// Call this once `input.rows` is known.
  WINNOW_SHARED void choose_strategy(const Features& features) {
    sorting = sorting_for(input.rows);
    use_grid = input.rows >= features.grid_from_rows;
  }

  /// One of the frames that `Planner::add` made room for after this one. Its slots and outputs are its own, with
  /// `kept_rows` in each answer; its input is still this frame's.
  WINNOW_SHARED Frame nth(size_t index, size_t kept_rows) const {
    Frame frame = *this;
    const auto advance = [index](auto*& array, size_t step) {
      array = array != nullptr ? array + index * step : nullptr;
    };
    frame.first_slot += static_cast<uint32_t>(index) * slots_for(input.rows);
    advance(frame.indices, kept_rows);
    advance(frame.boxes, kept_rows * numbers_per_box(input.format));
    advance(frame.scores, kept_rows);
    advance(frame.keeper, input.rows);
    advance(frame.overlap, input.rows);
    return frame;
  }

  /// `survivors` counts the kept boxes before `max_output` cuts them.
  WINNOW_SHARED void write_summary(const Census& census, uint32_t survivors, bool class_was_capped) const {
    summary->census = census;
    summary->kept = lesser(survivors, max_output);
    summary->truncated = census.candidates > max_candidates || class_was_capped || survivors > max_output;
  }
};

struct alignas(16) Tag {
  int64_t label;
  float iou_threshold;
  uint32_t row;
};

/// What a box means to the boxes after it.
enum class Verdict : uint8_t { kUndecided, kSuppresses, kHarmless };

struct alignas(8) Bucket {
  uint32_t begin, end;
};

struct FrameState {
  Census census;
  uint32_t ranked;  ///< The candidates left by `max_candidates`; 0 if a row was refused.
  uint32_t entries_allotted;
  uint32_t class_was_capped;
  Levels levels;
  int lowest_level;
};

/// Device memory, a piece of each array for each frame. A rank is a box's place in score order within its frame.
struct Scratch {
  Box* loaded_boxes;  ///< By row.
  Tag* loaded_tags;
  Rotated* loaded_shapes;
  uint64_t* keys[2];   ///< Merge passes go to and fro.
  float* soft_scores;  ///< By row.
  Box* boxes;          ///< By rank, as are the next seven.
  Tag* tags;
  Rotated* shapes;
  float* scores;  ///< Only where boxes are given back.
  Group* groups;
  Verdict* verdicts;
  uint32_t* keepers;  ///< The rank of the best kept box that suppresses this one, or its own. See also cuda_link.cuh.
  uint32_t* emitted;  ///< The row if it is in the answer, or kNone.
  uint32_t* kept_masks;   ///< A word a strip.
  uint32_t* span_counts;  ///< The kept boxes of each span, from a frame's first chunk on.
  Bucket* buckets;        ///< The grid: a bucket a slot.
  uint32_t* entries;      ///< The grid: four ranks a slot.
  uint32_t* class_table;  ///< With `max_per_class`: two a slot.
  uint32_t* matrix;       ///< kMatrixWords a frame.
  StripCensus* censuses;  ///< By strip of rows.
  FrameState* frames;
};

/// What the kernels of an unsized plan tell each other.
struct Control {
  cuda::Progress progress[2];  ///< For the launches before and after soft NMS.
  Extent extent;               ///< Of the frames that need phases.

  WINNOW_SHARED void reset() {
    for (cuda::Progress& each : progress) each.tasks_begun = each.tasks_done = each.stopped = 0;
    extent = {};
  }
};

/// What the kernel that learns a frame's rows needs, to enter it in an unsized plan.
struct Intake {
  Frame* frames;
  Control* control;
  uint32_t small_rows;
  Features features;
};

/// A plan is sized if the host knows each frame's rows. An unsized one has room for the most that they can be.
struct Plan {
  static constexpr uint32_t kInlineFrames = 4;

  uint32_t frame_count;
  uint32_t small_rows;  ///< Unsized: a plain frame of up to this many rows needs no phases.
  bool is_long;         ///< It may take more than milliseconds, and so listens for a stop.
  bool uses_matrix;     ///< The kernel `matrix` runs in place of the phases.
  Stage stage;
  Features features;
  Extent extent;
  Control* control;   ///< Null if it is sized.
  Schedule schedule;  ///< Only of a sized plan.
  cuda::Signals signals;
  Scratch scratch;
  Frame* frame_table;  ///< In device memory. Null if the frames travel with the launch, below.
  Frame inline_frames[kInlineFrames];

  Intake intake() const { return {frame_table, control, small_rows, features}; }
  WINNOW_SHARED bool is_sized() const { return control == nullptr; }
  WINNOW_SHARED const Frame* frames() const { return frame_table != nullptr ? frame_table : inline_frames; }
};

}  // namespace winnow::suppression
