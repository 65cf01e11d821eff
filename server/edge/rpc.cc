#include "edge/rpc.h"

namespace winnow::server {
namespace {

/// How many objects wait for callers of each method. One is replaced whenever `on_begin` returns, and while there are
/// none gRPC queues new RPCs.
constexpr int kAwaitedRpcs = 32;

}  // namespace

void Rpc::serve(const Make& make) {
  const auto shared = std::make_shared<const Make>(make);
  for (int i = 0; i < kAwaitedRpcs; ++i) await_caller(shared);
}

void Rpc::await_caller(const std::shared_ptr<const Make>& make) {
  const std::shared_ptr<Rpc> owner = (*make)();
  Rpc& rpc = *owner;
  const std::shared_lock admission = rpc.pollers_.add_rpc();
  if (!admission) return;
  void* closed = rpc.then([&rpc](bool /*ok*/) {
    if (rpc.context_.IsCancelled()) {
      *rpc.cancelled_ = true;
      rpc.on_cancel();
    }
    rpc.count_down();
  });
  rpc.context_.AsyncNotifyWhenDone(closed);
  rpc.request(rpc.then([&rpc, make, closed](bool has_caller) {
    if (!has_caller) {  // The server has shut down, and gRPC does not close an RPC that never began.
      delete static_cast<Event*>(closed);
      return rpc.pollers_.remove_rpc();
    }
    rpc.on_begin();
    await_caller(make);
    rpc.count_down();
  }));
}

void* Rpc::finishing() {
  return then([this](bool /*ok*/) { count_down(); });
}

void Rpc::count_down() {
  if (--steps_left_ > 0) return;
  on_end();
  pollers_.remove_rpc();
}

}  // namespace winnow::server
