#pragma once

#include <grpcpp/grpcpp.h>

#include "edge/codec.h"
#include "operations/call.h"
#include "scheduler/scheduler.h"
#include "wire/wire.h"

namespace winnow::server {

/// What the edge knows of a call besides its message.
struct Arrival {
  TimePoint at;
  TimePoint deadline;
  std::shared_ptr<const std::atomic<bool>> cancelled;
};

/// Takes requests, unary or from a stream, to the scheduler, and brings their replies back. Safe from any thread.
class Dispatcher {
 public:
  Dispatcher(const Config& config, Backend best_backend, Scheduler& scheduler, Metrics& metrics)
      : config_(config), best_backend_(best_backend), scheduler_(scheduler), metrics_(metrics) {}

  const Config& config() const { return config_; }
  Metrics& metrics() { return metrics_; }

  Arrival arrival(const grpc::ServerContextBase& context, std::shared_ptr<const std::atomic<bool>> cancelled) const;

  /// Calls `reply` exactly once with an `Outcome<grpc::ByteBuffer>`, perhaps before this returns. Its bytes are what
  /// `encode` makes of the response, and that may throw.
  template <class C, class Encode, class Reply>
  void dispatch(typename C::Request&& request, const Arrival& arrival, Encode encode, Reply reply) {
    constexpr auto kMethod = static_cast<Method>(C::kOperation);
    const Outcome<std::shared_ptr<C>> checked = attempt([&] {
      auto call = std::make_shared<C>(std::move(request), config_, metrics_);
      call->reserve_for_queue();
      return call;
    });
    if (!checked.ok()) return reply(count(kMethod, arrival.at, checked.error()));

    const std::shared_ptr<C>& call = checked.value();
    if (call->terms.size != Size::kTiny &&
        unsent_reply_bytes() > static_cast<size_t>(config_.limits.max_queued_bytes)) {
      return reply(count(kMethod, arrival.at,
                         {Code::kUnavailable, "the server is busy: unread replies fill --max-queued-bytes"}));
    }
    route(call->terms, C::kOperation, arrival);
    call->done = [this, &call = *call, at = arrival.at, encode,
                  reply = std::move(reply)](const Outcome<Execution>& ran) {
      if (!ran.ok()) return reply(count(kMethod, at, ran.error()));
      Outcome<grpc::ByteBuffer> response = attempt([&] { return encode(response_of(call, ran.value())); });
      response.ok() ? count_success(kMethod, at) : void(count(kMethod, at, response.error()));
      reply(std::move(response));
    };
    scheduler_.submit(call);
  }

  /// Counts a failed call, and returns its error.
  Error count(Method method, TimePoint arrived_at, const Error& error);
  void count_success(Method method, TimePoint arrived_at);

 private:
  template <class C>
  typename C::Response response_of(C& call, const Execution& execution) {
    metrics_.observe_queue(C::kOperation, execution);
    typename C::Response response;
    call.write(response);
    wire::to_wire(execution, *response.mutable_execution());
    const size_t bytes = response.ByteSizeLong();
    check_limit(bytes, config_.limits.max_message_bytes, "bytes in the reply", "--max-message-bytes");
    call.reserve_for_reply(bytes);
    return response;
  }

  void route(Terms& terms, Operation operation, const Arrival& arrival);

  const Config& config_;
  const Backend best_backend_;
  Scheduler& scheduler_;
  Metrics& metrics_;
};

/// The one place where an Error becomes a gRPC status.
inline grpc::Status to_status(const Error& error) {
  return {static_cast<grpc::StatusCode>(error.code()), error.what()};
}

}  // namespace winnow::server
