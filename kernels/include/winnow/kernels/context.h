#pragma once

// Where kernels run. A context holds the memory that its calls reuse, so that steady traffic allocates nothing on
// the device. It serves one call at a time: give each thread its own.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "winnow/device_info.h"
#include "winnow/error.h"

struct CUstream_st;

namespace winnow {

/// Asked now and then during long work. Once it returns true the call throws an Error with Code::kCancelled.
using StopCheck = std::function<bool()>;

/// How NMS finds the boxes that might suppress a box. The answer never depends on it.
enum class NmsStrategy {
  kAuto,      ///< The faster one for the frame, or on the GPU a bit matrix for up to four frames of 1,024.
  kAllPairs,  ///< Look at every better box that is still standing.
  kGrid,      ///< Look at those of similar size nearby.
};

template <>
inline constexpr auto kNames<NmsStrategy> = names("auto", "all_pairs", "grid");

struct ContextOptions {
  /// A buffer that a large call grew past this is given back when that call ends.
  size_t retained_bytes = size_t{256} << 20;
  NmsStrategy nms_strategy = NmsStrategy::kAuto;
  /// CUDA only: fill BatchReport's stage times from events, at a few microseconds a batch.
  bool time_stages = false;
  /// CUDA only: this context's kernels get free multiprocessors before those of other contexts.
  bool high_priority = false;
  /// CUDA only: they get them before those of ordinary contexts, but after those with `high_priority`.
  bool raised_priority = false;
  /// CPU only: a call shares its frames or images among this many threads, of which the caller's is one. The others
  /// sleep between calls. A task with `admit` or `admit_masks` has that step on the caller's alone.
  size_t threads = 1;
};

class CpuContext {
 public:
  explicit CpuContext(const ContextOptions& options = {});
  CpuContext(CpuContext&&) noexcept;
  CpuContext& operator=(CpuContext&&) noexcept;
  ~CpuContext();

  class State;
  State& state() { return *state_; }

 private:
  std::unique_ptr<State> state_;
};

/// The instruction set that the CPU kernels use on this machine, such as "AVX2".
std::string cpu_target();

/// A cudaStream_t. Null is the legacy default stream.
using CudaStream = CUstream_st*;

/// Device memory that a queued call may use as it likes, until the stream has passed that call. It needs no alignment
/// and no contents, and one stream's calls may share it.
struct Workspace {
  void* data = nullptr;
  size_t bytes = 0;
  std::optional<int> device{};  ///< Of it, the stream and the arrays. Unset, the thread's current one.
};

/// A CUDA error after which nothing in this process can be trusted to use the GPU.
class DeviceFault : public Error {
 public:
  explicit DeviceFault(const std::string& message) : Error(Code::kInternal, message) {}
};

/// What a CudaContext's latest call did on the device.
struct BatchReport {
  int launches = 0;
  /// With `time_stages`. A small batch is read and written in place over the bus, inside its kernel time.
  double upload_seconds = 0;
  double kernel_seconds = 0;
  double download_seconds = 0;
};

struct HeldMemory {
  size_t device_bytes = 0;
  size_t pinned_bytes = 0;
};

/// One stream, with its pinned and device buffers. Calls on it throw DeviceFault if the GPU fails, and an Error with
/// Code::kResourceExhausted, after which the context still works, if memory runs out.
class CudaContext {
 public:
  /// Throws an Error with Code::kUnavailable that says why, if the device cannot be used.
  explicit CudaContext(int device = 0, const ContextOptions& options = {});
  CudaContext(CudaContext&&) noexcept;
  CudaContext& operator=(CudaContext&&) noexcept;
  ~CudaContext();

  BatchReport last_batch() const;
  HeldMemory held_memory() const;
  /// Frees the buffers of each kind of which it holds more than `most`. Freeing waits for the whole device.
  void trim(const HeldMemory& most = {});

  class State;
  State& state() { return *state_; }

 private:
  std::unique_ptr<State> state_;
};

/// Page-locks host memory while it lives, so that a CudaContext uploads large arrays in it, and small ones that
/// adjoin, with no staging copy. Make and destroy it while no call reads that memory; either takes milliseconds.
class PinnedMemory {
 public:
  /// Throws an Error with Code::kUnavailable if CUDA refuses.
  PinnedMemory(void* data, size_t bytes, int device = 0);
  PinnedMemory(const PinnedMemory&) = delete;
  PinnedMemory& operator=(const PinnedMemory&) = delete;
  ~PinnedMemory();

 private:
  void* data_;
  int device_;
};

/// The GPU that this thread last chose, through any copy of the CUDA runtime; otherwise 0.
int current_device();

/// Why `device` cannot be used, in one line, or nothing if it can. Safe without a GPU, a driver or a CUDA build.
std::optional<std::string> why_no_cuda(int device = 0);

DeviceInfo describe_device(int device = 0);

/// The memory that no process has taken.
size_t free_device_bytes(int device = 0);

/// Returns when the work on a stream is done.
void synchronize(int device, CudaStream stream);

/// Names a span of this thread's time for Nsight. Costs nothing without a profiler.
class TraceRange {
 public:
  explicit TraceRange(const char* name);
  TraceRange(const TraceRange&) = delete;
  TraceRange& operator=(const TraceRange&) = delete;
  ~TraceRange();
};

}  // namespace winnow
