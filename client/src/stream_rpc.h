#pragma once

#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/impl/codegen/proto_utils.h>

#include <array>
#include <chrono>
#include <memory>
#include <mutex>
#include <thread>

#include "encoder.h"
#include "transport.h"

namespace winnow::remote {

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
    static const Method kMethod =
        find_method(v1::StreamRequest::default_instance(), v1::StreamResponse::default_instance());
    state_->stream =
        grpc::GenericStub(connection.channel()).PrepareCall(&state_->context, kMethod.path, &state_->queue);
    state_->stream->StartCall(&state_->write_tag);
  }

  /// Call `write` or `end_writing` once for each kWritable event. Both do nothing after `close`.
  void write(uint64_t id, Timeout time_left, const Method& method, const grpc::Slice& request) {
    const std::array slices{grpc::Slice(envelope_for(id, time_left, method, request.size())), request};
    const std::lock_guard lock(mutex_);
    if (state_) state_->stream->Write(grpc::ByteBuffer(slices.data(), slices.size()), &state_->write_tag);
  }

  /// Closes the client's side. The server then answers what it has, and ends the RPC.
  void end_writing() {
    const std::lock_guard lock(mutex_);
    if (state_) state_->stream->WritesDone(&state_->end_of_writing_tag);
  }

  /// Must not be called after `close`.
  void cancel() { state_->context.TryCancel(); }

  /// Waits for the next event, and must not be called after kEnd. A write that fails gives kNone, and kEnd follows.
  Event wait(std::chrono::steady_clock::duration at_most) {
    if (!std::exchange(is_reading_, true)) state_->stream->Read(&state_->reply, &state_->reply);
    void* tag = nullptr;
    bool ok = false;
    if (state_->queue.AsyncNext(&tag, &ok, after(at_most)) != grpc::CompletionQueue::GOT_EVENT) return Event::kNone;
    if (tag == &state_->write_tag) return ok ? Event::kWritable : Event::kNone;
    if (tag == &state_->end_of_writing_tag) return Event::kNone;
    is_reading_ = false;
    if (!ok) return Event::kEnd;
    if (!grpc::SerializationTraits<v1::StreamResponse>::Deserialize(&state_->reply, &reply_).ok()) reply_.Clear();
    return Event::kReply;
  }

  /// The reply of the last kReply event. A garbled reply has the id 0.
  v1::StreamResponse take_reply() { return std::move(reply_); }

  /// How the RPC ended. Call this only after kEnd.
  grpc::Status status() {
    grpc::Status status;
    state_->stream->Finish(&status, &status);
    void* tag = nullptr;
    for (bool ok = false; tag != &status;) state_->queue.Next(&tag, &ok);
    return status;
  }

  /// Frees the RPC, and must be called. A write that is stuck is left to a thread of its own, which ends at the latest
  /// with the connection.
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
    std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream;
    grpc::ByteBuffer reply;
    char write_tag = 0;
    char end_of_writing_tag = 0;

    /// Returns whether every operation ended in time.
    bool drain(std::chrono::steady_clock::duration patience) {
      void* tag = nullptr;
      bool ok = false;
      auto next = grpc::CompletionQueue::GOT_EVENT;
      while (next == grpc::CompletionQueue::GOT_EVENT) next = queue.AsyncNext(&tag, &ok, after(patience));
      return next == grpc::CompletionQueue::SHUTDOWN;
    }
  };

  /// The bytes of a StreamRequest that come before those of its request.
  static std::string envelope_for(uint64_t id, Timeout time_left, const Method& method, size_t request_bytes) {
    v1::StreamRequest envelope;
    envelope.set_id(id);
    if (time_left) envelope.set_timeout_seconds(std::max(time_left->count(), 0.0));
    return envelope.SerializeAsString() + wire::field_header(method.request_field->number(), request_bytes);
  }

  static std::chrono::system_clock::time_point after(std::chrono::steady_clock::duration wait) {
    return std::chrono::system_clock::now() + std::chrono::duration_cast<std::chrono::system_clock::duration>(wait);
  }

  std::mutex mutex_;  ///< Keeps `close` and `write` apart.
  std::unique_ptr<State> state_ = std::make_unique<State>();
  bool is_reading_ = false;
  v1::StreamResponse reply_;
};

}  // namespace winnow::remote
