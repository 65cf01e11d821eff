#pragma once

#include <memory>

#include "edge/pollers.h"

namespace winnow::server {

/// One RPC on a server's queue. Its pending operations keep it alive. It must start one operation with `finishing()`,
/// even if it is cancelled.
class Rpc : public std::enable_shared_from_this<Rpc> {
 public:
  using Make = std::function<std::shared_ptr<Rpc>()>;

  explicit Rpc(Pollers& pollers) : pollers_(pollers) {}
  Rpc(const Rpc&) = delete;
  Rpc& operator=(const Rpc&) = delete;
  virtual ~Rpc() = default;

  /// Serves a method until the server shuts down, with an object from `make` for each RPC.
  static void serve(const Make& make);

 protected:
  /// Asks gRPC for the method's next RPC.
  virtual void request(void* tag) = 0;
  virtual void on_begin() = 0;
  /// May come before `on_begin`, or during it.
  virtual void on_cancel() {}
  /// The last of these calls. It comes once the status has been sent, or cannot be.
  virtual void on_end() {}

  /// A tag that calls `next(ok)`.
  template <class Next>
  void* then(Next next) {
    return new Event([self = shared_from_this(), next = std::move(next)](bool ok) { next(ok); });
  }

  /// The tag for the operation that sends the status.
  void* finishing();

  Pollers& pollers_;
  grpc::ServerContext context_;
  /// Set before `on_cancel`. It is shared with the RPC's jobs.
  const std::shared_ptr<std::atomic<bool>> cancelled_ = std::make_shared<std::atomic<bool>>(false);

 private:
  static void await_caller(const std::shared_ptr<const Make>& make);
  void count_down();

  /// Three steps come before `on_end`, in any order: `on_begin` returns, the status is sent, and gRPC closes the RPC.
  std::atomic<int> steps_left_ = 3;
};

}  // namespace winnow::server
