// A Stream's calls, by the policy in docs/grpc.md that the Python client follows too.
//
// A leg is one RPC of the stream. A call stays in `calls_` until it ends, whichever leg it was last sent on. At most
// one leg takes new calls; the others are retired, and only wait for their replies. Each leg has a thread that reads
// it, and one thread keeps deadlines and back-offs. No write waits: whoever finds the leg writable begins the next. A
// caller that waits for the only call in flight reads its reply itself, which saves waking it.

#include <algorithm>
#include <condition_variable>
#include <future>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "retries.h"
#include "stream_rpc.h"

namespace winnow {
namespace remote {
namespace {

using Clock = std::chrono::steady_clock;
using Lock = std::unique_lock<std::mutex>;

/// Stands for no deadline. time_point::max() would overflow in a libstdc++ built for glibc before 2.30, which waits by
/// the system's clock.
constexpr Clock::time_point kNever(std::chrono::years(100));

/// After a blocking call, a leg's thread leaves the idle leg unread for this long, so that the next caller can read its
/// own reply. If the leg ends meanwhile, that is noticed late. The time is longer than the gap between a camera's
/// frames.
constexpr auto kLeftToCallers = std::chrono::milliseconds(100);

class StreamTransport final : public Transport {
 public:
  StreamTransport(std::shared_ptr<Connection> connection, size_t max_in_flight)
      : Transport(std::move(connection)), max_in_flight_(std::max<size_t>(max_in_flight, 1)) {}

  ~StreamTransport() override {
    {
      Lock lock(mutex_);
      room_.wait(lock, [this] { return calls_.empty() && recovering_ == 0; });
    }
    cancel();
    timer_.join();
    readers_.clear();
  }

  void send(Call call, bool caller_waits) override {
    const Clock::time_point now = Clock::now();
    const auto deadline = call.timeout ? now + std::chrono::duration_cast<Clock::duration>(*call.timeout) : kNever;
    Lock lock(mutex_);
    const bool has_room =
        room_.wait_until(lock, deadline, [this] { return calls_.size() + recovering_ < max_in_flight_ || closed_; });
    if (closed_ || !has_room) {
      const Error error = closed_ ? cancelled() : expired();
      lock.unlock();
      return call.done(error);
    }
    const uint64_t id = ++last_id_;
    calls_[id] = {std::move(call), now, deadline};
    wake_timer_by(deadline);
    const bool is_alone = caller_waits && calls_.size() == 1;
    unread_until_ = is_alone ? now + kLeftToCallers : Clock::time_point();
    if (!is_alone) read_due_.notify_all();
    unsent_.insert(id);
    write_next(lock);
    if (is_alone) read_own_reply(id, deadline, lock);
  }

  void cancel() {
    Lock lock(mutex_);
    closed_ = true;
    for (Leg* leg : open_legs_) leg->rpc.cancel();
    timer_due_.notify_one();
    room_.notify_all();
    read_due_.notify_all();
    while (!calls_.empty()) end(calls_.begin(), cancelled(), lock);
  }

 private:
  /// One RPC of the stream. All but `rpc` is guarded by the transport's mutex.
  struct Leg {
    explicit Leg(Connection& connection) : rpc(connection) {}

    StreamRpc rpc;
    const Clock::time_point opened_at = Clock::now();
    Clock::time_point last_event = opened_at;
    bool writable = false;
    bool has_written = false;
    bool has_replied = false;
    bool is_free = true;  ///< It has not ended, and nobody is reading it.
    bool ended = false;
    bool blameless = false;  ///< Its end costs its calls no attempt.
    bool garbled = false;    ///< It was cancelled for a reply that belongs to no call.
    std::optional<v1::StreamResponse> undelivered;
  };

  /// A call is in `unsent_`, or on a leg, or backing off.
  struct Pending {
    Call call;
    Clock::time_point made_at;
    Clock::time_point deadline;
    Leg* leg = nullptr;
    Clock::time_point retry_at = kNever;  ///< kNever unless it is backing off.
    int attempts = 1;
  };
  using Calls = std::map<uint64_t, Pending>;

