#pragma once

// What Nms, Detect and Fuse share: the limits on boxes, and estimates of their work.

#include "operations/call.h"
#include "winnow/nms.h"

namespace winnow::server {

/// What a frame's messages and result cost besides their arrays.
inline constexpr size_t kFrameOverheadBytes = 512;

/// The most that the kernels' scratch takes for a box of a call's largest frame.
inline constexpr size_t kScratchBytesPerBox = 288;
/// The most that a box takes in a result and its message together.
inline constexpr size_t kResultBytesPerBox = 80;

/// Throws if one frame has too many boxes. `unit` is what the error calls them.
void check_boxes_limit(size_t boxes, const NmsOptions& options, const Limits& limits, const char* unit);

/// The work of a call's frames, in boxes of plain greedy NMS.
class NmsWork {
 public:
  void add_frames(size_t frames, size_t boxes_each, const NmsOptions& options);

  /// The work that the usual input takes, which chooses the backend.
  size_t usual() const { return usual_; }

  /// The size of the job on the worst input, so that no call holds up smaller ones. At most Size::kLarge.
  Size worst_size() const;

  /// The size of a job that does this work on so many bytes. It is long if even the usual input outlasts a time slice.
  Size job_size(size_t bytes) const;

  size_t most_boxes() const { return most_boxes_; }

 private:
  size_t usual_ = 0;
  size_t worst_ = 0;
  size_t most_boxes_ = 0;
};

/// Counts a kernel's error as a rejected row if it is one, and returns it. Shapes and options are checked before a
/// kernel runs, so an invalid argument there is always a row.
Error counting_rejected_row(const Error& error, Metrics& metrics);

}  // namespace winnow::server
