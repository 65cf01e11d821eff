#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <thread>

#include "connection.h"

namespace winnow {

/// One Stream RPC, whose writes never wait. A blocking write would not do: while the connection's socket is full, gRPC
/// does not end a write even when its RPC is cancelled.
///
/// Any thread may write or cancel. One at a time may wait for events.
class StreamRpc {
 public:
  enum class Event {
    kWritable,  ///< The RPC has opened, or its last write is done.
    kReply,
    kEnd,
    kNone,
  };

  explicit StreamRpc(Connection& connection) {
    connection.add_token(state_->context);
    state_->stream = connection.stub().AsyncStream(&state_->context, &state_->queue, &state_->write_tag);
  }

  /// Once for each kWritable. It also tells the server how long the call has left, and does nothing after `close`.
  void write(v1::StreamRequest& request, std::chrono::steady_clock::time_point deadline) {
    const std::lock_guard lock(mutex_);
    if (!state_) return;
    const std::chrono::duration<double> left = deadline - std::chrono::steady_clock::now();
    if (request.has_timeout_seconds()) request.set_timeout_seconds(std::max(left.count(), 0.0));
    state_->stream->Write(request, &state_->write_tag);
  }

  /// Not after `close`.
  void cancel() { state_->context.TryCancel(); }

  /// Not after kEnd. A write that fails gives kNone, and kEnd follows.
  Event wait(std::chrono::steady_clock::duration at_most) {
    if (!std::exchange(is_reading_, true)) state_->stream->Read(&state_->reply, &state_->reply);
    void* tag = nullptr;
    bool ok = false;
    if (state_->queue.AsyncNext(&tag, &ok, after(at_most)) != grpc::CompletionQueue::GOT_EVENT) return Event::kNone;
    if (tag == &state_->write_tag) return ok ? Event::kWritable : Event::kNone;
    is_reading_ = false;
    return ok ? Event::kReply : Event::kEnd;
  }

  /// After kReply.
  v1::StreamResponse take_reply() { return std::move(state_->reply); }

  /// After kEnd.
  grpc::Status status() {
    grpc::Status status;
    state_->stream->Finish(&status, &status);
    void* tag = nullptr;
    for (bool ok = false; tag != &status;) state_->queue.Next(&tag, &ok);
    return status;
  }

  /// Must be called. A write that is stuck is left to a thread of its own, which ends at the latest with the
  /// connection.
  void close() {
    std::unique_lock lock(mutex_);
    std::unique_ptr<State> state = std::move(state_);
    lock.unlock();
    state->context.TryCancel();
    state->queue.Shutdown();
    if (state->drain(std::chrono::milliseconds(50))) return;
    std::thread([state = std::move(state)] { state->drain(std::chrono::years(1)); }).detach();
  }

 private:
  /// What gRPC uses until every operation has ended.
  struct State {
    grpc::CompletionQueue queue;
    grpc::ClientContext context;
    std::unique_ptr<grpc::ClientAsyncReaderWriter<v1::StreamRequest, v1::StreamResponse>> stream;
    v1::StreamResponse reply;
    char write_tag = 0;

    /// Returns whether they all ended in time.
    bool drain(std::chrono::steady_clock::duration patience) {
      void* tag = nullptr;
      bool ok = false;
      auto next = grpc::CompletionQueue::GOT_EVENT;
      while (next == grpc::CompletionQueue::GOT_EVENT) next = queue.AsyncNext(&tag, &ok, after(patience));
      return next == grpc::CompletionQueue::SHUTDOWN;
    }
  };

  static std::chrono::system_clock::time_point after(std::chrono::steady_clock::duration wait) {
    return std::chrono::system_clock::now() + std::chrono::duration_cast<std::chrono::system_clock::duration>(wait);
  }

  std::mutex mutex_;  ///< Keeps `close` and `write` apart.
  std::unique_ptr<State> state_ = std::make_unique<State>();
  bool is_reading_ = false;
};

}  // namespace winnow
