#pragma once

// Non-maximum suppression. Every function here gives the same answer, bit for bit, and leaves its input alone.

#include <cstdint>
#include <span>
#include <vector>

#include "winnow/kernels/context.h"
#include "winnow/nms.h"

namespace winnow {

/// The most rows that one call takes, over all its frames.
inline constexpr size_t kMaxNmsRows = size_t{1} << 28;

/// Throw what `nms` would for options out of range and for arrays whose lengths disagree. They read no rows.
void check(const NmsOptions& options);
void check(const NmsFrame& frame, BoxFormat format = BoxFormat::kXyxy);

/// On the calling thread. Throws on bad input.
NmsResult nms(CpuContext& context, const NmsFrame& frame, const NmsOptions& options, const StopCheck& stop = {});

struct NmsTask {
  NmsFrame frame;
  const NmsOptions* options = nullptr;
};

/// On the context's threads. A frame with bad input fails alone.
std::vector<Outcome<NmsResult>> nms_frames(CpuContext& context, std::span<const NmsTask> tasks,
                                           const StopCheck& stop = {});

/// Frames in host memory, of any sizes and options, in one launch, or three if any is soft. Rotated, `ios`, soft and
/// `merge_connected` frames have launches of their own. A frame with bad input fails alone.
std::vector<Outcome<NmsResult>> nms(CudaContext& context, std::span<const NmsTask> tasks, const StopCheck& stop = {});

/// The distance in elements from one row, or one coordinate of a box, to the next.
struct NmsStrides {
  std::optional<int64_t> box{};  ///< Unset, the numbers of one box.
  int64_t coordinate = 1;
  int64_t score = 1;
  int64_t label = 1;
};

/// A frame in device memory, but for its tiles, with device memory for its answer.
struct ResidentNmsTask {
  NmsTask task;
  NmsStrides strides{};
  int64_t* indices = nullptr;  ///< Room for one a row. The first `NmsCounts::kept` are written.
  int64_t* keeper = nullptr;   ///< One a row, with `return_keeper`.
  float* boxes = nullptr;      ///< If `gives_boxes`: room for a box and a score a row, written as `indices` is.
  float* scores = nullptr;
  float* overlap = nullptr;  ///< One a row, with `return_overlap`.
};

struct NmsCounts {
  int64_t kept = 0;
  int64_t dropped = 0;
  bool truncated = false;
  WarningSet warnings = 0;
};

/// Runs after the work already on `stream`, and returns once the answers are written.
std::vector<Outcome<NmsCounts>> nms_resident(CudaContext& context, std::span<const ResidentNmsTask> tasks,
                                             CudaStream stream, const StopCheck& stop = {});

}  // namespace winnow
