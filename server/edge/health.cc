// Each health message is one field numbered 1, as protobuf's wrappers are, so those stand in for them.

#include "edge/health.h"

#include <google/protobuf/wrappers.pb.h>
#include <grpcpp/support/async_stream.h>
#include <grpcpp/support/async_unary_call.h>

#include <optional>

#include "edge/codec.h"
#include "edge/rpc.h"

namespace winnow::server {
namespace {

// In the order in which they are added.
constexpr int kCheckMethod = 0;
constexpr int kWatchMethod = 1;

std::optional<std::string> name_in(grpc::ByteBuffer& request) {
  google::protobuf::BytesValue name;
  return parse_short_message(request, name) ? std::optional(name.value()) : std::nullopt;
}

grpc::Status garbled_request() { return {grpc::INVALID_ARGUMENT, "the message is not a HealthCheckRequest"}; }

}  // namespace

class Health::Check final : public Rpc {
 public:
  Check(Pollers& pollers, Health& health) : Rpc(pollers), health_(health) {}

 private:
  void request(void* tag) override {
    health_.RequestAsyncUnary(kCheckMethod, &context_, &request_, &writer_, pollers_.queue(), pollers_.queue(), tag);
  }

  void on_begin() override {
    const std::optional<std::string> name = name_in(request_);
    if (!name) return writer_.FinishWithError(garbled_request(), finishing());
    const std::lock_guard lock(health_.mutex_);
    const Status status = health_.status_of(*name);
    if (status == Status::kUnknownName)
      return writer_.FinishWithError({grpc::NOT_FOUND, "this server has no service of that name"}, finishing());
    writer_.Finish(response_for(status), grpc::Status::OK, finishing());
  }

  Health& health_;
  grpc::ByteBuffer request_;
  grpc::ServerAsyncResponseWriter<grpc::ByteBuffer> writer_{&context_};
};

class Health::Watch final : public Rpc {
 public:
  Watch(Pollers& pollers, Health& health) : Rpc(pollers), health_(health) {}

  /// Sends the status if it is news, or else ends the RPC if that is due. The lock is held.
  void advance() {
    if (writing_ || !health_.watches_.contains(this)) return;
    if (ending_) {
      health_.watches_.erase(this);
      return writer_.Finish(grpc::Status::CANCELLED, finishing());
    }
    const Status status = health_.status_of(name_);
    if (std::exchange(sent_, status) == status) return;
    writing_ = true;
    writer_.Write(response_for(status), then([this](bool ok) {
                    const std::lock_guard lock(health_.mutex_);
                    writing_ = false;
                    ending_ |= !ok;
                    advance();
                  }));
  }

 private:
  void request(void* tag) override {
    grpc::ServerCompletionQueue* queue = pollers_.queue();
    health_.RequestAsyncServerStreaming(kWatchMethod, &context_, &request_, &writer_, queue, queue, tag);
  }

  void on_begin() override {
    const std::optional<std::string> name = name_in(request_);
    if (!name) return writer_.Finish(garbled_request(), finishing());
    const std::lock_guard lock(health_.mutex_);
    name_ = *name;
    health_.watches_.insert(this);
    advance();
  }

  void on_cancel() override {
    const std::lock_guard lock(health_.mutex_);
    ending_ = true;
    advance();
  }

  Health& health_;
  grpc::ByteBuffer request_;
  grpc::ServerAsyncWriter<grpc::ByteBuffer> writer_{&context_};
  std::string name_;
  std::optional<Status> sent_;
  bool writing_ = false;
  bool ending_ = false;
};

Health::Health() {
  // As generated code does. A method without a handler is served through a queue.
  using Method = grpc::internal::RpcServiceMethod;
  AddMethod(new Method("/grpc.health.v1.Health/Check", Method::NORMAL_RPC, nullptr));
  AddMethod(new Method("/grpc.health.v1.Health/Watch", Method::SERVER_STREAMING, nullptr));
  for (const int method : {kCheckMethod, kWatchMethod}) MarkMethodRaw(method);
}

void Health::serve(Pollers& pollers) {
  Rpc::serve([this, &pollers] { return std::make_shared<Check>(pollers, *this); });
  Rpc::serve([this, &pollers] { return std::make_shared<Watch>(pollers, *this); });
}

void Health::set(bool ready, bool alive) {
  const std::lock_guard lock(mutex_);
  ready_ = ready;
  alive_ = alive;
  for (Watch* watch : watches_) watch->advance();
}

grpc::ByteBuffer Health::response_for(Status status) {
  google::protobuf::Int32Value response;
  response.set_value(static_cast<int>(status));
  return serialize_short(response);
}

Health::Status Health::status_of(const std::string& name) const {
  if (name == "liveness") return alive_ ? Status::kServing : Status::kNotServing;
  if (name.empty() || name == "winnow.v1.Winnow") return ready_ ? Status::kServing : Status::kNotServing;
  return Status::kUnknownName;
}

}  // namespace winnow::server
