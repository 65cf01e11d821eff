#pragma once

#include <grpc/grpc.h>

#include <mutex>

namespace winnow::wire {

/// Keeps gRPC from shutting down when its last channel or server goes. After a write that filled a socket, that takes
/// 10 s (grpc/grpc#41050), which would pass in a destructor.
inline void keep_grpc_running() {
  static std::once_flag once;
  std::call_once(once, grpc_init);
}

}  // namespace winnow::wire
