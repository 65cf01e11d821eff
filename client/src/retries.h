#pragma once

// Which failures are tried again, and when. gRPC's own retry policy goes by the status code alone, and so cannot tell a
// call that the server dropped from one that it refused: both are RESOURCE_EXHAUSTED.

#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <optional>
#include <random>
#include <string>

namespace winnow {

using Deadline = std::chrono::system_clock::time_point;

inline Deadline deadline_after(std::optional<std::chrono::duration<double>> timeout) {
  return timeout ? Deadline::clock::now() + std::chrono::duration_cast<Deadline::duration>(*timeout) : Deadline::max();
}

/// Whether a unary call that ended so may succeed if it is sent again.
inline bool is_transient(const grpc::Status& status) {
  switch (status.error_code()) {
    case grpc::UNAVAILABLE:
    case grpc::CANCELLED:  // The client reports its own cancellations itself, so this call met a closing server.
      return true;
    case grpc::INTERNAL:            // A proxy whose replica has died can only reset the stream.
    case grpc::RESOURCE_EXHAUSTED:  // A server with too many bytes on their way in resets streams at random.
      return status.error_message().find("RST_STREAM") != std::string::npos;
    default: return false;
  }
}

/// The pause after `attempts` tries: 25 ms, tripling, with jitter so that callers do not return together.
inline std::chrono::microseconds back_off(int attempts) {
  thread_local std::minstd_rand random(std::random_device{}());
  const double jitter = std::uniform_real_distribution(0.8, 1.2)(random);
  return std::chrono::microseconds(std::lround(25'000 * std::pow(3, attempts - 1) * jitter));
}

/// Stops a client's retries while most of its calls fail, so that they do not multiply an overload. A failure costs two
/// tokens and a success earns one; retries need over half of them.
class RetryBudget {
 public:
  void add_success() { add(1); }
  /// Returns whether the failed call may be retried.
  bool add_failure() { return add(-2) > kMostTokens / 2; }

 private:
  /// A replica that dies fails all its calls at once, 256 by default.
  static constexpr int kMostTokens = 2000;

  int add(int change) {
    for (int before = tokens_;;) {
      const int after = std::clamp(before + change, 0, kMostTokens);
      if (after == before || tokens_.compare_exchange_weak(before, after)) return after;
    }
  }

  std::atomic<int> tokens_ = kMostTokens;
};

/// The tries of one unary call, which share its deadline.
class Attempts {
 public:
  Attempts(int most, Deadline deadline, RetryBudget& budget) : most_(most), deadline_(deadline), budget_(budget) {}

  Deadline deadline() const { return deadline_; }

  /// Takes how each attempt ended, and returns when to make the next, if there is to be one.
  std::optional<Deadline> next_after(const grpc::Status& status) {
    if (status.ok()) budget_.add_success();
    if (!is_transient(status) || !budget_.add_failure() || ++failures_ >= most_) return std::nullopt;
    const Deadline due = Deadline::clock::now() + back_off(failures_);
    // gRPC, which rounds to milliseconds, fails an attempt past the deadline with DEADLINE_EXCEEDED.
    return due < deadline_ ? due : deadline_ + std::chrono::milliseconds(2);
  }

 private:
  const int most_;
  const Deadline deadline_;
  RetryBudget& budget_;
  int failures_ = 0;
};

}  // namespace winnow
