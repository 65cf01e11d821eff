#pragma once

#include <condition_variable>
#include <deque>
#include <list>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

#include "scheduler/job.h"

namespace winnow::server {

struct SchedulerOptions {
  size_t max_queued_bytes = size_t{1} << 30;  ///< The budget for jobs that are waiting or running.
  size_t max_batch_size = 256;                ///< For the GPU only, since the CPU gains nothing from batches.
  size_t max_batch_bytes = size_t{8} << 20;
  std::chrono::microseconds batch_delay{0};
  /// A small or large job that works for longer is stopped, and begun again on a lane for long ones.
  Seconds time_slice{0.04};
  Seconds max_work{30};
  Seconds hang_time{10};  ///< How long past `max_work` a GPU lane may take to stop before it counts as hung.
};

/// A thread that runs the jobs of one backend and one size, which is not kTiny.
struct LaneSpec {
  Backend backend;
  Size size;
  std::unique_ptr<Executor> executor;
};

/// Queues jobs within a byte budget, and has each free lane take all that is waiting for it.
class Scheduler {
 public:
  /// `in_place` runs tiny CPU jobs on the threads that submit them, many at once. `on_fault` is called once, if a
  /// lane's device fails or hangs; after that every job is refused.
  Scheduler(const SchedulerOptions& options, std::vector<LaneSpec> lanes, std::unique_ptr<Executor> in_place,
            std::function<void(const std::string&)> on_fault, Clock clock = std::chrono::steady_clock::now);
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  /// Drains, then joins the lanes: never returns while one is hung.
  ~Scheduler();

  /// The job is finished exactly once, perhaps before this returns.
  void submit(const std::shared_ptr<Job>& job);

  /// Refuses new jobs, and returns when all that were queued are finished.
  void drain();

  /// Whether more jobs of this kind are waiting than there are lanes for them.
  bool has_backlog(Backend backend, Size size) const;

  /// Why nobody waits for the job any more, if that is so.
  static std::optional<Error> why_unwanted(const Job& job, TimePoint now);

  size_t queued_bytes() const;
  TimePoint now() const { return clock_(); }

 private:
  using Jobs = std::vector<std::shared_ptr<Job>>;

  struct Lane {
    LaneSpec spec;
    Jobs running{};
    TimePoint began_at{};
    bool sleeps = false;  ///< It waits on `wanted`, and nobody is about to wake it.
    std::condition_variable wanted{};
    std::thread thread{};
  };

  /// The jobs of one backend and size.
  struct Pool {
    std::map<int, std::deque<std::shared_ptr<Job>>> queues;  ///< By operation.
    std::atomic<size_t> waiting = 0;                         ///< Also read without the lock, by a lane that spins.
    std::vector<Lane*> lanes;
    TimePoint fell_idle_at;          ///< When a lane last finished a batch.
    bool expects_more_jobs = false;  ///< The latest job arrived soon after `fell_idle_at`.
    bool has_spinner = false;
  };

  Pool& pool_of(Backend backend, Size size) { return pools_[{backend, std::max(size, Size::kSmall)}]; }
  std::optional<Error> admit(const std::shared_ptr<Job>& job);
  void enqueue(Pool& pool, const std::shared_ptr<Job>& job, std::unique_lock<std::mutex>& lock);
  static void unlock_and_wake(Pool& pool, bool needs_lane, std::unique_lock<std::mutex>& lock);

  void work(Lane& lane);
  bool take_batch(Lane& lane);
  void await_jobs(Lane& lane, Pool& pool, std::unique_lock<std::mutex>& lock);
  void run(Executor& executor, Size lane_size, const Jobs& jobs);
  void finish(Job& job, const Outcome<Execution>& outcome);

  void watch();
  void patrol(std::unique_lock<std::mutex>& lock);
  void fail(const std::string& reason, const Jobs& culprits);

  const SchedulerOptions options_;
  const std::unique_ptr<Executor> in_place_;
  const std::function<void(const std::string&)> on_fault_;
  const Clock clock_;

  mutable std::mutex mutex_;  ///< Guards everything below.
  std::map<std::pair<Backend, Size>, Pool> pools_;
  std::list<Lane> lanes_;
  size_t held_bytes_ = 0;
  size_t held_large_bytes_ = 0;  ///< The share of large and long jobs in `held_bytes_`.
  size_t held_jobs_ = 0;
  std::atomic<const char*> refusal_ = nullptr;  ///< Why no more jobs are taken. Also read without the lock.
  bool failed_ = false;
  bool stopping_ = false;
  bool watcher_sleeps_ = false;
  std::condition_variable watcher_wanted_;
  std::condition_variable emptied_;
  std::thread watcher_;
};

}  // namespace winnow::server
