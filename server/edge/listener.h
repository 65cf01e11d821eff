#pragma once

#include <grpcpp/grpcpp.h>
#include <grpcpp/resource_quota.h>

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "config.h"
#include "edge/acceptor.h"
#include "edge/health.h"
#include "edge/service.h"

namespace winnow::server {

/// The longest message that gRPC passes on. Its own refusal names no flag and ends a stream, so a message somewhat past
/// --max-message-bytes is let in to get ours.
int longest_received_message(const Config& config);

struct ListenerOptions {
  std::vector<std::string> addresses;
  const char* flag;  ///< The flag that gave the addresses, for errors.
  std::shared_ptr<grpc::ServerCredentials> credentials;
  Service* service;  ///< If null, the listener serves only health and reflection.
  size_t max_threads;
  size_t max_connections;
  size_t max_incoming_bytes;
  std::function<void()> on_refusal;                  ///< A connection was closed for the limit.
  std::function<void(const std::string&)> on_death;  ///< A listening socket has failed for good.
};

/// A gRPC server, with health and reflection.
class Listener {
 public:
  /// Throws if an address cannot be had.
  Listener(const Config& config, const ListenerOptions& options);

  /// The bound addresses, with the real port in place of 0.
  const std::vector<std::string>& addresses() const { return addresses_; }

  void set_health(bool ready, bool alive) { health_.set(ready, alive); }

  /// Past this many bytes of messages on their way in, gRPC resets open calls, whichever they are, until it is within.
  void limit_incoming_bytes(size_t bytes) { quota_.Resize(bytes); }

  size_t cut_off_backlogs() { return acceptor_->cut_off_backlogs(); }

 private:
  // These are destroyed from last to first, so the sockets close before the server shuts down.
  grpc::ResourceQuota quota_;
  Health health_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> intake_;
  std::unique_ptr<grpc::Server> server_;
  std::optional<Pollers> pollers_;
  std::vector<std::string> addresses_;
  std::list<BoundAddress> bound_;
  std::optional<Acceptor> acceptor_;
};

}  // namespace winnow::server