  static Error cancelled() { return {Code::kCancelled, "the stream was cancelled"}; }
  Error expired() const {
    return {Code::kDeadlineExceeded, "the deadline passed before the reply came" + connection()->proxy_note()};
  }

  void wake_timer_by(Clock::time_point time) {
    if (time >= timer_wakes_at_) return;
    timer_wakes_at_ = time;
    timer_due_.notify_one();
  }

  void queue_again(Calls::iterator pending) {
    pending->second.leg = nullptr;
    pending->second.retry_at = kNever;
    unsent_.insert(pending->first);
    read_due_.notify_all();
  }

  void open_leg() {
    std::erase_if(readers_, [](const std::future<void>& reader) {
      return reader.wait_for(Clock::duration::zero()) == std::future_status::ready;
    });
    current_ = std::make_shared<Leg>(*connection());
    open_legs_.insert(current_.get());
    readers_.push_back(
        std::async(std::launch::async, [this, leg = current_]() mutable { run(*std::exchange(leg, {})); }));
  }

  /// The leg takes no more calls. It ends once its server has answered those that it has.
  void retire(Leg& leg) {
    if (&leg == current_.get()) current_.reset();
    if (std::exchange(leg.writable, false)) leg.rpc.end_writing();
    read_due_.notify_all();
  }

  // Each function from here on may let go of the lock for a while.

  void write_next(Lock& lock) {
    if (unsent_.empty() || closed_) return;
    const Clock::time_point now = Clock::now();
    if (current_ && current_->has_written && now - current_->opened_at >= connection()->options().max_stream_age)
      retire(*std::shared_ptr(current_));
    if (!current_) open_leg();
    if (!current_->writable) return;

    const std::shared_ptr<Leg> leg = current_;
    const uint64_t id = unsent_.extract(unsent_.begin()).value();
    Pending& pending = calls_.at(id);
    pending.leg = leg.get();
    pending.call.loan->begin_attempt();
    leg->writable = false;
    leg->has_written = true;
    const Timeout time_left = pending.call.timeout ? Timeout(pending.deadline - now) : Timeout();
    const Method& method = *pending.call.method;
    const grpc::Slice request = pending.call.request;
    lock.unlock();
    leg->rpc.write(id, time_left, method, request);
    lock.lock();
  }

  void end(Calls::iterator pending, const Outcome<const Message*>& outcome, Lock& lock) {
    unsent_.erase(pending->first);
    Calls::node_type ended = calls_.extract(pending);
    room_.notify_all();
    lock.unlock();
    ended.mapped().call.done(outcome);
    ended = {};
    lock.lock();
  }

  void spend_attempt(Calls::iterator pending, const Error& error, Lock& lock) {
    if (pending->second.attempts >= connection()->options().max_attempts) return end(pending, error, lock);
    unsent_.erase(pending->first);
    pending->second.leg = nullptr;
    pending->second.retry_at = Clock::now() + back_off(pending->second.attempts++);
    wake_timer_by(pending->second.retry_at);
  }

  // ---- Replies ----

  /// Waits for the leg's next event.
  void read(Leg& leg, Clock::time_point deadline, Lock& lock) {
    leg.is_free = false;
    lock.unlock();
    const StreamRpc::Event event = leg.rpc.wait(deadline - Clock::now());
    lock.lock();
    if (event != StreamRpc::Event::kNone) leg.last_event = Clock::now();
    if (event == StreamRpc::Event::kReply) leg.undelivered = leg.rpc.take_reply();
    if (event == StreamRpc::Event::kWritable) {
      leg.writable = true;
      &leg == current_.get() ? write_next(lock) : retire(leg);
    }
    leg.ended = event == StreamRpc::Event::kEnd;
    leg.writable &= !leg.ended;
    leg.is_free = !leg.ended;
  }

