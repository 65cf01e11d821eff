#include "winnow/client.h"

#include <google/protobuf/wrappers.pb.h>
#include <grpcpp/alarm.h>
#include <grpcpp/generic/generic_stub.h>

#include <condition_variable>
#include <mutex>
#include <thread>

#include "connection.h"
#include "messages.h"
#include "retries.h"

namespace winnow {
namespace {

using Stub = v1::Winnow::Stub;

template <class Request, class Response>
auto call(Connection& connection, grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Response*),
          const std::type_identity_t<Request>& request, Timeout timeout) {
  if (const std::optional<Error> error = why_unsendable(request)) throw Error(*error);
  Attempts attempts = connection.attempts(timeout);
  while (true) {
    grpc::ClientContext context;
    connection.prepare(context, attempts.deadline());
    Response response;
    const grpc::Status status = (connection.stub().*method)(&context, request, &response);
    const std::optional<Deadline> retry_at = attempts.next_after(status);
    if (status.ok()) return outcome_of(response).value();
    if (!retry_at) throw connection.error_of(status);
    std::this_thread::sleep_until(*retry_at);
  }
}

/// Every attempt shares these bytes.
grpc::ByteBuffer serialized(const google::protobuf::Message& request) {
  const grpc::Slice slice(request.ByteSizeLong());
  request.SerializeWithCachedSizesToArray(const_cast<uint8_t*>(slice.begin()));
  return {&slice, 1};
}

}  // namespace

/// The asynchronous calls that have not ended.
class Client::Pending {
 public:
  explicit Pending(Connection& connection) : connection_(connection) {}
  Pending(const Pending&) = delete;
  Pending& operator=(const Pending&) = delete;
  ~Pending() {
    std::unique_lock lock(mutex_);
    ended_.wait(lock, [this] { return count_ == 0; });
  }

  template <class Response, class Reply>
  void start(const char* method, const google::protobuf::Message& request, Timeout timeout, Callback<Reply> done) {
    if (const std::optional<Error> error = why_unsendable(request)) return done(*error);
    auto* call = new Call<Response, Reply>{method, serialized(request), connection_.attempts(timeout), std::move(done)};
    change_count(1);
    attempt(call);
  }

 private:
  template <class Response, class Reply>
  struct Call {
    std::string method;
    grpc::ByteBuffer request;
    Attempts attempts;
    Callback<Reply> done;
    std::optional<grpc::ClientContext> context{};
    Response response{};
    std::shared_ptr<grpc::Alarm> alarm{};
  };

  /// Deletes `call` after its last attempt.
  template <class Response, class Reply>
  void attempt(Call<Response, Reply>* call) {
    connection_.prepare(call->context.emplace(), call->attempts.deadline());
    const auto on_status = [this, call](const grpc::Status& status) {
      if (const std::optional<Deadline> retry_at = call->attempts.next_after(status)) {
        // The call may end before Set returns, so this function shares the alarm.
        const std::shared_ptr<grpc::Alarm> alarm = call->alarm = std::make_shared<grpc::Alarm>();
        return alarm->Set(*retry_at, [this, call](bool /*fired*/) { attempt(call); });
      }
      call->done(status.ok() ? outcome_of(call->response) : connection_.error_of(status));
      delete call;
      change_count(-1);
    };
    grpc::TemplatedGenericStub<grpc::ByteBuffer, Response>(connection_.channel())
        .UnaryCall(&*call->context, call->method, {}, &call->request, &call->response, on_status);
  }

  void change_count(int change) {
    const std::lock_guard lock(mutex_);
    count_ += change;
    if (count_ == 0) ended_.notify_all();
  }

  Connection& connection_;
  std::mutex mutex_;
  std::condition_variable ended_;
  int64_t count_ = 0;
};

Client::Client(const std::string& target, const ClientOptions& options)
    : connection_(std::make_shared<Connection>(target, options)), pending_(std::make_unique<Pending>(*connection_)) {}

Client::~Client() = default;

NmsReply Client::nms_frames(std::span<const NmsFrame> frames, const NmsOptions& options, Timeout timeout) {
  return call(*connection_, &Stub::Nms, request_of(frames, options), timeout);
}

void Client::nms_then(std::span<const NmsFrame> frames, const NmsOptions& options, Timeout timeout,
                      Callback<NmsReply> done) {
  pending_->start<v1::NmsResponse>("/winnow.v1.Winnow/Nms", request_of(frames, options), timeout, std::move(done));
}

ReduceReply Client::reduce(const TensorView& input, const ReduceOptions& options, Timeout timeout) {
  return call(*connection_, &Stub::Reduce, request_of(input, options), timeout);
}

void Client::reduce_then(const TensorView& input, const ReduceOptions& options, Timeout timeout,
                         Callback<ReduceReply> done) {
  pending_->start<v1::ReduceResponse>("/winnow.v1.Winnow/Reduce", request_of(input, options), timeout, std::move(done));
}

DetectReply Client::detect(const DetectInput& input, const DetectOptions& options, Timeout timeout) {
  return call(*connection_, &Stub::Detect, request_of(input, options), timeout);
}

void Client::detect_then(const DetectInput& input, const DetectOptions& options, Timeout timeout,
                         Callback<DetectReply> done) {
  pending_->start<v1::DetectResponse>("/winnow.v1.Winnow/Detect", request_of(input, options), timeout, std::move(done));
}

std::unique_ptr<Stream> Client::stream(size_t max_in_flight) {
  return std::make_unique<Stream>(connection_, max_in_flight);
}

ServerInfo Client::info(Timeout timeout) { return call(*connection_, &Stub::GetServerInfo, {}, timeout); }

bool Client::health(Timeout timeout, const std::string& service) {
  // Each health message is one field numbered 1, as these are. Generating the real ones would clash with any program
  // that has them too.
  google::protobuf::StringValue request;
  request.set_value(service);
  google::protobuf::Int32Value response;
  constexpr int kServing = 1;

  grpc::ClientContext context;
  connection_->prepare(context, connection_->deadline_after(timeout));
  const auto ended = std::make_shared<std::promise<grpc::Status>>();
  grpc::TemplatedGenericStub<google::protobuf::StringValue, google::protobuf::Int32Value> stub(connection_->channel());
  const std::string method = "/grpc.health.v1.Health/Check";
  stub.UnaryCall(&context, method, {}, &request, &response,
                 [ended](const grpc::Status& status) { ended->set_value(status); });
  const grpc::Status status = ended->get_future().get();
  if (!status.ok()) throw connection_->error_of(status);
  return response.value() == kServing;
}

}  // namespace winnow
