#pragma once

// What Nms and Detect share: the limits on boxes, and how much work they may be.

#include "operations/call.h"
#include "winnow/nms.h"

namespace winnow::server {

/// What a frame's messages and result cost besides their arrays.
inline constexpr size_t kFrameOverheadBytes = 512;

/// The most that the kernels' scratch takes for a box of a call's largest frame.
inline constexpr size_t kScratchBytesPerBox = 288;
/// The most that a box takes in a result and its message together.
inline constexpr size_t kResultBytesPerBox = 80;

/// Throws if one frame has too many. `unit` is what to call them.
void check_boxes_limit(size_t boxes, const NmsOptions& options, const Limits& limits, const char* unit);

/// The work of a call's frames, in boxes of plain greedy NMS.
class Effort {
 public:
  void add_frames(size_t frames, size_t boxes_each, const NmsOptions& options);

  /// On the usual input, for choosing a backend.
  size_t usual() const { return usual_; }

  /// On the worst input, so that no call holds up those that are smaller. At most Size::kLarge.
  Size worst_size() const;

  /// Whether even the usual input takes the CPU longer than a time slice.
  bool is_long() const;

  size_t most_boxes() const { return most_boxes_; }

 private:
  size_t usual_ = 0;
  size_t worst_ = 0;
  size_t most_boxes_ = 0;
};

/// Returns a kernel's error. Shapes and options have been checked by then, so an invalid argument is a row.
Error counting_rejected_row(const Error& error, Metrics& metrics);

}  // namespace winnow::server
