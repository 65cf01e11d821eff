#include "edge/service.h"

#include "edge/codec.h"

namespace winnow::server {

/// Deletes itself when gRPC is done with it.
class Service::UnaryReactor final : public grpc::ServerUnaryReactor {
 public:
  explicit UnaryReactor(Service& service) : service_(service) {
    const std::lock_guard lock(service_.mutex_);
    ++service_.unary_calls_;
  }

  const std::shared_ptr<std::atomic<bool>> cancelled = std::make_shared<std::atomic<bool>>(false);

 private:
  void OnCancel() override { *cancelled = true; }

  void OnDone() override {
    const std::unique_ptr<UnaryReactor> self(this);
    const std::lock_guard lock(service_.mutex_);
    if (--service_.unary_calls_ == 0) service_.call_ended_.notify_all();
  }

  Service& service_;
};

Service::Service(Dispatcher& dispatcher, const ServerInfo& info)
    : dispatcher_(dispatcher), token_(dispatcher.config().token_file) {
  v1::GetServerInfoResponse response;
  wire::to_wire(info, response);
  const grpc::Slice bytes(response.SerializeAsString());
  info_ = {&bytes, 1};

  // As the generated WithRawCallbackMethod classes do, but from the catalog.
  using grpc::ByteBuffer;
  const auto index_of = [](std::string_view method) {
    return v1::StreamRequest::descriptor()->file()->service(0)->FindMethodByName(std::string(method))->index();
  };
  using Unary = grpc::internal::CallbackUnaryHandler<ByteBuffer, ByteBuffer>;
  for (const Operation& operation : operations()) {
    MarkMethodRawCallback(index_of(operation.method),
                          new Unary([this, &operation](Context* context, const ByteBuffer* in, ByteBuffer* out) {
                            return unary(operation, *context, *in, *out);
                          }));
  }
  MarkMethodRawCallback(index_of(kInfoMethod),
                        new Unary([this](Context* context, const ByteBuffer* in, ByteBuffer* out) {
                          return describe(*context, *in, *out);
                        }));
  MarkMethodRawCallback(index_of(kStreamMethod), new grpc::internal::CallbackBidiHandler<ByteBuffer, ByteBuffer>(
                                                     [this](Context* context) { return open_stream(*context); }));
}

std::optional<Error> Service::receive(Context& context, const grpc::ByteBuffer& request,
                                      google::protobuf::Message& message, TensorBlock& tensors) const {
  // The buffer is this call's own. Emptying it means that a queued call holds its bytes once, not twice.
  grpc::ByteBuffer bytes;
  bytes.Swap(&const_cast<grpc::ByteBuffer&>(request));
  if (std::optional<Error> refusal = token_.refusal(context)) return refusal;
  return parse_message(bytes, dispatcher_.config().limits, message, tensors);
}

grpc::ServerUnaryReactor* Service::unary(const Operation& operation, Context& context, const grpc::ByteBuffer& request,
                                         grpc::ByteBuffer& response) {
  auto* reactor = new UnaryReactor(*this);
  const Arrival arrival = dispatcher_.arrival(context, reactor->cancelled);
  std::shared_ptr<google::protobuf::Message> message(operation.empty_request->New());
  TensorBlock tensors;
  if (const std::optional<Error> refusal = receive(context, request, *message, tensors)) {
    reactor->Finish(to_status(dispatcher_.count_failure(operation.method, arrival.at, *refusal)));
    return reactor;
  }
  dispatcher_.dispatch(operation, std::move(message), std::move(tensors), arrival,
                       [reactor, &response](Outcome<grpc::ByteBuffer> outcome) {
                         if (outcome.ok()) response.Swap(&outcome.value());
                         reactor->Finish(outcome.ok() ? grpc::Status::OK : to_status(outcome.error()));
                       });
  return reactor;
}

grpc::ServerUnaryReactor* Service::describe(Context& context, const grpc::ByteBuffer& request,
                                            grpc::ByteBuffer& response) {
  auto* reactor = new UnaryReactor(*this);
  const TimePoint arrived_at = dispatcher_.arrival(context, nullptr).at;
  v1::GetServerInfoRequest message;
  TensorBlock unused;
  if (const std::optional<Error> refusal = receive(context, request, message, unused)) {
    reactor->Finish(to_status(dispatcher_.count_failure(kInfoMethod, arrived_at, *refusal)));
    return reactor;
  }
  response = info_;
  dispatcher_.count_success(kInfoMethod, arrived_at);
  reactor->Finish(grpc::Status::OK);
  return reactor;
}

StreamReactor* Service::open_stream(Context& context) {
  const auto stream = std::make_shared<StreamReactor>(dispatcher_, context, [this](StreamReactor* done) {
    dispatcher_.metrics().add_open_streams(-1);
    const std::lock_guard lock(mutex_);
    streams_.erase(done);
    call_ended_.notify_all();
  });
  dispatcher_.metrics().add_open_streams(1);
  std::optional<Error> refusal = token_.refusal(context);
  {
    const std::lock_guard lock(mutex_);
    streams_[stream.get()] = stream;
    if (!refusal) refusal = closed_;
  }
  if (refusal)
    stream->close(dispatcher_.count_failure(kStreamMethod, dispatcher_.arrival(context, nullptr).at, *refusal));
  stream->start();
  return stream.get();
}

void Service::close_streams(const Error& why) {
  std::unique_lock lock(mutex_);
  closed_ = why;
  const auto open = streams_;
  lock.unlock();
  for (const auto& [key, stream] : open) stream->close(why);
}

void Service::await_replies(Seconds patience) {
  std::unique_lock lock(mutex_);
  call_ended_.wait_for(lock, patience, [this] { return streams_.empty() && unary_calls_ == 0; });
}

}  // namespace winnow::server
