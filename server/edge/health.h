#pragma once

#include <grpcpp/impl/service_type.h>

#include <mutex>
#include <set>
#include <string>

#include "edge/pollers.h"

namespace winnow::server {

/// The service grpc.health.v1.Health. gRPC's own would start threads that take over the polling from `Pollers`.
///
/// The names "" and "winnow.v1.Winnow" say whether to send calls. "liveness" says whether the process is sound, and
/// holds through a shutdown.
class Health final : public grpc::Service {
 public:
  Health();

  /// Call this once the server has started.
  void serve(Pollers& pollers);

  void set(bool ready, bool alive);

 private:
  class Check;
  class Watch;

  /// As HealthCheckResponse numbers them.
  enum class Status { kServing = 1, kNotServing = 2, kUnknownName = 3 };

  static grpc::ByteBuffer response_for(Status status);
  Status status_of(const std::string& name) const;

  std::mutex mutex_;  ///< Guards everything below, and the state of every Watch.
  bool ready_ = true;
  bool alive_ = true;
  std::set<Watch*> watches_;
};

}  // namespace winnow::server
