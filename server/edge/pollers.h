#pragma once

#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <shared_mutex>
#include <thread>
#include <vector>

namespace winnow::server {

/// What follows one of gRPC's operations. The operation's tag is a `new Event`, which is run once and deleted.
using Event = std::function<void(bool ok)>;

/// How many threads the calls need: two for each that has lately been in flight at once, since gRPC also reads and
/// writes on them.
class Demand {
 public:
  /// "Lately" is the current run of so many calls, and the run before.
  static constexpr size_t kCallsInRun = 256;

  void begin_call();
  void end_call() { --in_flight_; }

  size_t threads() const { return 2 * std::max(peak_, earlier_peak_); }

 private:
  size_t calls_ = 0;
  size_t in_flight_ = 0;
  size_t peak_ = 1;
  size_t earlier_peak_ = 1;
};

/// The threads that serve a gRPC server's queue, of which only as many take part as the calls need. gRPC hands its work
/// to the waiting threads in turn, so with many of them each call begins on a cold core, which can double its time.
class Pollers {
 public:
  Pollers(grpc::Server& server, grpc::ServerCompletionQueue& queue, size_t max_threads);
  /// Shuts the server down, and cancels whatever is still open, such as health watches.
  ~Pollers();

  grpc::ServerCompletionQueue* queue() const { return &queue_; }

  /// Keeps the queue open until `remove_rpc`. Ask gRPC for the RPC while the lock is held, so that a shutdown cannot
  /// overlook it. Once a shutdown has begun, the lock is empty and nothing is added.
  [[nodiscard]] std::shared_lock<std::shared_mutex> add_rpc();
  void remove_rpc();

  /// These two enclose the work on each request of the Winnow service, of which a stream has many.
  void begin_call();
  void end_call();

 private:
  void poll(size_t rank);

  grpc::Server& server_;
  grpc::ServerCompletionQueue& queue_;
  std::atomic<size_t> users_ = 1;  ///< The RPCs, and this object.
  std::vector<std::thread> threads_;

  std::shared_mutex admission_;
  std::mutex mutex_;  ///< Guards everything below.
  Demand demand_;
  std::atomic<size_t> wanted_threads_ = demand_.threads();  ///< Also read without the lock.
  bool stopping_ = false;                                   ///< Set under both locks, and read under either.
  std::condition_variable wanted_;
};

}  // namespace winnow::server
