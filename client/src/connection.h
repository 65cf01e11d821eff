#pragma once

#include <grpcpp/grpcpp.h>

#include "retries.h"
#include "shared_memory.h"
#include "target.h"
#include "winnow/client.h"

namespace winnow {

/// The error, if the server itself refused the call, and not gRPC or a proxy. A server of version 0.1 does not say.
std::optional<Error> refusal_in(const grpc::Status& status);

/// A channel, and what every call on it needs.
class Connection {
 public:
  Connection(const std::string& target, const ClientOptions& options);

  const ClientOptions& options() const { return options_; }
  const std::shared_ptr<grpc::Channel>& channel() const { return channel_; }
  /// The client's shared memory, or null unless the options ask for it.
  remote::SharedMemory* shared_memory() { return shared_memory_.get(); }

  void add_token(grpc::ClientContext& context) const;
  /// Gives the context the token and the deadline.
  void prepare(grpc::ClientContext& context, Deadline deadline) const;
  /// `timeout` or the default, within a range that clocks can add.
  Timeout effective(Timeout timeout) const;
  /// The attempts of a unary call that begins now. `timeout` is from `effective`.
  Attempts attempts(Timeout timeout) { return {options_.max_attempts, deadline_after(timeout), retry_budget_}; }

  /// What to add to the message of a failure that a proxy may have caused. Empty if there is no proxy.
  std::string proxy_note() const;
  Error error_of(const grpc::Status& status) const;

 private:
  const std::string target_;
  const ClientOptions options_;
  const std::optional<Proxy> proxy_;
  const std::string token_;
  const std::shared_ptr<grpc::Channel> channel_;
  const std::unique_ptr<remote::SharedMemory> shared_memory_;
  RetryBudget retry_budget_;
};

}  // namespace winnow
