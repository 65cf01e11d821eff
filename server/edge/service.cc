#include "edge/service.h"

#include "edge/codec.h"

namespace winnow::server {
namespace {

int index_of(std::string_view method) {
  return v1::StreamRequest::descriptor()->file()->service(0)->FindMethodByName(std::string(method))->index();
}

}  // namespace

class Service::Unary final : public Rpc {
 public:
  /// Without an operation, it is GetServerInfo.
  Unary(Pollers& pollers, Service& service, int index, const Operation* operation)
      : Rpc(pollers), service_(service), index_(index), operation_(operation) {}

 private:
  void request(void* tag) override {
    service_.RequestAsyncUnary(index_, &context_, &request_, &writer_, pollers_.queue(), pollers_.queue(), tag);
  }

  void on_begin() override {
    pollers_.begin_call();
    {
      const std::lock_guard lock(service_.mutex_);
      ++service_.unary_calls_;
    }
    Dispatcher& dispatcher = service_.dispatcher_;
    const Arrival arrival = dispatcher.arrival(context_, cancelled_);
    const std::string_view method = operation_ != nullptr ? operation_->method : kInfoMethod;
    std::shared_ptr<google::protobuf::Message> message(operation_ != nullptr ? operation_->empty_request->New()
                                                                             : new v1::GetServerInfoRequest());
    TensorBlock tensors;
    if (const std::optional<Error> refusal = receive(*message, tensors))
      return finish(dispatcher.count_failure(method, arrival.at, *refusal));
    if (operation_ == nullptr) {
      dispatcher.count_success(method, arrival.at);
      return finish(service_.info_);
    }
    dispatcher.dispatch(
        *operation_, std::move(message), std::move(tensors), arrival,
        [this, self = shared_from_this()](const Outcome<grpc::ByteBuffer>& outcome) { finish(outcome); });
  }

  void on_end() override {
    const std::lock_guard lock(service_.mutex_);
    if (--service_.unary_calls_ == 0) service_.call_ended_.notify_all();
  }

  /// Checks the caller's token and parses its message. Returns the error if either fails.
  std::optional<Error> receive(google::protobuf::Message& message, TensorBlock& tensors) {
    grpc::ByteBuffer bytes;
    bytes.Swap(&request_);  // So that a queued call holds its bytes once, not twice.
    if (std::optional<Error> refusal = service_.token_.refusal(context_)) return refusal;
    return parse_message(bytes, service_.dispatcher_.config().limits, message, tensors);
  }

  void finish(const Outcome<grpc::ByteBuffer>& outcome) {
    pollers_.end_call();
    if (!outcome.ok()) return writer_.FinishWithError(to_status(outcome.error()), finishing());
    writer_.Finish(outcome.value(), grpc::Status::OK, finishing());
  }

  Service& service_;
  const int index_;
  const Operation* const operation_;
  grpc::ByteBuffer request_;
  grpc::ServerAsyncResponseWriter<grpc::ByteBuffer> writer_{&context_};
};

/// Admits a stream, and keeps it in the service's list.
class Service::Stream final : public StreamRpc {
 public:
  Stream(Pollers& pollers, Service& service) : StreamRpc(pollers, service.dispatcher_), service_(service) {}

 private:
  void request(void* tag) override {
    grpc::ServerCompletionQueue* queue = pollers_.queue();
    service_.RequestAsyncBidiStreaming(index_of(kStreamMethod), &context_, &stream_, queue, queue, tag);
  }

  void on_begin() override {
    Dispatcher& dispatcher = service_.dispatcher_;
    dispatcher.metrics().add_open_streams(1);
    std::optional<Error> refusal = service_.token_.refusal(context_);
    {
      const std::lock_guard lock(service_.mutex_);
      service_.streams_.insert(this);
      if (!refusal) refusal = service_.closed_;
    }
    if (refusal) close(dispatcher.count_failure(kStreamMethod, dispatcher.arrival(context_, nullptr).at, *refusal));
    start();
  }

  void on_end() override {
    service_.dispatcher_.metrics().add_open_streams(-1);
    const std::lock_guard lock(service_.mutex_);
    service_.streams_.erase(this);
    service_.call_ended_.notify_all();
  }

  Service& service_;
};

Service::Service(Dispatcher& dispatcher, const ServerInfo& info)
    : dispatcher_(dispatcher), token_(dispatcher.config().token_file) {
  v1::GetServerInfoResponse response;
  wire::to_wire(info, response);
  info_ = serialize_short(response);

  // As the generated WithRawMethod classes do, but from the catalog.
  for (const Operation& operation : operations()) MarkMethodRaw(index_of(operation.method));
  for (const std::string_view method : {kInfoMethod, kStreamMethod}) MarkMethodRaw(index_of(method));
}

void Service::serve(Pollers& pollers) {
  const auto serve_unary = [&](int index, const Operation* operation) {
    Rpc::serve(
        [this, &pollers, index, operation] { return std::make_shared<Unary>(pollers, *this, index, operation); });
  };
  for (const Operation& operation : operations()) serve_unary(index_of(operation.method), &operation);
  serve_unary(index_of(kInfoMethod), nullptr);
  Rpc::serve([this, &pollers] { return std::make_shared<Stream>(pollers, *this); });
}

void Service::close_streams(const Error& why) {
  const std::lock_guard lock(mutex_);
  closed_ = why;
  for (StreamRpc* stream : streams_) stream->close(why);
}

void Service::await_replies(Seconds patience) {
  std::unique_lock lock(mutex_);
  call_ended_.wait_for(lock, patience, [this] { return streams_.empty() && unary_calls_ == 0; });
}

}  // namespace winnow::server
