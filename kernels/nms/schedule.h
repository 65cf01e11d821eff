#pragma once

// The order of the NMS kernel's work, as a pure function of a batch's options and size. The host calls it where it
// knows the frames' rows, and the kernel where only the device does.
//
// A schedule is a list of phases. A phase is a number of tasks, and a task is one block's work on one frame: a chunk
// of 256 boxes, or a strip of 32. Blocks take tasks in order, and wait only for earlier ones, so nothing can deadlock
// however few blocks the GPU runs at once.

#include <cstdint>

#include "common/order.h"

namespace winnow::suppression {

inline constexpr uint32_t kChunk = 256;  ///< Also the threads of a block.
inline constexpr uint32_t kStrip = 32;
inline constexpr uint32_t kStripsPerChunk = kChunk / kStrip;
/// A longer frame has its kept boxes counted by spans of this many rows, so that no task sums more than one span.
inline constexpr uint32_t kSpanRows = 1 << 18;

/// The most chunks in a batch, counting one for an empty frame. It keeps the number of tasks within a grid's size.
inline constexpr uint32_t kMostChunks = 1 << 24;

// Tuning.
inline constexpr uint32_t kSortByStripUpToChunks = 256;
inline constexpr uint32_t kMostSortWays = 20;

enum class Step : uint8_t {
  kLoad,    ///< Read and check the rows; sort each chunk.
  kCensus,  ///< Count the candidates. It runs beside the first kSort.
  kSort,    ///< Merge sorted runs. A frame's last pass puts its boxes in rank order.
  // Only if a frame uses the grid.
  kCountCells,
  kAllotCells,
  kFillCells,
  kDecide,  ///< Keep or suppress; or link, for a method that `links`.
  // Only if a frame merges or links.
  kEnclose,
  kWeigh,
  // Only if a frame is soft. The kernel soften runs after the first two.
  kKeyByGroup,
  kSortByGroup,
  kKeyByScore,
  kSortByScore,
  kKeepTaken,
  // Only if a frame has `max_per_class`.
  kKeyByClass,
  kSortByClass,
  kCapClasses,
  kCountSpans,  ///< Only if a frame has several.
  kEmit,        ///< Write the kept rows and the summary.
  kEmitKeeper,  ///< Only if a frame asks for it. The last step.
};

WINNOW_SHARED bool is_sort(Step step) {
  return step == Step::kSort || step == Step::kSortByGroup || step == Step::kSortByScore || step == Step::kSortByClass;
}

/// What any frame of a batch asks for.
struct Features {
  uint32_t grid_from_rows;
  bool caps_classes;
  bool gives_keepers;
  bool gives_boxes;
  bool encloses;
  bool weighs;
  bool softens;
  bool rotates;
  bool needs_any_overlap;  ///< The rule UprightIou will not do.
};

struct Extent {
  uint32_t chunks;     ///< Of all frames.
  uint32_t most_rows;  ///< Of one.
};

/// Soft NMS is a kernel of its own, which splits the phases between two launches. As a phase it would keep the blocks
/// of later phases waiting, and with them the GPU, for as long as it takes.
enum class Stage : uint8_t { kWhole, kBeforeSoft, kAfterSoft };

WINNOW_SHARED constexpr uint32_t chunks_for(uint32_t rows) { return rows == 0 ? 1 : divide_up(rows, kChunk); }

struct Sorting {
  uint8_t passes;
  uint8_t ways;  ///< The runs that a pass merges into one.
};

/// The merge sort of a frame's chunks: the fewest passes, each merging the fewest runs that will do.
WINNOW_SHARED constexpr Sorting sorting_for(uint32_t rows) {
  const uint32_t runs = chunks_for(rows);
  Sorting sorting{1, 1};
  for (uint32_t reach = kMostSortWays; reach < runs; reach *= kMostSortWays) ++sorting.passes;
  for (;; ++sorting.ways) {
    uint32_t reach = 1;
    for (int pass = 0; pass < sorting.passes; ++pass) reach *= sorting.ways;
    if (reach >= runs) return sorting;
  }
}

struct Phase {
  uint32_t first_task;
  uint32_t tasks_awaited;  ///< This phase may start once this many tasks have finished.
  Step step;
  uint8_t pass;
  uint8_t tasks_per_chunk;
};

struct Schedule {
  /// Every step, with the two sorts of a stage at their longest.
  static constexpr uint32_t kMostPhases =
      static_cast<uint32_t>(Step::kEmitKeeper) + 1 + 2 * (sorting_for(UINT32_MAX - kChunk).passes - 1);

  uint32_t task_count, phase_count;
  bool sorts_by_strip;  ///< In one pass, a strip a task: more work in all, but sooner done while the GPU has room.
  Phase phases[kMostPhases];

  WINNOW_SHARED void list(const Features& features, const Extent& extent, Stage stage) {
    task_count = phase_count = 0;
    sorts_by_strip = extent.chunks <= kSortByStripUpToChunks;
    const uint8_t sort_passes = sorts_by_strip ? 1 : sorting_for(extent.most_rows).passes;
    const auto then = [&](Step step, bool is_wanted = true) { add(step, is_wanted ? 1 : 0, extent.chunks); };
    const auto then_sort = [&](Step keying, Step sort, bool is_wanted) {
      then(keying, is_wanted);
      add(sort, is_wanted ? sort_passes : 0, extent.chunks);
    };
    if (stage == Stage::kAfterSoft) {
      then_sort(Step::kKeyByScore, Step::kSortByScore, true);
      then(Step::kKeepTaken);
    } else {
      then(Step::kLoad);
      then_sort(Step::kCensus, Step::kSort, true);
      const bool uses_grid = extent.most_rows >= features.grid_from_rows;
      then(Step::kCountCells, uses_grid);
      then(Step::kAllotCells, uses_grid);
      then(Step::kFillCells, uses_grid);
      then(Step::kDecide);
      then(Step::kEnclose, features.encloses);
      then(Step::kWeigh, features.weighs);
      if (stage == Stage::kBeforeSoft) return then_sort(Step::kKeyByGroup, Step::kSortByGroup, true);
    }
    then_sort(Step::kKeyByClass, Step::kSortByClass, features.caps_classes);
    then(Step::kCapClasses, features.caps_classes);
    then(Step::kCountSpans, extent.most_rows > kSpanRows);
    then(Step::kEmit);
    then(Step::kEmitKeeper, features.gives_keepers);
  }

  WINNOW_SHARED Phase phase_of(uint32_t task) const {
    uint32_t index = 0;
    while (index + 1 < phase_count && phases[index + 1].first_task <= task) ++index;
    return phases[index];
  }

 private:
  WINNOW_SHARED void add(Step step, uint8_t passes, uint32_t chunks) {
    const bool by_strip = step == Step::kDecide || (sorts_by_strip && is_sort(step));
    const uint8_t tasks_per_chunk = by_strip ? kStripsPerChunk : 1;
    for (uint8_t pass = 0; pass < passes; ++pass) {
      const uint32_t awaited = step == Step::kSort && pass == 0 ? chunks : task_count;
      phases[phase_count++] = {task_count, awaited, step, pass, tasks_per_chunk};
      task_count += chunks * tasks_per_chunk;
    }
  }
};

}  // namespace winnow::suppression
