#pragma once

#include <grpcpp/support/async_stream.h>

#include <deque>
#include <mutex>

#include "edge/dispatcher.h"
#include "edge/rpc.h"

namespace winnow::server {

/// One Stream call. It reads while there is room in its window, and a message holds its place until its reply is
/// written, so a caller that does not read cannot pile up replies.
class StreamRpc : public Rpc {
 public:
  StreamRpc(Pollers& pollers, Dispatcher& dispatcher) : Rpc(pollers), dispatcher_(dispatcher) {}

  /// Takes no more messages, and ends with `why` once those already taken are answered.
  void close(const Error& why);

 protected:
  void start();

  grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer> stream_{&context_};

 private:
  void on_cancel() override;
  void on_read(bool ok);
  void on_written(bool ok);

  void resume_reading();
  void dispatch(grpc::ByteBuffer& bytes);
  void reply(uint64_t id, const Error& error);
  void reply(grpc::ByteBuffer& bytes);
  void advance();

  Dispatcher& dispatcher_;

  std::mutex mutex_;  ///< Guards everything below.
  grpc::ByteBuffer incoming_;
  std::deque<grpc::ByteBuffer> outgoing_;
  size_t outgoing_bytes_ = 0;
  size_t running_ = 0;
  size_t lone_messages_ = 0;  ///< How many in a row have come while no other call was running.
  std::optional<grpc::Status> ending_;
  bool started_ = false;
  bool reading_ = false;  ///< A read is pending, or is held back until a lone call has been dispatched.
  bool writing_ = false;
  bool finished_ = false;
};

}  // namespace winnow::server
