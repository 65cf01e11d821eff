#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "common/arena.h"
#include "common/direct_uploads.h"
#include "cuda/queue.h"
#include "cuda/state.h"
#include "winnow/array.h"

namespace winnow::cuda {

/// What a batch needs. The bytes are sums of `Arena::room_for`.
struct BatchSize {
  std::vector<ArrayView> inputs{};  ///< Each array that the batch will `put`.
  std::vector<Stripes> stripes{};   ///< For the inputs that are read only in part.
  size_t output_bytes = 0;
  MemoryPlan plan{};  ///< A dry run of the planner on this measures its memory.
  size_t flag_count = 0;
  /// In place, kernels use the pinned buffer directly, which saves a copy's fixed cost. For a little data touched once.
  size_t most_bytes_read_in_place = 0;
  bool write_in_place = false;
  bool adds_to_report = false;  ///< It is the second batch of one call.
};

/// Where kernels write something, and where the host finds it after `Batch::wait`.
template <class T>
struct Output {
  T* device = nullptr;
  const T* host = nullptr;
};

/// One trip to the GPU and back, around the device core: `put` the inputs, plan with `memory_plan`, queue the plan
/// after `start_kernels`, then `wait`. If it is left by an exception, it drains the stream, so that the buffers are
/// safe to use again.
class Batch {
 public:
  /// On the context's own stream, unless the caller has one. Throws if that is being captured in a graph.
  Batch(CudaContext& context, const BatchSize& size, std::optional<cudaStream_t> stream = std::nullopt);
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;
  ~Batch();

  /// Copies from the host, and returns the address at which kernels will find it. Kernels never read the caller's own
  /// memory, so a caller that changes it meanwhile cannot make two reads disagree.
  ArrayView put(const ArrayView& host);

  /// Call this once. Its tables must be written before any later `put`.
  MemoryPlan memory_plan();

  template <class T>
  Output<T> output(size_t count) {
    const T* host = outputs_.take<T>(count);
    return {reinterpret_cast<T*>(device_outputs_ + (reinterpret_cast<const std::byte*>(host) - host_outputs_)), host};
  }

  /// Where the host finds an output after `wait`.
  template <class T>
  const T* on_host(const T* device) const {
    return reinterpret_cast<const T*>(host_outputs_ + (reinterpret_cast<const std::byte*>(device) - device_outputs_));
  }

  /// A word of pinned memory, now zero, that a kernel may set.
  uint32_t* flag() { return &(*flags_++ = 0); }

  /// The signals for one kernel. The batch's last kernel also gets `ended`, for which `flag_count` must allow.
  Signals signals(bool is_last);

  Queue start_kernels();

  /// Downloads the outputs and returns when they are there. Throws if `stop` ended the work early.
  void wait(const StopCheck& stop);

  /// Ends the batch while its latest kernels still run. They must use none of its pinned memory.
  void leave_running();

 private:
  void mark_stage(size_t stage);
  void begin_upload();
  void upload_through(size_t end);
  bool await_stream(const StopCheck& stop);
  bool kernel_ends_soon() const;

  CudaContext::State& state_;
  const DeviceScope device_;
  const DirectUploads direct_;
  const size_t table_bytes_;
  const bool writes_in_place_;
  bool reads_in_place_;
  cudaStream_t stream_;
  Arena inputs_, outputs_;
  std::byte* direct_inputs_;
  std::byte* scratch_;
  bool uses_device_memory_;
  std::byte* host_inputs_;
  std::byte* host_outputs_;
  std::byte* device_inputs_;
  std::byte* device_outputs_;
  uint32_t* flags_;
  uint32_t* kernel_ended_ = nullptr;
  size_t uploaded_bytes_ = 0;
  bool upload_began_ = false;
  bool ended_ = false;
  std::optional<TraceRange> trace_;
};

}  // namespace winnow::cuda
