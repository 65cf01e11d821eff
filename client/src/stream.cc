// A Stream's calls live in `Pipe::calls_` until they are answered, whichever link (gRPC stream) they were last sent on.
// One thread opens the links and reads them, and one keeps deadlines and back-offs. No write waits: whoever finds the
// link writable begins the next. A caller that waits for the only call in flight reads its reply itself, which saves
// waking it.

#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "as_future.h"
#include "connection.h"
#include "messages.h"
#include "retries.h"
#include "stream_rpc.h"

namespace winnow {
namespace {

using Clock = std::chrono::steady_clock;
/// Not the maximum: a libstdc++ built for glibc before 2.30 waits by the system's clock, where that overflows.
constexpr Clock::time_point kNever(std::chrono::years(100));

/// After a call whose caller waited, an idle link is left unread for this long, so that the next can read it itself.
/// Only then would its end be noticed. It is longer than the gap between a camera's frames.
constexpr auto kLeftToCallers = std::chrono::milliseconds(100);

}  // namespace

class Stream::Pipe {
 public:
  using Done = std::function<void(const Outcome<const v1::StreamResponse*>&)>;

  Pipe(std::shared_ptr<Connection> connection, size_t max_in_flight)
      : connection_(std::move(connection)), max_in_flight_(std::max<size_t>(max_in_flight, 1)) {}
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;

  ~Pipe() {
    {
      std::unique_lock lock(mutex_);
      room_.wait(lock, [this] { return calls_.empty(); });
    }
    cancel();
    reader_.join();
    timer_.join();
  }

  /// `field` is where the reply will have the response to `request`.
  template <class Request, class Response, class Reply>
  void start(Request request, const Response& (v1::StreamResponse::*field)() const, Timeout timeout,
             Callback<Reply> done, bool caller_waits = false) {
    send(wrap(std::move(request)), timeout, caller_waits, [field, done = std::move(done)](const auto& reply) {
      done(reply.ok() ? outcome_of((reply.value()->*field)()) : reply.error());
    });
  }

  template <class Reply, class Request, class Field>
  Reply call(Request request, Field field, Timeout timeout) {
    return as_future<Reply>(
               [&](Callback<Reply> done) { start(std::move(request), field, timeout, std::move(done), true); })
        .get();
  }

  void send(v1::StreamRequest&& request, Timeout given_timeout, bool caller_waits, Done done) {
    if (const std::optional<Error> error = why_unsendable(request)) return done(*error);
    const auto bytes = static_cast<size_t>(request.GetCachedSize());
    const Timeout timeout = connection_->effective(given_timeout);
    const Clock::time_point now = Clock::now();
    const auto deadline = timeout ? now + std::chrono::duration_cast<Clock::duration>(*timeout) : kNever;
    if (timeout) request.set_timeout_seconds(timeout->count());

    std::unique_lock lock(mutex_);
    const bool has_room =
        room_.wait_until(lock, deadline, [this] { return calls_.size() < max_in_flight_ || closed_; });
    if (closed_ || !has_room) {
      const Error error = closed_ ? cancelled() : expired();
      lock.unlock();
      return done(error);
    }
    const uint64_t id = ++last_id_;
    request.set_id(id);
    calls_[id] = {std::make_shared<v1::StreamRequest>(std::move(request)), bytes, std::move(done), now, deadline};
    wake_timer_by(deadline);
    const bool is_alone = caller_waits && calls_.size() == 1;
    unread_until_ = is_alone ? now + kLeftToCallers : Clock::time_point();
    if (!is_alone || !link_) read_due_.notify_one();
    unsent_.insert(id);
    write_next(lock);
    if (is_alone) read_own_reply(id, deadline, lock);
  }

  void cancel() {
    std::unique_lock lock(mutex_);
    closed_ = true;
    if (link_) link_->rpc.cancel();
    timer_due_.notify_one();
    room_.notify_all();
    read_due_.notify_one();
    while (!calls_.empty()) end(calls_.begin(), cancelled(), lock);
  }

 private:
  /// A call is backing off, or in `unsent_`, or else on the current link.
  struct Call {
    std::shared_ptr<v1::StreamRequest> request;
    size_t bytes = 0;
    Done done;
    Clock::time_point made_at;
    Clock::time_point deadline;
    Clock::time_point retry_at = kNever;  ///< kNever unless it is backing off.
    int attempts = 1;
  };
  using Calls = std::map<uint64_t, Call>;

  /// All but `rpc` is guarded by the pipe's mutex.
  struct Link {
    explicit Link(Connection& connection) : rpc(connection) {}

    StreamRpc rpc;
    Clock::time_point last_event = Clock::now();
    bool writable = false;
    bool is_free = true;  ///< It has not ended, and nobody is reading it.
    bool ended = false;
    bool blameless = false;  ///< Its end costs its calls no attempt.
    std::optional<v1::StreamResponse> undelivered;
  };