  void deliver(Leg& leg, Lock& lock) {
    const v1::StreamResponse reply = *std::exchange(leg.undelivered, std::nullopt);
    if (reply.id() == 0) {
      leg.garbled = true;
      return leg.rpc.cancel();
    }
    leg.has_replied = true;
    const bool is_busy = reply.error().code() == static_cast<int>(Code::kUnavailable);
    if (is_busy) retire(leg);
    const auto pending = calls_.find(reply.id());
    if (pending != calls_.end() && pending->second.leg == &leg) {  // Otherwise the call has timed out.
      pending->second.call.loan->note_answer();
      if (is_busy) {
        spend_attempt(pending, wire::from_wire(reply.error()), lock);
      } else if (reply.has_error()) {
        recover_or_end(pending, wire::from_wire(reply.error()), lock);
      } else {
        end(pending, response_in(reply, *pending->second.call.method), lock);
      }
    }
    write_next(lock);
  }

  static Outcome<const Message*> response_in(const v1::StreamResponse& reply, const Method& method) {
    if (reply.response_case() == method.response_field->number())
      return &v1::StreamResponse::GetReflection()->GetMessage(reply, method.response_field);
    return Error(Code::kInternal, concat("the reply on a stream holds no answer to ", method.path));
  }

  /// Recovering may wait for the server. The call is out of `calls_` meanwhile, so that nothing else can end it.
  void recover_or_end(Calls::iterator pending, const Error& error, Lock& lock) {
    if (error.code() != Code::kNotFound) return end(pending, error, lock);
    Calls::node_type node = calls_.extract(pending);
    ++recovering_;
    lock.unlock();
    const bool has_recovered = node.mapped().call.loan->recover(error);
    lock.lock();
    --recovering_;
    pending = calls_.insert(std::move(node)).position;
    if (closed_ || !has_recovered) return end(pending, closed_ ? cancelled() : error, lock);
    wake_timer_by(pending->second.deadline);
    queue_again(pending);
  }

  /// Lets a blocked caller read its own reply. It reads at most one message and leaves all else to the leg's thread, so
  /// that no other call's callback runs on the caller's thread.
  void read_own_reply(uint64_t id, Clock::time_point deadline, Lock& lock) {
    const std::shared_ptr<Leg> leg = current_;
    while (leg && leg == current_ && leg->is_free && !leg->undelivered && calls_.contains(id) &&
           Clock::now() < deadline) {
      read(*leg, deadline, lock);
      leg->blameless |= leg->ended && leg->has_replied;  // It may have ended before the call, while nobody was reading.
      if (leg->undelivered && leg->undelivered->id() == id) deliver(*leg, lock);
    }
    if (!calls_.empty() || closed_ || (leg && (leg != current_ || leg->ended || leg->undelivered)))
      read_due_.notify_all();
  }

  // ---- A leg's thread ----

  void run(Leg& leg) {
    Lock lock(mutex_);
    while (!leg.ended) {
      const Clock::time_point now = Clock::now();
      if (leg.undelivered) {
        deliver(leg, lock);
      } else if (leg.is_free && (!calls_.empty() || closed_ || &leg != current_.get() || now >= unread_until_)) {
        read(leg, kNever, lock);
      } else {
        read_due_.wait_until(lock, leg.is_free ? Clock::time_point(unread_until_) : now + kLeftToCallers);
      }
    }
    open_legs_.erase(&leg);
    const bool has_status = !leg.blameless && !leg.garbled && !closed_;
    lock.unlock();
    grpc::Status status =
        has_status ? leg.rpc.status() : grpc::Status(grpc::INTERNAL, "a reply on the stream belongs to no call");
    leg.rpc.close();
    lock.lock();
    if (status.ok()) status = {grpc::UNAVAILABLE, "the server ended the stream without an answer"};
    settle_lost_calls(leg, status, lock);
    write_next(lock);
  }

