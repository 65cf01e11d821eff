#pragma once

#include <grpcpp/grpcpp.h>

#include "edge/catalog.h"
#include "edge/exchange.h"
#include "edge/tensor_block.h"
#include "routing/router.h"
#include "scheduler/scheduler.h"

namespace winnow::server {

/// What the edge knows of a call besides its message.
struct Arrival {
  TimePoint at;
  TimePoint deadline;
  std::shared_ptr<const std::atomic<bool>> cancelled;
  std::optional<uint64_t> stream_id{};  ///< If set, the reply is a StreamResponse with this id.
};

/// Takes requests, unary or from a stream, to the scheduler, and brings their replies back. Safe from any thread.
class Dispatcher {
 public:
  using Reply = std::function<void(Outcome<grpc::ByteBuffer>)>;

  Dispatcher(const Config& config, const Regions& regions, Router& router, Scheduler& scheduler, Metrics& metrics)
      : config_(config), regions_(regions), router_(router), scheduler_(scheduler), metrics_(metrics) {}

  const Config& config() const { return config_; }
  Metrics& metrics() { return metrics_; }

  Arrival arrival(const grpc::ServerContextBase& context, std::shared_ptr<const std::atomic<bool>> cancelled) const;

  /// Calls `reply` exactly once, perhaps before this returns.
  void dispatch(const Operation& operation, std::shared_ptr<const google::protobuf::Message> request,
                TensorBlock tensors, const Arrival& arrival, Reply reply);

  /// Counts a failed call, and returns its error.
  Error count_failure(std::string_view method, TimePoint arrived_at, const Error& error);
  void count_success(std::string_view method, TimePoint arrived_at);

 private:
  grpc::ByteBuffer reply_to(const Operation& operation, Call& call, const Execution& execution, Exchange& exchange,
                            std::optional<uint64_t> stream_id);

  const Config& config_;
  const Regions& regions_;
  Router& router_;
  Scheduler& scheduler_;
  Metrics& metrics_;
};

/// The one place where an Error becomes a gRPC status.
grpc::Status to_status(const Error& error);

}  // namespace winnow::server
