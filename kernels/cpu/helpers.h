#pragma once

#include <unistd.h>

#include <atomic>
#include <thread>
#include <vector>

#include "winnow/kernels/context.h"

namespace winnow {

/// The threads of a CpuContext besides the caller's, each with a context of its own.
class Helpers {
 public:
  using Work = std::function<void(CpuContext&)>;

  /// The child of a fork has none of the threads, and must not wait for them.
  struct Delete {
    void operator()(Helpers* helpers) const {
      if (!helpers->is_forked_copy()) delete helpers;
    }
  };

  explicit Helpers(const ContextOptions& options) : options_(options) { options_.threads = 1; }
  Helpers(const Helpers&) = delete;
  Helpers& operator=(const Helpers&) = delete;
  ~Helpers();

  /// Whether this process is a fork of the one that started the threads.
  bool is_forked_copy() const { return process_ != getpid(); }

  /// Up to `count` threads begin `work`, which must not throw.
  void offer(const Work& work, size_t count);

  /// Takes the work back from those that have not begun, and waits a little for the rest. Returns whether they are
  /// done.
  bool finish();

 private:
  void serve();

  const pid_t process_ = getpid();
  ContextOptions options_;
  // No mutex, which would make the threads wake one after another.
  const Work* work_ = nullptr;
  std::atomic<int64_t> wanted_ = 0;  ///< A thread that takes one from it, while it is positive, may read `work_`.
  std::atomic<int> busy_ = 0;        ///< Threads that may have done so.
  std::atomic<uint32_t> offers_ = 0;
  std::atomic<bool> is_ending_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace winnow
