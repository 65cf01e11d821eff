#pragma once

#include <deque>
#include <mutex>

#include "edge/dispatcher.h"

namespace winnow::server {

/// One Stream call. It reads while there is room in its window, and a message holds its place until its reply is
/// written, so a caller that does not read cannot pile up replies.
class StreamReactor final : public grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>,
                            public std::enable_shared_from_this<StreamReactor> {
 public:
  /// `on_done` is called when gRPC has finished with the call; the reactor must be kept until then.
  StreamReactor(Dispatcher& dispatcher, grpc::CallbackServerContext& context,
                std::function<void(StreamReactor*)> on_done);

  void start();

  /// Takes no more messages, and ends with `why` once those already taken are answered.
  void close(const Error& why);

 private:
  void OnReadDone(bool ok) override;
  void OnWriteDone(bool ok) override;
  void OnCancel() override;
  void OnDone() override;

  void resume_reading();
  void dispatch(grpc::ByteBuffer& bytes);
  void reply(uint64_t id, const Error& error);
  void reply(grpc::ByteBuffer& bytes);
  void advance();

  Dispatcher& dispatcher_;
  grpc::CallbackServerContext& context_;
  const std::function<void(StreamReactor*)> on_done_;
  const std::shared_ptr<std::atomic<bool>> cancelled_ = std::make_shared<std::atomic<bool>>(false);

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
