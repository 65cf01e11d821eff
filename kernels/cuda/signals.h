#pragma once

// The few words through which a running kernel's blocks hear from each other, from the host and from the kernel before.

#include <cstdint>

namespace winnow::cuda {

/// In device memory. Zero between launches: the last block of each puts it back.
struct Progress {
  // A cache line apart, since every block writes or polls each.
  uint32_t tasks_begun, gap[31];
  uint32_t tasks_done, second_gap[31];
  uint32_t stopped;  ///< A copy of `*Signals::stop` that is cheap to read.
};

/// With kEarly a kernel may start while the one before it still runs, which hides a microsecond or two. It must then
/// call `await_previous_kernel` in every block, before it touches anything that earlier kernels of its call write.
enum class Start { kInOrder, kEarly };

struct Signals {
  Progress* progress;
  uint32_t* stop;   ///< In pinned memory, or null. The host sets it to end the launch early.
  uint32_t* ended;  ///< In pinned memory, or null. The kernel sets it once all that it wrote is visible.
};

}  // namespace winnow::cuda