  void settle_lost_calls(Leg& leg, const grpc::Status& status, Lock& lock) {
    std::vector<uint64_t> lost;
    for (const auto& [id, pending] : calls_) {
      if (pending.leg == &leg) lost.push_back(id);
    }
    const grpc::StatusCode code = status.error_code();
    const bool too_many_bytes = code == grpc::RESOURCE_EXHAUSTED;
    // If the leg never worked, the unsent calls lose an attempt too, or an absent server would be tried for ever.
    if (&leg == current_.get() && !leg.has_replied && (!too_many_bytes || lost.empty()))
      lost.insert(lost.end(), unsent_.begin(), unsent_.end());
    retire(leg);
    // The lost calls all leave `unsent_` now, since a new leg may open while a callback runs.
    for (const uint64_t id : lost) {
      unsent_.erase(id);
      calls_.at(id).leg = nullptr;
    }

    // One request far past the server's limit ends its RPC every time. It must fail alone.
    const auto largest =
        std::ranges::max_element(lost, {}, [this](uint64_t id) { return calls_.at(id).call.request.size(); });
    const Error error = connection()->error_of(status);
    for (const uint64_t id : lost) {
      const auto pending = calls_.find(id);
      if (pending == calls_.end()) continue;
      if (leg.blameless || (too_many_bytes && id != *largest)) {
        queue_again(pending);
      } else if (too_many_bytes || code == grpc::UNAVAILABLE || code == grpc::INTERNAL || code == grpc::CANCELLED) {
        spend_attempt(pending, error, lock);
      } else {
        end(pending, error, lock);
      }
    }
  }

  // ---- The timer's thread ----

  void keep_time() {
    Lock lock(mutex_);
    while (!closed_) {
      const auto due_at = [](const Calls::value_type& each) {
        return std::min(each.second.deadline, each.second.retry_at);
      };
      const auto pending = std::ranges::min_element(calls_, {}, due_at);
      const Clock::time_point now = Clock::now();
      timer_wakes_at_ = pending == calls_.end() ? kNever : due_at(*pending);
      if (timer_wakes_at_ > now) {
        timer_due_.wait_until(lock, Clock::time_point(timer_wakes_at_));
      } else if (pending->second.deadline <= now) {
        expire(pending, lock);
      } else {
        queue_again(pending);
        write_next(lock);
      }
    }
  }

  /// Ends a call at its deadline. The server may have stopped, so the call's leg is given up too if that disturbs no
  /// other call, or if the leg has been stuck for the whole of the call's life.
  void expire(Calls::iterator pending, Lock& lock) {
    Leg* leg = pending->second.leg != nullptr ? pending->second.leg : current_.get();
    const auto is_disturbed = [&](const Calls::value_type& other) {
      return other.first != pending->first && other.second.leg == leg;
    };
    const bool is_stuck =
        leg == current_.get() && leg != nullptr && !leg->writable && leg->last_event <= pending->second.made_at;
    const bool is_unneeded = leg == current_.get() ? calls_.size() == 1 : std::ranges::none_of(calls_, is_disturbed);
    if (open_legs_.contains(leg) && (is_stuck || is_unneeded)) {
      leg->blameless = true;
      leg->rpc.cancel();
    }
    end(pending, expired(), lock);
  }

  const size_t max_in_flight_;

  std::mutex mutex_;  ///< Guards everything below.
  Calls calls_;
  size_t recovering_ = 0;
  std::set<uint64_t> unsent_;
  uint64_t last_id_ = 0;
  std::shared_ptr<Leg> current_;
  std::set<Leg*> open_legs_;
  bool closed_ = false;
  Clock::time_point timer_wakes_at_ = kNever;
  Clock::time_point unread_until_;
  std::condition_variable room_, read_due_, timer_due_;

  std::vector<std::future<void>> readers_;  ///< Destroying one waits for its thread.
  std::thread timer_{[this] { keep_time(); }};
};

}  // namespace
}  // namespace remote

Stream::Stream(std::shared_ptr<Connection> connection, size_t max_in_flight)
    : RemoteCaller(std::make_unique<remote::StreamTransport>(std::move(connection), max_in_flight)) {}

void Stream::cancel() { static_cast<remote::StreamTransport&>(transport()).cancel(); }

}  // namespace winnow
