#pragma once

// What the host tells the NMS kernel.
//
// One launch runs a batch through a list of phases. A phase is a number of tasks, and a task is one block's work on
// one frame: a chunk of 256 boxes, or a tile of 32. Blocks take tasks in the order in which they start, and
// wait only for earlier tasks, so nothing can deadlock however few blocks the GPU runs at once.

#include <cuda_runtime_api.h>

#include <cstdint>

#include "cuda/signals.h"
#include "nms/grid.h"
#include "nms/group.h"
#include "nms/rows.h"
#include "nms/rules.h"

namespace winnow::suppression {

inline constexpr uint32_t kChunk = 256;  ///< Also the threads of a block.
inline constexpr uint32_t kTile = 32;
inline constexpr uint32_t kTilesPerChunk = kChunk / kTile;
inline constexpr uint32_t kNone = UINT32_MAX;
inline constexpr uint32_t kMatrixChunks = 4;
inline constexpr uint32_t kMatrixRows = kMatrixChunks * kChunk;  ///< The most for which a bit matrix pays.
inline constexpr uint32_t kMatrixWords = kMatrixRows * kMatrixRows / kTile;
inline constexpr uint32_t kCountedRows = 2048;  ///< The most that are ranked without a sort.

enum class Step : uint8_t {
  kLoad,    ///< Read and check the rows; sort each chunk.
  kCensus,  ///< Count the candidates. It runs beside the first kMerge.
  kMerge,   ///< Merge sorted runs. A frame's last pass puts its boxes in rank order.
  // For a few small frames, in place of all that follows.
  kFillMatrix,
  kResolveMatrix,
  // Only if a frame uses the grid.
  kCountCells,
  kAllotCells,
  kFillCells,
  kDecide,  ///< Keep or suppress. Soft frames are decided by a kernel of their own, before it.
  // Only if a frame merges.
  kEnclose,
  kWeigh,
  // Only if a frame has `max_per_class`.
  kKeyByClass,
  kMergeByClass,
  kCapClasses,
  kEmit,        ///< Write the kept rows and the summary.
  kEmitKeeper,  ///< Only if a frame asks for it.
};

struct Phase {
  uint32_t first_task;
  uint32_t needs_tasks;  ///< It starts once this many are done.
  Step step;
  uint8_t pass;
  uint8_t tasks_per_chunk;
};

/// Of a tile after kLoad, and of its frame after kCensus.
struct Census {
  uint32_t candidates;
  uint32_t dropped;
  uint32_t refusal;  ///< The first refused row, times kFaultCount, plus its Fault; or kNone.
};

struct Summary {
  Census census;
  uint32_t kept;
  uint32_t truncated;
};

struct Frame {
  Input input;
  uint32_t first_chunk;  ///< Every frame has at least one.
  uint32_t first_slot;   ///< Into the arrays of Scratch. A multiple of kTile.
  uint32_t max_candidates, max_per_class, max_output;
  uint8_t merge_passes;  ///< At least 1.
  uint8_t merge_ways;
  bool use_grid;
  bool finds_keepers;
  int64_t* indices;
  int64_t* keeper;  ///< May be null, as may the overlap, and the boxes and scores together.
  float* overlap;
  float* boxes;
  float* scores;
  Summary* summary;
};

struct alignas(16) Tag {
  int64_t label;
  float iou_threshold;
  uint32_t row;
};

/// What a box means to the boxes after it.
enum class Standing : uint8_t { kUndecided, kSuppresses, kHarmless };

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
  uint64_t* keys[2];  ///< Merge passes go to and fro.
  Box* boxes;         ///< By rank, as are the next seven.
  Tag* tags;
  Rotated* shapes;
  float* scores;  ///< Only where boxes are given back.
  Group* groups;
  Standing* standings;
  uint32_t* keepers;      ///< The rank of the best kept box that suppresses this one, or its own.
  uint32_t* emitted;      ///< The row if it is in the answer, or kNone.
  uint32_t* kept_masks;   ///< A word a tile.
  Bucket* buckets;        ///< The grid: a bucket a slot.
  uint32_t* entries;      ///< The grid: four ranks a slot.
  uint32_t* class_table;  ///< With `max_per_class`: two a slot.
  uint32_t* matrix;       ///< kMatrixWords at each frame's first chunk.
  Census* censuses;       ///< By tile of rows.
  FrameState* frames;
};

struct Plan {
  static constexpr uint32_t kInlineFrames = 4;
  static constexpr uint32_t kMaxPhases = 21;  ///< 2^28 rows take 5 passes to merge.

  uint32_t frame_count, chunk_count, task_count, phase_count;
  bool merge_by_tile;  ///< In one pass, a tile a task: more work in all, but sooner done while the GPU has room.
  bool listens_for_stop;
  Phase phases[kMaxPhases];
  cuda::Signals signals;
  Scratch scratch;
  const Frame* frame_table;  ///< In device memory. Null if the frames travel with the launch, below.
  Frame inline_frames[kInlineFrames];

  WINNOW_SHARED const Frame* frames() const { return frame_table != nullptr ? frame_table : inline_frames; }
};

/// For a rule of rules.h that covers every frame.
template <class Rule>
cudaError_t launch(const Plan& plan, cudaStream_t stream);

/// Takes no notice of the plan's phases.
cudaError_t launch_soften(const Plan& plan, cudaStream_t stream);

}  // namespace winnow::suppression
