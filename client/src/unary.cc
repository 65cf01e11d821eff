#include <grpcpp/alarm.h>
#include <grpcpp/generic/generic_stub.h>

#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>

#include "transport.h"

namespace winnow::remote {
namespace {

using UnaryStub = grpc::TemplatedGenericStub<grpc::ByteBuffer, google::protobuf::MessageLite>;

/// One call, through all its attempts.
class UnaryCall {
 public:
  UnaryCall(Connection& connection, Call call)
      : connection_(connection),
        call_(std::move(call)),
        request_(&call_.request, 1),
        response_(call_.method->empty_response.New()),
        attempts_(connection.attempts(call_.timeout)) {}

  /// `queue` is empty, and is left so.
  void run_here(grpc::CompletionQueue& queue) {
    while (true) {
      grpc::Status status;
      grpc::ClientContext context;
      begin_attempt(context);
      const auto rpc =
          UnaryStub(connection_.channel()).PrepareUnaryCall(&context, call_.method->path, request_, &queue);
      rpc->StartCall();
      rpc->Finish(response_.get(), &status, this);
      void* tag = nullptr;
      bool ok = false;
      queue.Next(&tag, &ok);
      const std::optional<Deadline> retry_at = end_attempt(status);
      if (!retry_at) return;
      std::this_thread::sleep_until(*retry_at);
    }
  }

  /// `on_end` is the last thing that uses this call.
  void start(const std::function<void()>& on_end) {
    const auto on_status = [this, on_end](const grpc::Status& status) {
      const std::optional<Deadline> retry_at = end_attempt(status);
      if (!retry_at) return on_end();
      // The call may end before Set returns, so this function shares the alarm.
      const std::shared_ptr<grpc::Alarm> alarm = alarm_ = std::make_shared<grpc::Alarm>();
      alarm->Set(*retry_at, [this, on_end](bool /*fired*/) { start(on_end); });
    };
    begin_attempt(context_.emplace());
    UnaryStub(connection_.channel())
        .UnaryCall(&*context_, call_.method->path, {}, &request_, response_.get(), on_status);
  }

 private:
  void begin_attempt(grpc::ClientContext& context) {
    call_.loan->begin_attempt();
    connection_.prepare(context, attempts_.deadline());
  }

  /// Returns when to make the next attempt, or else ends the call.
  std::optional<Deadline> end_attempt(const grpc::Status& status) {
    if (status.ok() || refusal_in(status)) call_.loan->note_answer();
    if (!status.ok() && call_.loan->recover(connection_.error_of(status))) return Deadline::clock::now();
    const std::optional<Deadline> retry_at = attempts_.next_after(status);
    if (!retry_at) call_.done(status.ok() ? Outcome<const Message*>(response_.get()) : connection_.error_of(status));
    return retry_at;
  }

  Connection& connection_;
  const Call call_;
  const grpc::ByteBuffer request_;
  const std::unique_ptr<Message> response_;
  Attempts attempts_;
  std::optional<grpc::ClientContext> context_;
  std::shared_ptr<grpc::Alarm> alarm_;
};

class UnaryTransport final : public Transport {
 public:
  using Transport::Transport;
  ~UnaryTransport() override {
    std::unique_lock lock(mutex_);
    ended_.wait(lock, [this] { return pending_ == 0; });
  }

  void send(Call call, bool caller_waits) override {
    if (caller_waits) return run_here(std::move(call));
    auto* pending = new UnaryCall(*connection(), std::move(call));
    change_pending(1);
    pending->start([this, pending] {
      delete pending;
      change_pending(-1);
    });
  }

 private:
  void run_here(Call call) {
    std::list<grpc::CompletionQueue> own;
    std::unique_lock lock(mutex_);
    if (idle_queues_.empty()) idle_queues_.emplace_back();
    own.splice(own.end(), idle_queues_, idle_queues_.begin());
    lock.unlock();
    UnaryCall(*connection(), std::move(call)).run_here(own.front());
    lock.lock();
    idle_queues_.splice(idle_queues_.begin(), own);
  }

  void change_pending(int change) {
    const std::lock_guard lock(mutex_);
    pending_ += change;
    if (pending_ == 0) ended_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable ended_;
  int64_t pending_ = 0;
  std::list<grpc::CompletionQueue> idle_queues_;  ///< For blocking calls, so that each need not make its own.
};

}  // namespace

std::unique_ptr<Transport> make_unary_transport(std::shared_ptr<Connection> connection) {
  return std::make_unique<UnaryTransport>(std::move(connection));
}

}  // namespace winnow::remote
