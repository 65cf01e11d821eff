#include "edge/stream.h"

#include <algorithm>

#include "edge/codec.h"

namespace winnow::server {
namespace {

/// A stream whose unsent replies are this large is not read.
constexpr size_t kMostOutgoingBytes = size_t{16} << 20;

/// While a stream's calls come one at a time, it reads ahead during kMessagesReadAhead of every kReadAheadPeriod.
constexpr size_t kMessagesReadAhead = 4;
constexpr size_t kReadAheadPeriod = 128;

TimePoint deadline_of(const v1::StreamRequest& request, const Arrival& arrival) {
  if (!request.has_timeout_seconds()) return arrival.deadline;
  if (!(request.timeout_seconds() >= 0)) throw invalid_argument("timeout_seconds is ", request.timeout_seconds());
  const Seconds timeout(std::min(request.timeout_seconds(), 1e8));
  return std::min(arrival.deadline, arrival.at + std::chrono::duration_cast<TimePoint::duration>(timeout));
}

const Operation& operation_for(const v1::StreamRequest& request) {
  for (const Operation& operation : operations()) {
    if (operation.request_field->number() == request.request_case()) return operation;
  }
  throw invalid_argument("the message holds no request");
}

}  // namespace

void StreamRpc::start() {
  const std::lock_guard lock(mutex_);
  started_ = true;
  advance();
}

void StreamRpc::close(const Error& why) {
  const std::lock_guard lock(mutex_);
  if (!ending_) ending_ = to_status(why);
  advance();
}

/// Starts whichever of a write, a read and the finish is now due. The lock is held.
void StreamRpc::advance() {
  if (!started_ || finished_) return;
  if (!writing_ && !outgoing_.empty()) {
    writing_ = true;
    stream_.Write(outgoing_.front(), then([this](bool ok) { on_written(ok); }));
  }
  const size_t in_flight = running_ + outgoing_.size();
  if (ending_) {
    finished_ = in_flight == 0;
    if (finished_) stream_.Finish(*ending_, finishing());
  } else if (!reading_ && in_flight < static_cast<size_t>(dispatcher_.config().limits.max_stream_in_flight) &&
             outgoing_bytes_ < kMostOutgoingBytes) {
    reading_ = true;
    stream_.Read(&incoming_, then([this](bool ok) { on_read(ok); }));
  }
}

/// Starting the next read before this message is served lets a caller's calls run side by side. But it makes gRPC send
/// a window update at once, which adds about a tenth to a small call's time. So it is done only where calls have lately
/// overlapped, and now and then to see whether they have begun to.
void StreamRpc::on_read(bool ok) {
  grpc::ByteBuffer bytes;
  bool reads_ahead = false;
  {
    const std::lock_guard lock(mutex_);
    if (!ok && !ending_) ending_ = grpc::Status::OK;
    if (ending_) return advance();
    bytes.Swap(&incoming_);
    lone_messages_ = running_ > 0 ? 0 : lone_messages_ + 1;
    ++running_;
    reads_ahead = lone_messages_ % kReadAheadPeriod < kMessagesReadAhead;
  }
  pollers_.begin_call();
  if (reads_ahead) resume_reading();
  dispatch(bytes);
  if (!reads_ahead) resume_reading();
}

void StreamRpc::resume_reading() {
  const std::lock_guard lock(mutex_);
  reading_ = false;
  advance();
}

void StreamRpc::dispatch(grpc::ByteBuffer& bytes) {
  Arrival arrival = dispatcher_.arrival(context_, cancelled_);
  const auto envelope = std::make_shared<v1::StreamRequest>();
  const Operation* operation = nullptr;
  TensorBlock tensors;
  try {
    if (const auto error = parse_message(bytes, dispatcher_.config().limits, *envelope, tensors)) {
      if (envelope->id() == 0) envelope->set_id(peek_id(bytes));
      throw Error(*error);
    }
    wire::refuse_unknown_fields(*envelope);
    arrival.deadline = deadline_of(*envelope, arrival);
    operation = &operation_for(*envelope);
  } catch (const Error& error) {
    return reply(envelope->id(), dispatcher_.count_failure(kStreamMethod, arrival.at, error));
  }
  arrival.stream_id = envelope->id();
  const auto& request = v1::StreamRequest::GetReflection()->GetMessage(*envelope, operation->request_field);
  dispatcher_.dispatch(*operation, {envelope, &request}, std::move(tensors), arrival,
                       [this, self = shared_from_this(), id = envelope->id()](Outcome<grpc::ByteBuffer> outcome) {
                         outcome.ok() ? reply(outcome.value()) : reply(id, outcome.error());
                       });
}

void StreamRpc::reply(uint64_t id, const Error& error) {
  v1::StreamResponse response;
  response.set_id(id);
  wire::to_wire(error, *response.mutable_error());
  grpc::ByteBuffer bytes = serialize_short(response);
  reply(bytes);
}

void StreamRpc::reply(grpc::ByteBuffer& bytes) {
  pollers_.end_call();
  const std::lock_guard lock(mutex_);
  --running_;
  if (!*cancelled_) {
    outgoing_bytes_ += bytes.Length();
    outgoing_.emplace_back().Swap(&bytes);
  }
  advance();
}

void StreamRpc::on_written(bool ok) {
  const std::lock_guard lock(mutex_);
  writing_ = false;
  outgoing_bytes_ -= outgoing_.front().Length();
  outgoing_.pop_front();
  if (!ok) {
    *cancelled_ = true;
    ending_ = grpc::Status::CANCELLED;
    outgoing_.clear();
  }
  advance();
}

void StreamRpc::on_cancel() { close({Code::kCancelled, "the caller cancelled the stream"}); }

}  // namespace winnow::server
