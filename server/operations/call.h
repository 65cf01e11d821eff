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
  std::shared_ptr<const void> owner{};  ///< Keeps them there.
  size_t own_bytes = 0;                 ///< In the server's own memory.
  size_t shared_bytes = 0;              ///< In a client's, which may change at any time.
  bool is_pinned = false;               ///< Most of them reach the GPU with no staging copy.
  size_t result_room_bytes = 0;         ///< Of shared memory, for results that then need no place in the reply.
};

/// What every call is made with, besides its arrays and options.
struct CallSetting {
  const Config& config;
  Metrics& metrics;
  Storage storage{};
};

/// Checked arrays and options, and the room for their answer. A subclass's constructor throws on bad input, adds to
/// `terms.bytes`, sets `terms.size` and `work_bytes_`, and may call `prefer_gpu_from`.
class Call : public Job {
 public:
  /// If not, it runs on the CPU whatever the server's backend, and `run_batch` is never called.
  virtual bool can_use_gpu() const { return true; }

  /// Throws if it fails.
  virtual void run(CpuContext& context, const StopCheck& stop) = 0;

  /// Runs `batch`, whose calls are all of this one's class, as Executor::run does.
  virtual Failures run_batch(std::span<Job* const> batch, CudaContext& context, const StopCheck& stop) = 0;

  /// Once, when the backend is known.
  void assign_to(Backend backend) {
    terms.backend = backend;
    if (backend == Backend::kCuda) terms.size = gpu_size_.value_or(terms.size);
  }

  /// Roughly how long the CPU would take. Unset if a flag has chosen the backend.
  std::optional<Seconds> cpu_time() const { return cpu_time_; }

  // A call's memory is reserved for one stage at a time. Each throws as Reservation::resize does.
  void reserve_for_queue() { room_.resize(own_bytes()); }
  /// `found_bytes` is what the work has found that it needs besides. The GPU stages a copy of the call.
  void reserve_for_work(size_t found_bytes = 0) {
    room_.resize(own_bytes() + (terms.backend == Backend::kCuda ? terms.bytes : 0) + work_bytes_ + found_bytes);
  }
  void reserve_for_reply(size_t reply_bytes) { room_.resize(std::max(own_bytes(), reply_bytes)); }

 protected:
  explicit Call(const CallSetting& setting)
      : config_(setting.config), metrics_(setting.metrics), storage_(setting.storage) {
    terms.bytes = storage_.own_bytes + storage_.shared_bytes;
  }

  void prefer_gpu_from(const GpuThreshold& threshold, size_t amount, Seconds cpu_time) {
    if (amount >= static_cast<size_t>(threshold.amount)) terms.backend = Backend::kCuda;
    if (!threshold.is_explicit) cpu_time_ = cpu_time;
  }

  const Config& config_;
  Metrics& metrics_;
  const Storage storage_;
  size_t work_bytes_ = 0;         ///< The most that running it and writing its response take, beyond `terms.bytes`.
  std::optional<Size> gpu_size_;  ///< If it is a smaller job there.

 private:
  size_t own_bytes() const { return terms.bytes - storage_.shared_bytes; }

  std::optional<Seconds> cpu_time_;
  Reservation room_;
};

/// Throws unless `value` is within the limit that `flag` sets.
inline void check_limit(size_t value, int64_t limit, const char* unit, const char* flag) {
  if (value > static_cast<size_t>(limit))
    throw Error(Code::kResourceExhausted, concat(value, " ", unit, " are more than ", flag, " ", limit));
}

}  // namespace winnow::server