  static Error cancelled() { return {Code::kCancelled, "the stream was cancelled"}; }
  Error expired() const {
    return {Code::kDeadlineExceeded, "the deadline passed before the reply came" + connection_->proxy_note()};
  }

  void wake_timer_by(Clock::time_point time) {
    if (time >= timer_wakes_at_) return;
    timer_wakes_at_ = time;
    timer_due_.notify_one();
  }

  // These let go of the lock for a while.

  void write_next(std::unique_lock<std::mutex>& lock) {
    if (!link_ || !link_->writable || unsent_.empty()) return;
    const Call& call = calls_.at(unsent_.extract(unsent_.begin()).value());
    const std::shared_ptr<v1::StreamRequest> request = call.request;
    const Clock::time_point deadline = call.deadline;
    const std::shared_ptr<Link> link = link_;
    link->writable = false;
    lock.unlock();
    link->rpc.write(*request, deadline);
    lock.lock();
  }

  void end(Calls::iterator call, const Outcome<const v1::StreamResponse*>& outcome,
           std::unique_lock<std::mutex>& lock) {
    const Done done = std::move(call->second.done);
    unsent_.erase(call->first);
    calls_.erase(call);
    room_.notify_all();
    lock.unlock();
    done(outcome);
    lock.lock();
  }

  void retry_or_end(Calls::iterator call, const Error& error, bool transient, std::unique_lock<std::mutex>& lock) {
    if (!transient || call->second.attempts >= connection_->options().max_attempts) return end(call, error, lock);
    unsent_.erase(call->first);
    call->second.retry_at = Clock::now() + back_off(call->second.attempts++);
    wake_timer_by(call->second.retry_at);
  }

  /// Waits for the link's next event.
  void read(Link& link, Clock::time_point deadline, std::unique_lock<std::mutex>& lock) {
    link.is_free = false;
    lock.unlock();
    const StreamRpc::Event event = link.rpc.wait(deadline - Clock::now());
    lock.lock();
    if (event != StreamRpc::Event::kNone) link.last_event = Clock::now();
    if (event == StreamRpc::Event::kReply) link.undelivered = link.rpc.take_reply();
    if (event == StreamRpc::Event::kWritable) {
      link.writable = true;
      write_next(lock);
    }
    link.ended = event == StreamRpc::Event::kEnd;
    link.is_free = !link.ended;
  }

  void deliver(Link& link, std::unique_lock<std::mutex>& lock) {
    const v1::StreamResponse response = *std::exchange(link.undelivered, std::nullopt);
    const auto call = calls_.find(response.id());
    if (call == calls_.end()) return;  // It timed out.
    if (!response.has_error()) return end(call, &response, lock);
    const Error error(static_cast<Code>(response.error().code()), response.error().message());
    retry_or_end(call, error, error.code() == Code::kUnavailable, lock);
  }

  /// Reads at most one message. All else is left to the reader, so that no other callback runs on a caller's thread.
  void read_own_reply(uint64_t id, Clock::time_point deadline, std::unique_lock<std::mutex>& lock) {
    const std::shared_ptr<Link> link = link_;
    while (link && link->is_free && !link->undelivered && calls_.contains(id) && Clock::now() < deadline) {
      read(*link, deadline, lock);
      link->blameless |= link->ended;  // It may have ended before the call, while nobody was reading.
      if (link->undelivered && link->undelivered->id() == id) deliver(*link, lock);
    }
    if (!calls_.empty() || closed_ || (link && (link->ended || link->undelivered))) read_due_.notify_one();
  }

  void keep_time() {
    std::unique_lock lock(mutex_);
    while (!closed_) {
      const auto due_at = [](const Calls::value_type& call) {
        return std::min(call.second.deadline, call.second.retry_at);
      };
      const auto call = std::ranges::min_element(calls_, {}, due_at);
      const Clock::time_point now = Clock::now();
      timer_wakes_at_ = call == calls_.end() ? kNever : due_at(*call);
      if (timer_wakes_at_ > now) {
        timer_due_.wait_until(lock, Clock::time_point(timer_wakes_at_));
      } else if (call->second.deadline <= now) {
        expire(call, lock);
      } else {
        call->second.retry_at = kNever;
        unsent_.insert(call->first);
        read_due_.notify_one();
        write_next(lock);
      }
    }
  }

  /// The server may have stopped, so the next link is tried if that disturbs no other call, or if this one has been
  /// stuck for the whole of the call's life.
  void expire(Calls::iterator call, std::unique_lock<std::mutex>& lock) {
    if (link_ && (calls_.size() == 1 || (!link_->writable && link_->last_event <= call->second.made_at))) {
      link_->blameless = true;
      link_->rpc.cancel();
    }
    end(call, expired(), lock);
  }

