#pragma once

#include <condition_variable>
#include <mutex>
#include <set>

#include "edge/access.h"
#include "edge/stream.h"
#include "winnow/v1/winnow.grpc.pb.h"

namespace winnow::server {

/// Messages arrive as bytes, so that a caller is checked before its message is parsed, and so that a message that
/// cannot be parsed gets a status that says so.
class Service final : public v1::Winnow::Service {
 public:
  Service(Dispatcher& dispatcher, const ServerInfo& info);

  /// Call this once the server has started.
  void serve(Pollers& pollers);

  /// Streams read no more, and end with `why` once they have answered what they took.
  void close_streams(const Error& why);

  /// Returns when gRPC has sent every reply, or `patience` is over.
  void await_replies(Seconds patience);

 private:
  class Unary;
  class Stream;

  Dispatcher& dispatcher_;
  grpc::ByteBuffer info_;  ///< The reply of GetServerInfo.
  const TokenCheck token_;

  std::mutex mutex_;  ///< Guards everything below.
  std::set<StreamRpc*> streams_;
  size_t unary_calls_ = 0;
  std::optional<Error> closed_;
  std::condition_variable call_ended_;
};

}  // namespace winnow::server
