#pragma once

#include "winnow/kernels/context.h"

namespace winnow {

inline Error stopped_error() { return {Code::kCancelled, "the work was stopped part-way"}; }

inline void throw_if_stopped(const StopCheck& stop) {
  if (stop && stop()) throw stopped_error();
}

/// Asks whether to stop after every so much work, however that is spread over rows, pairs and rounds.
class StopMeter {
 public:
  explicit StopMeter(const StopCheck& stop) : stop_(stop) {}

  /// `nanoseconds` is a rough cost of the work just done. Throws if the work should stop.
  void spend(size_t nanoseconds) {
    if (__builtin_expect((spent_ += nanoseconds) < kInterval, 1)) return;
    spent_ = 0;
    ask(stop_);
  }

  /// The same, but leaves the asking to the next `spend`. For a vector loop, whose registers a call would spill.
  void note(size_t nanoseconds) { spent_ += nanoseconds; }

 private:
  static constexpr size_t kInterval = 500'000;

  // Static, so that the meter's owner does not escape, and can stay in registers.
  __attribute__((noinline, cold)) static void ask(const StopCheck& stop) { throw_if_stopped(stop); }

  const StopCheck& stop_;
  size_t spent_ = 0;
};

}  // namespace winnow
