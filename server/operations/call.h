#pragma once

#include "config.h"
#include "memory.h"
#include "metrics.h"
#include "operations/operation.h"
#include "scheduler/job.h"

namespace winnow::server {

/// Calls with more bytes than this are large, whatever their operation.
inline constexpr size_t kLargeCallBytes = size_t{4} << 20;

/// Calls with more bytes than this take the CPU tens of milliseconds to read.
inline constexpr size_t kLongCallBytes = size_t{64} << 20;

inline Size size_by_bytes(size_t bytes) {
  return bytes > kLongCallBytes ? Size::kLong : bytes > kLargeCallBytes ? Size::kLarge : Size::kTiny;
}

/// A checked request and the room for its answer: the adapter between one RPC and its kernels. Each subclass also has
///   Request, Response and kOperation;
///   a constructor from (Request&&, const Config&, Metrics&) that throws on a bad request and sets `terms.bytes`,
///   `terms.size`, `work_bytes_` and, to the faster one, `terms.backend`;
///   `void write(Response&)`, for after it has run, which frees the results as it copies them.
class Call : public Job {
 public:
  Operation operation() const { return static_cast<Operation>(terms.operation); }

  /// Throws if it fails.
  virtual void run(CpuContext& context, const StopCheck& stop) = 0;

  /// Runs `batch`, whose calls are all of this one's class, as Executor::run does.
  virtual Failures run_batch(std::span<Job* const> batch, CudaContext& context, const StopCheck& stop) = 0;

  // A call's memory is reserved for one stage at a time. Each throws as Reservation::resize does.
  void reserve_for_queue() { room_.resize(terms.bytes); }
  /// `found_bytes` is what the work has found that it needs besides. The GPU stages a copy of the call.
  void reserve_for_work(size_t found_bytes = 0) {
    room_.resize(terms.bytes * (terms.backend == Backend::kCuda ? 2 : 1) + work_bytes_ + found_bytes);
  }
  void reserve_for_reply(size_t reply_bytes) { room_.resize(std::max(terms.bytes, reply_bytes)); }

 protected:
  size_t work_bytes_ = 0;  ///< The most that running it and writing its response take, beyond `terms.bytes`.

 private:
  Reservation room_;
};

/// Throws unless `value` is within the limit that `flag` sets.
inline void check_limit(size_t value, int64_t limit, const char* unit, const char* flag) {
  if (value > static_cast<size_t>(limit))
    throw Error(Code::kResourceExhausted, concat(value, " ", unit, " are more than ", flag, " ", limit));
}

}  // namespace winnow::server
