#include "edge/dispatcher.h"

#include "edge/codec.h"
#include "log.h"

namespace winnow::server {
namespace {

// What gRPC and the scheduler hold for a call besides its message, so that the budget also bounds empty calls.
constexpr size_t kCallOverheadBytes = 1024;

}  // namespace

Arrival Dispatcher::arrival(const grpc::ServerContextBase& context,
                            std::shared_ptr<const std::atomic<bool>> cancelled) const {
  const TimePoint now = scheduler_.now();
  const auto left = context.deadline() - std::chrono::system_clock::now();
  const bool has_deadline = left < std::chrono::hours(24 * 365);
  return {now, has_deadline ? now + left : TimePoint::max(), std::move(cancelled)};
}

void Dispatcher::dispatch(const Operation& operation, std::shared_ptr<const google::protobuf::Message> request,
                          TensorBlock tensors, const Arrival& arrival, Reply reply) {
  Exchange* exchange = nullptr;  // The call owns it.
  const Outcome<std::shared_ptr<Call>> admitted = attempt([&] {
    const auto owner = std::make_shared<Exchange>(std::move(request), std::move(tensors), config_, metrics_, regions_);
    exchange = owner.get();
    std::shared_ptr<Call> call = operation.decode(*exchange);
    call->reserve_for_queue();
    if (call->spec.size != Size::kTiny && unsent_reply_bytes() > static_cast<size_t>(config_.limits.max_queued_bytes))
      throw Error(Code::kUnavailable, "the server is busy: unread replies fill --max-queued-bytes");
    return call;
  });
  if (!admitted.ok()) return reply(count_failure(operation.method, arrival.at, admitted.error()));

  Call& call = *admitted.value();
  call.spec.operation = static_cast<int>(&operation - operations().data());
  call.spec.bytes += kCallOverheadBytes;
  call.spec.deadline = arrival.deadline;
  call.spec.cancelled = arrival.cancelled;
  router_.route(call);
  exchange->why_unwanted = [this, &call] { return Scheduler::why_unwanted(call, scheduler_.now()); };
  call.done = [this, &operation, &call, exchange, at = arrival.at, id = arrival.stream_id,
               reply = std::move(reply)](const Outcome<Execution>& ran) {
    if (!ran.ok()) return reply(count_failure(operation.method, at, ran.error()));
    Outcome<grpc::ByteBuffer> bytes = attempt([&] { return reply_to(operation, call, ran.value(), *exchange, id); });
    if (!bytes.ok()) return reply(count_failure(operation.method, at, bytes.error()));
    count_success(operation.method, at);
    reply(std::move(bytes));
  };
  scheduler_.submit(admitted.value());
}

/// Results reach shared memory only here, just before the call's one answer. So a call that was answered in any other
/// way never writes there, even if its work goes on.
grpc::ByteBuffer Dispatcher::reply_to(const Operation& operation, Call& call, const Execution& execution,
                                      Exchange& exchange, std::optional<uint64_t> stream_id) {
  metrics_.observe_queue(call.spec.operation, execution);
  std::unique_ptr<google::protobuf::Message> response(operation.empty_response->New());
  operation.encode(call, execution, exchange, *response);
  const size_t bytes = response->ByteSizeLong();
  check_limit(bytes, config_.limits.max_message_bytes, "bytes in the reply", "--max-message-bytes");
  call.reserve_for_reply(bytes);
  if (!stream_id) return serialize({}, *response, bytes);

  v1::StreamResponse envelope;
  envelope.set_id(*stream_id);
  const std::string header = wire::field_header(operation.response_field->number(), bytes);
  return serialize(envelope.SerializeAsString() + header, *response, bytes);
}

Error Dispatcher::count_failure(std::string_view method, TimePoint arrived_at, const Error& error) {
  metrics_.count_call(method, error.code(), Seconds(scheduler_.now() - arrived_at).count());
  const LogLevel level = error.code() == Code::kInternal ? LogLevel::kError : LogLevel::kDebug;
  if (is_logged(level)) log(level, concat(method, " failed with ", to_string(error.code()), ": ", error.what()));
  return error;
}

void Dispatcher::count_success(std::string_view method, TimePoint arrived_at) {
  metrics_.count_call(method, Code::kOk, Seconds(scheduler_.now() - arrived_at).count());
}

grpc::Status to_status(const Error& error) {
  v1::Status details;
  wire::to_wire(error, details);
  return {static_cast<grpc::StatusCode>(error.code()), error.what(), details.SerializeAsString()};
}

}  // namespace winnow::server
