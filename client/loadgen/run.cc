#include "loadgen/run.h"

#include <sys/prctl.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <thread>

namespace winnow::loadgen {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// The most calls in flight on each connection of an open loop. Past it the generator falls behind, which counts as
/// latency, so that it does not hoard memory against a server that has stopped.
constexpr int kMostInFlight = 256;

/// Longer than any run, and short enough for a clock to add.
constexpr Seconds kLongest(1e9);

Clock::duration ticks(double seconds) { return std::chrono::duration_cast<Clock::duration>(Seconds(seconds)); }

/// Counts calls in flight. GCC 12's std::counting_semaphore can miss a wake-up.
class InFlightLimit {
 public:
  void enter() {
    std::unique_lock lock(mutex_);
    left_.wait(lock, [this] { return inside_ < kMostInFlight; });
    ++inside_;
  }

  void leave() {
    const std::lock_guard lock(mutex_);
    --inside_;
    left_.notify_one();
  }

  void await_empty() {
    std::unique_lock lock(mutex_);
    left_.wait(lock, [this] { return inside_ == 0; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable left_;
  int inside_ = 0;
};

class Run {
 public:
  Run(const std::string& target, const ClientOptions& client_options, const Traffic& traffic, const RunOptions& options)
      : traffic_(traffic), options_(options), timeout_(std::min(client_options.timeout.value_or(kLongest), kLongest)) {
    const int threads = options.rate > 0 ? options.connections : options.concurrency;
    // Connecting is no part of the run, and without a server there is nothing to measure.
    for (int i = 0; i < std::min(threads, options.connections); ++i)
      connect(clients_.emplace_back(target, client_options));
    start_ = Clock::now();
    counted_from_ = start_ + ticks(options.warmup_seconds);
    end_ = counted_from_ + ticks(options.seconds);
    for (int i = 0; i < threads; ++i) threads_.push_back(std::async(std::launch::async, [this, i] { drive(i); }));
  }

  Tally finish(const std::function<void(const Tally&)>& progress) {
    for (std::future<void>& thread : threads_) {
      while (thread.wait_for(std::chrono::seconds(1)) != std::future_status::ready) progress(so_far());
      thread.get();
    }
    return so_far();
  }

 private:
  static void connect(Client& client) {
    try {
      client.info();
    } catch (const Error& error) {
      if (error.code() != Code::kUnimplemented) throw;  // Another server of the same proto may have only Nms.
    }
  }

  Tally so_far() {
    const std::lock_guard lock(mutex_);
    return tally_;
  }

  void drive(int index) {
    prctl(PR_SET_TIMERSLACK, 1);  // Sleeps are otherwise 50 us too long.
    Client& client = clients_[index % clients_.size()];
    const std::unique_ptr<Stream> stream = options_.stream ? client.stream(kMostInFlight) : nullptr;
    Caller& caller = stream ? static_cast<Caller&>(*stream) : client;
    std::minstd_rand random(static_cast<uint32_t>(std::mt19937(index)()));
    options_.rate > 0 ? open_loop(caller, index, random) : closed_loop(caller, random);
  }

  bool is_wanted(Clock::time_point due) {
    // A generator that is far behind still stops by itself.
    if (due >= end_ || Clock::now() >= end_ + ticks(std::min(options_.seconds + 1, timeout_.count()))) return false;
    return options_.calls == 0 || due < counted_from_ || begun_++ < options_.calls;
  }

  void closed_loop(Caller& caller, std::minstd_rand& random) {
    for (Clock::time_point now = Clock::now(); is_wanted(now); now = Clock::now()) {
      try {
        record(now, now, traffic_.pick(random).call(caller));
      } catch (const Error& error) {
        record(now, now, error);
      }
    }
  }

  /// Each connection takes every n-th call of the schedule, or for Poisson arrivals its own share of the rate.
  void open_loop(Caller& caller, int index, std::minstd_rand& random) {
    InFlightLimit in_flight;
    std::exponential_distribution gap(options_.rate / options_.connections);
    const int64_t together = options_.arrivals == Arrivals::kCameras ? options_.cameras : 1;
    double offset = 0;
    for (int64_t number = index;; number += options_.connections) {
      offset = options_.arrivals == Arrivals::kPoisson
                   ? offset + gap(random)
                   : static_cast<double>(number - number % together) / options_.rate;
      const Clock::time_point due = start_ + ticks(std::min(offset, kLongest.count()));
      if (!is_wanted(due)) break;
      std::this_thread::sleep_until(due);
      in_flight.enter();
      // A call that is sent after the end of the run has only what is left of a timeout from that end.
      const Clock::time_point sent = Clock::now();
      const Seconds timeout = timeout_ - std::max(sent - end_, Clock::duration::zero());
      traffic_.pick(random).start(caller, timeout, [this, &in_flight, due, sent](const Outcome<Answer>& outcome) {
        record(due, sent, outcome);
        in_flight.leave();
      });
    }
    in_flight.await_empty();
  }

  void record(Clock::time_point due, Clock::time_point sent, const Outcome<Answer>& outcome) {
    const Clock::time_point now = Clock::now();
    const std::lock_guard lock(mutex_);
    if (outcome.ok() && !outcome.value().right) ++tally_.wrong;
    if (due < counted_from_) return;
    ++tally_.calls;
    tally_.seconds = std::max(tally_.seconds, Seconds(now - counted_from_).count());
    tally_.lateness.add(sent - due);
    if (!outcome.ok()) {
      ++tally_.errors[outcome.error().code()];
      tally_.first_messages.try_emplace(outcome.error().code(), outcome.error().what());
      return;
    }
    const Answer& answer = outcome.value();
    tally_.ok += answer.right ? 1 : 0;
    tally_.frames += static_cast<int64_t>(answer.frames);
    tally_.kept_boxes += static_cast<int64_t>(answer.kept_boxes);
    ++tally_.backends[answer.execution.backend];
    ++tally_.batch_sizes[answer.execution.batch_size];
    tally_.latency.add(now - due);
  }

  const Traffic& traffic_;
  const RunOptions options_;
  const Seconds timeout_;
  Clock::time_point start_, counted_from_, end_;
  std::atomic<int64_t> begun_ = 0;
  std::mutex mutex_;  ///< Guards `tally_`.
  Tally tally_;
  std::deque<Client> clients_;
  std::vector<std::future<void>> threads_;
};

}  // namespace

Tally run_load(const std::string& target, const ClientOptions& client, const Traffic& traffic,
               const RunOptions& options, const std::function<void(const Tally&)>& progress) {
  return Run(target, client, traffic, options).finish(progress);
}

}  // namespace winnow::loadgen