  void keep_linked() {
    std::unique_lock lock(mutex_);
    while (true) {
      read_due_.wait(lock, [this] { return closed_ || !unsent_.empty(); });
      if (closed_) return;
      const std::shared_ptr<Link> link = link_ = std::make_shared<Link>(*connection_);
      read_until_ended_or_old(*link, lock);
      link_.reset();
      link->is_free = false;
      const bool costs_an_attempt = link->ended && !link->blameless && !closed_;
      if (!costs_an_attempt) {
        for (const uint64_t id : calls_not_backing_off()) unsent_.insert(id);
      }
      lock.unlock();
      const grpc::Status status = costs_an_attempt ? link->rpc.status() : grpc::Status();
      link->rpc.close();
      lock.lock();
      if (costs_an_attempt)
        retry_lost_calls(status.ok() ? grpc::Status(grpc::UNAVAILABLE, "the server ended the stream") : status, lock);
    }
  }

  /// An old link is left only when it has no call on it.
  void read_until_ended_or_old(Link& link, std::unique_lock<std::mutex>& lock) {
    const Clock::time_point opened_at = Clock::now();
    while (!link.ended) {
      const Clock::time_point now = Clock::now();
      if (link.undelivered) {
        deliver(link, lock);
      } else if (link.is_free && calls_.empty() && now - opened_at >= connection_->options().max_stream_age) {
        return;
      } else if (link.is_free && (!calls_.empty() || closed_ || now >= unread_until_)) {
        read(link, kNever, lock);
      } else {
        read_due_.wait_until(lock, link.is_free ? Clock::time_point(unread_until_) : now + kLeftToCallers);
      }
    }
  }

  std::vector<uint64_t> calls_not_backing_off() const {
    std::vector<uint64_t> ids;
    for (const auto& [id, call] : calls_) {
      if (call.retry_at == kNever) ids.push_back(id);
    }
    return ids;
  }

  /// Unsent calls count as lost too, or else an absent server would be tried for ever.
  void retry_lost_calls(const grpc::Status& status, std::unique_lock<std::mutex>& lock) {
    const std::vector<uint64_t> lost = calls_not_backing_off();
    const auto bytes_sent = [this](uint64_t id) { return unsent_.contains(id) ? 0 : calls_.at(id).bytes; };
    // A link that ended for too many bytes costs only its largest calls an attempt, so that those fail alone.
    size_t blamed_from_bytes = 0;
    if (status.error_code() == grpc::RESOURCE_EXHAUSTED) {
      for (const uint64_t id : lost) blamed_from_bytes = std::max(blamed_from_bytes, bytes_sent(id) / 2);
    }
    const Error error = connection_->error_of(status);
    for (const uint64_t id : lost) {
      const auto call = calls_.find(id);
      if (call == calls_.end()) continue;
      if (bytes_sent(id) < blamed_from_bytes) {
        unsent_.insert(id);
      } else {
        retry_or_end(call, closed_ ? cancelled() : error, is_transient(status), lock);
      }
    }
  }

  const std::shared_ptr<Connection> connection_;
  const size_t max_in_flight_;

  std::mutex mutex_;  ///< Guards everything below.
  Calls calls_;
  std::set<uint64_t> unsent_;
  uint64_t last_id_ = 0;
  std::shared_ptr<Link> link_;
  bool closed_ = false;
  Clock::time_point timer_wakes_at_ = kNever;
  Clock::time_point unread_until_;
  std::condition_variable room_, read_due_, timer_due_;

  std::thread reader_{[this] { keep_linked(); }};
  std::thread timer_{[this] { keep_time(); }};
};

Stream::Stream(std::shared_ptr<Connection> connection, size_t max_in_flight)
    : pipe_(std::make_unique<Pipe>(std::move(connection), max_in_flight)) {}

Stream::~Stream() = default;

NmsReply Stream::nms_frames(std::span<const NmsFrame> frames, const NmsOptions& options, Timeout timeout) {
  return pipe_->call<NmsReply>(request_of(frames, options), &v1::StreamResponse::nms, timeout);
}

ReduceReply Stream::reduce(const TensorView& input, const ReduceOptions& options, Timeout timeout) {
  return pipe_->call<ReduceReply>(request_of(input, options), &v1::StreamResponse::reduce, timeout);
}

DetectReply Stream::detect(const DetectInput& input, const DetectOptions& options, Timeout timeout) {
  return pipe_->call<DetectReply>(request_of(input, options), &v1::StreamResponse::detect, timeout);
}

void Stream::nms_then(std::span<const NmsFrame> frames, const NmsOptions& options, Timeout timeout,
                      Callback<NmsReply> done) {
  pipe_->start(request_of(frames, options), &v1::StreamResponse::nms, timeout, std::move(done));
}

void Stream::reduce_then(const TensorView& input, const ReduceOptions& options, Timeout timeout,
                         Callback<ReduceReply> done) {
  pipe_->start(request_of(input, options), &v1::StreamResponse::reduce, timeout, std::move(done));
}

void Stream::detect_then(const DetectInput& input, const DetectOptions& options, Timeout timeout,
                         Callback<DetectReply> done) {
  pipe_->start(request_of(input, options), &v1::StreamResponse::detect, timeout, std::move(done));
}

void Stream::cancel() { pipe_->cancel(); }

}  // namespace winnow
