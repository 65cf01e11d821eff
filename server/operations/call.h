#pragma once

#include "config.h"
#include "memory.h"
#include "metrics.h"
#include "scheduler/job.h"

namespace winnow::server {

/// The CPU reads this many bytes in about 100 us.
inline constexpr size_t kTinyCallBytes = size_t{512} << 10;

/// Calls with more bytes than this are large, whatever their operation.
inline constexpr size_t kLargeCallBytes = size_t{4} << 20;

/// Calls with more bytes than this take the CPU tens of milliseconds to read.
inline constexpr size_t kLongCallBytes = size_t{64} << 20;

inline Size size_by_bytes(size_t bytes) {
  return bytes > kLongCallBytes ? Size::kLong : bytes > kLargeCallBytes ? Size::kLarge : Size::kTiny;
}

/// Where a call's arrays lie.
struct Storage {
  std::shared_ptr<const void> owner{};  ///< Keeps the arrays alive.
  size_t own_bytes = 0;                 ///< Bytes in the server's own memory.
  size_t shared_bytes = 0;              ///< Bytes in a client's memory, which may change at any time.
  bool is_pinned = false;               ///< Most of the bytes reach the GPU with no staging copy.
  size_t result_room_bytes = 0;         ///< Shared memory for results, which then need no place in the reply.
};

/// What every call is made with, besides its arrays and options.
struct CallEnvironment {
  const Config& config;
  Metrics& metrics;
  Storage storage{};
};

/// Checked arrays and options, and the room for their answer. A subclass's constructor throws on bad input, adds to
/// `spec.bytes`, and sets `spec.size` and `work_bytes_`.
class Call : public Job {
 public:
  /// Whether this is a GpuCall. Any other call runs on the CPU, whatever the server's backend.
  virtual bool can_use_gpu() const { return false; }

  /// Runs the call on the CPU. Throws if it fails.
  virtual void run(CpuContext& context, const StopCheck& stop) = 0;

  /// The router calls this once, with its choice.
  void assign_to(Backend backend) {
    spec.backend = backend;
    if (backend == Backend::kCuda) spec.size = gpu_size_.value_or(spec.size);
  }

  /// Roughly how long the CPU would take. Unset if a flag has chosen the backend.
  std::optional<Seconds> cpu_time() const { return cpu_time_; }

  // A call's memory is reserved for one stage at a time. Each throws as Reservation::resize does.
  void reserve_for_queue() { reservation_.resize(own_bytes()); }
  /// `found_bytes` is what the work has found that it needs besides. The GPU stages a copy of the call.
  void reserve_for_work(size_t found_bytes = 0) {
    reservation_.resize(own_bytes() + (spec.backend == Backend::kCuda ? spec.bytes : 0) + work_bytes_ + found_bytes);
  }
  void reserve_for_reply(size_t reply_bytes) { reservation_.resize(std::max(own_bytes(), reply_bytes)); }

 protected:
  explicit Call(const CallEnvironment& environment)
      : config_(environment.config), metrics_(environment.metrics), storage_(environment.storage) {
    spec.bytes = storage_.own_bytes + storage_.shared_bytes;
  }

  const Config& config_;
  Metrics& metrics_;
  const Storage storage_;
  size_t work_bytes_ = 0;         ///< The most that running it and writing its response take, beyond `spec.bytes`.
  std::optional<Size> gpu_size_;  ///< The job's size on the GPU, if that is smaller than on the CPU.
  std::optional<Seconds> cpu_time_;

 private:
  size_t own_bytes() const { return spec.bytes - storage_.shared_bytes; }

  Reservation reservation_;
};

/// A call whose operation has GPU kernels too.
class GpuCall : public Call {
 public:
  bool can_use_gpu() const final { return true; }

  /// Runs `batch`, whose calls are all of this one's class, as Executor::run does.
  virtual Failures run_batch(std::span<Job* const> batch, CudaContext& context, const StopCheck& stop) = 0;

 protected:
  using Call::Call;

  /// Asks for the GPU if `amount` of work reaches the threshold. `cpu_time` is what the CPU would take instead.
  void prefer_gpu_from(const GpuThreshold& threshold, size_t amount, Seconds cpu_time) {
    if (amount >= static_cast<size_t>(threshold.amount)) spec.backend = Backend::kCuda;
    if (!threshold.is_explicit) cpu_time_ = cpu_time;
  }
};

/// Throws unless `value` is within the limit that `flag` sets.
inline void check_limit(size_t value, int64_t limit, const char* unit, const char* flag) {
  if (value > static_cast<size_t>(limit))
    throw Error(Code::kResourceExhausted, concat(value, " ", unit, " are more than ", flag, " ", limit));
}

}  // namespace winnow::server
