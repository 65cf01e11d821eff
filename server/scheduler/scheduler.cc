#include "scheduler/scheduler.h"

#include <algorithm>

#include "memory.h"

namespace winnow::server {
namespace {

/// How late a job that expires in a queue may be answered.
constexpr auto kPatrolInterval = std::chrono::milliseconds(5);

/// Waking a thread takes tens of microseconds. So while jobs follow each other within this time, one idle GPU lane of
/// each size watches for that long before it sleeps.
constexpr auto kSpinTime = std::chrono::milliseconds(2);

/// A lane without work for this long gives its large buffers back. Getting them again is slow, so they outlast the
/// pauses between bursts of calls.
constexpr auto kReleaseBuffersAfter = std::chrono::seconds(30);

/// Running kernels call their StopCheck more often than this. A longer gap is time in which their thread did not run,
/// and does not count against the time slice.
constexpr auto kLongestCountedGap = std::chrono::milliseconds(10);

constexpr const char* kStopping = "the server is shutting down";
constexpr const char* kFailed = "the server's GPU failed, and it is shutting down";

bool is_in_place(const JobSpec& spec) { return spec.backend == Backend::kCpu && spec.size == Size::kTiny; }

bool batches(const LaneSpec& lane) { return lane.backend == Backend::kCuda && lane.size == Size::kSmall; }
size_t large_bytes(const JobSpec& spec) { return spec.size >= Size::kLarge ? spec.bytes : 0; }

}  // namespace

Scheduler::Scheduler(const SchedulerOptions& options, std::vector<LaneSpec> lanes, std::unique_ptr<Executor> in_place,
                     std::function<void(const std::string&)> on_fault, Clock clock)
    : options_(options), in_place_(std::move(in_place)), on_fault_(std::move(on_fault)), clock_(std::move(clock)) {
  const std::lock_guard lock(mutex_);
  for (LaneSpec& spec : lanes) {
    Lane& lane = lanes_.emplace_back();
    lane.spec = std::move(spec);
    pool_of(lane.spec.backend, lane.spec.size).lanes.push_back(&lane);
    lane.thread = std::thread([this, &lane] { work(lane); });
  }
  watcher_ = std::thread([this] { watch(); });
}

Scheduler::~Scheduler() {
  drain();
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    for (Lane& lane : lanes_) lane.wanted.notify_one();
    watcher_wanted_.notify_all();
  }
  for (Lane& lane : lanes_) lane.thread.join();
  watcher_.join();
}

void Scheduler::drain() {
  std::unique_lock lock(mutex_);
  if (!failed_) refusal_ = kStopping;
  emptied_.wait(lock, [this] { return held_jobs_ == 0; });
}

bool Scheduler::has_backlog(Backend backend, Size size) const {
  const std::lock_guard lock(mutex_);
  const auto pool = pools_.find({backend, std::max(size, Size::kSmall)});
  return pool != pools_.end() && pool->second.waiting > pool->second.lanes.size();
}

size_t Scheduler::queued_bytes() const {
  const std::lock_guard lock(mutex_);
  return held_bytes_;
}

// ---- Admission ----

void Scheduler::submit(const std::shared_ptr<Job>& job) {
  job->admitted_at_ = clock_();
  if (const std::optional<Error> refusal = admit(job)) return job->done(*refusal);
  if (is_in_place(job->spec)) run(*in_place_, Size::kTiny, {job});
}

std::optional<Error> Scheduler::admit(const std::shared_ptr<Job>& job) {
  const JobSpec& spec = job->spec;
  const size_t budget = options_.max_queued_bytes;
  if (spec.bytes > budget) {
    return Error(Code::kResourceExhausted,
                 concat("the call needs ", spec.bytes, " bytes, more than --max-queued-bytes ", budget));
  }
  std::unique_lock lock(mutex_, std::defer_lock);
  if (!is_in_place(spec)) lock.lock();
  if (const char* refusal = refusal_) return Error(Code::kUnavailable, refusal);
  if (is_in_place(spec)) return std::nullopt;

  // A backlog of large jobs leaves a quarter of the budget to small ones.
  const bool crowds_out = large_bytes(spec) > 0 && held_large_bytes_ > 0 && held_bytes_ + spec.bytes > budget / 4 * 3;
  if (crowds_out || held_bytes_ + spec.bytes > budget) {
    lock.unlock();
    return Error(Code::kUnavailable, concat("the server is busy: its queue is full (--max-queued-bytes ", budget, ")"));
  }
  held_bytes_ += spec.bytes;
  held_large_bytes_ += large_bytes(spec);
  ++held_jobs_;
  enqueue(pool_of(spec.backend, spec.size), job, lock);
  return std::nullopt;
}

void Scheduler::enqueue(Pool& pool, const std::shared_ptr<Job>& job, std::unique_lock<std::mutex>& lock) {
  pool.queues[job->spec.operation].push_back(job);
  pool.expects_more_jobs = job->admitted_at_ - pool.fell_idle_at < kSpinTime;
  const bool spinner_takes_it = ++pool.waiting == 1 && pool.has_spinner;
  const bool watcher_slept = std::exchange(watcher_sleeps_, false);
  unlock_and_wake(pool, !spinner_takes_it, lock);
  if (watcher_slept) watcher_wanted_.notify_one();
}

/// Wakes the first lane that sleeps, so that a light load stays on a few, whose caches and buffers are warm. The lock
/// is released first, or that lane would fall asleep again waiting for it.
void Scheduler::unlock_and_wake(Pool& pool, bool needs_lane, std::unique_lock<std::mutex>& lock) {
  const auto found = needs_lane ? std::ranges::find_if(pool.lanes, &Lane::sleeps) : pool.lanes.end();
  if (found == pool.lanes.end()) return lock.unlock();
  (*found)->sleeps = false;
  lock.unlock();
  (*found)->wanted.notify_one();
}

std::optional<Error> Scheduler::why_unwanted(const Job& job, TimePoint now) {
  if (now >= job.spec.deadline) return Error(Code::kDeadlineExceeded, "the deadline passed before the work was done");
  if (job.spec.cancelled && *job.spec.cancelled) return Error(Code::kCancelled, "the caller cancelled the call");
  return std::nullopt;
}

// ---- Lanes ----

void Scheduler::work(Lane& lane) {
  while (take_batch(lane)) {
    run(*lane.spec.executor, lane.spec.size, lane.running);
    Jobs finished;  // Freed outside the lock.
    const std::lock_guard lock(mutex_);
    finished.swap(lane.running);
  }
}

void Scheduler::await_jobs(Lane& lane, Pool& pool, std::unique_lock<std::mutex>& lock) {
  pool.fell_idle_at = clock_();
  if (lane.spec.backend == Backend::kCuda && pool.expects_more_jobs && pool.waiting == 0 && !pool.has_spinner) {
    pool.has_spinner = true;
    lock.unlock();
    const auto until = std::chrono::steady_clock::now() + kSpinTime;
    while (pool.waiting == 0 && std::chrono::steady_clock::now() < until) std::this_thread::yield();
    lock.lock();
    pool.has_spinner = false;
  }
  // Returns false if the time runs out before the queue holds `jobs`.
  const auto sleep = [&](size_t jobs, std::chrono::steady_clock::duration at_most) {
    const bool is_wanted = lane.wanted.wait_for(lock, at_most, [&] {
      lane.sleeps = pool.waiting < jobs && !stopping_;
      return !lane.sleeps;
    });
    lane.sleeps = false;
    return is_wanted;
  };
  if (!sleep(1, kReleaseBuffersAfter)) {
    lock.unlock();
    lane.spec.executor->release_buffers();
    lock.lock();
  }
  do {  // The day stands for no limit.
    if (sleep(1, std::chrono::days(1)) && batches(lane.spec) && options_.batch_delay.count() > 0)
      sleep(options_.max_batch_size, options_.batch_delay);
  } while (pool.waiting == 0 && !stopping_);
}

/// Moves into `lane.running` the jobs of the operation that has waited longest. False once the scheduler stops.
bool Scheduler::take_batch(Lane& lane) {
  std::unique_lock lock(mutex_);
  Pool& pool = pool_of(lane.spec.backend, lane.spec.size);
  await_jobs(lane, pool, lock);
  if (stopping_) return false;

  const auto head_time = [](const auto& entry) {
    return entry.second.empty() ? TimePoint::max() : entry.second.front()->admitted_at_;
  };
  auto& queue = std::min_element(pool.queues.begin(), pool.queues.end(), [&](const auto& a, const auto& b) {
                  return head_time(a) < head_time(b);
                })->second;
  const size_t most = batches(lane.spec) ? options_.max_batch_size : 1;
  size_t bytes = 0;
  do {
    bytes += queue.front()->spec.bytes;
    lane.running.push_back(std::move(queue.front()));
    queue.pop_front();
  } while (!queue.empty() && lane.running.size() < most &&
           bytes + queue.front()->spec.bytes <= options_.max_batch_bytes);
  pool.waiting -= lane.running.size();
  lane.began_at = clock_();
  unlock_and_wake(pool, pool.waiting > 0, lock);
  return true;
}

void Scheduler::run(Executor& executor, Size lane_size, const Jobs& jobs) {
  const TimePoint began_at = clock_();
  std::vector<Job*> batch;
  for (const std::shared_ptr<Job>& job : jobs) {
    if (const std::optional<Error> error = why_unwanted(*job, began_at)) {
      finish(*job, *error);
    } else {
      batch.push_back(job.get());
    }
  }
  if (batch.empty()) return;

  Seconds worked{0};
  TimePoint asked_at = began_at;
  const auto overran = [&] {
    return (lane_size == Size::kSmall || lane_size == Size::kLarge) && worked >= options_.time_slice;
  };
  const auto stop = [&] {
    const TimePoint now = clock_();
    worked += std::min<Seconds>(now - std::exchange(asked_at, now), kLongestCountedGap);
    return overran() || now - began_at >= options_.max_work ||
           std::all_of(batch.begin(), batch.end(), [&](Job* job) { return why_unwanted(*job, now); });
  };
  Failures failures;
  std::optional<Error> batch_error;
  try {
    failures = executor.run(batch, std::ref(stop));
  } catch (const DeviceFault& fault) {
    return fail(fault.what(), jobs);
  } catch (const std::exception&) {
    batch_error = caught_error();
  }

  // Running a failed batch's jobs one by one finds the one that was too slow or too large.
  const auto lacked_memory = [&] {
    return batch_error->code() == Code::kResourceExhausted || batch_error->code() == Code::kUnavailable;
  };
  if (batch_error && batch.size() > 1 && (overran() || lacked_memory())) {
    for (const std::shared_ptr<Job>& job : jobs) {
      if (!job->finished_) run(executor, lane_size, {job});
    }
    return;
  }
  const TimePoint ended_at = clock_();
  for (size_t i = 0; i < batch.size(); ++i) {
    Job& job = *batch[i];
    const std::optional<Error>& failure = batch_error ? batch_error : failures[i];
    if (!failure) {
      finish(job, Execution{job.spec.backend, static_cast<int>(batch.size()),
                            Seconds(began_at - job.admitted_at_).count(), Seconds(ended_at - began_at).count()});
    } else if (failure->code() != Code::kCancelled) {
      finish(job, *failure);
    } else if (const std::optional<Error> error = why_unwanted(job, ended_at)) {
      finish(job, *error);
    } else if (ended_at - began_at >= options_.max_work) {
      finish(job, Error(Code::kResourceExhausted,
                        concat("the work was stopped at --max-work-seconds ", options_.max_work.count())));
    } else {
      std::unique_lock lock(mutex_);
      const auto owner = std::find_if(jobs.begin(), jobs.end(), [&](const auto& each) { return each.get() == &job; });
      if (!failed_) enqueue(pool_of(job.spec.backend, Size::kLong), *owner, lock);  // Otherwise `fail` answers it.
    }
  }
}

void Scheduler::finish(Job& job, const Outcome<Execution>& outcome) {
  if (job.finished_.exchange(true)) return;
  if (is_in_place(job.spec)) return job.done(outcome);
  {
    // The bytes go first, so that a caller who has its answer finds room for its next call.
    const std::lock_guard lock(mutex_);
    held_bytes_ -= job.spec.bytes;
    held_large_bytes_ -= large_bytes(job.spec);
  }
  job.done(outcome);
  const std::lock_guard lock(mutex_);
  if (--held_jobs_ == 0) emptied_.notify_all();
}

// ---- Deadlines and faults ----

/// Patrols while there is work, and costs nothing while there is none.
void Scheduler::watch() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const auto is_idle = [](const Lane& lane) { return lane.running.empty(); };
    watcher_sleeps_ = held_jobs_ == 0 && std::all_of(lanes_.begin(), lanes_.end(), is_idle);
    watcher_wanted_.wait(lock, [this] { return !watcher_sleeps_ || stopping_; });
    if (!watcher_wanted_.wait_for(lock, kPatrolInterval, [this] { return stopping_; })) patrol(lock);
  }
}

void Scheduler::patrol(std::unique_lock<std::mutex>& lock) {
  const TimePoint now = clock_();
  std::vector<std::pair<std::shared_ptr<Job>, Error>> unwanted;
  const auto note_if_unwanted = [&](const std::shared_ptr<Job>& job) {
    const std::optional<Error> error = why_unwanted(*job, now);
    if (error) unwanted.emplace_back(job, *error);
    return error.has_value();
  };
  for (auto& [key, pool] : pools_) {
    for (auto& [operation, queue] : pool.queues) pool.waiting -= std::erase_if(queue, note_if_unwanted);
  }
  Jobs hung;
  for (const Lane& lane : lanes_) {
    for (const std::shared_ptr<Job>& job : lane.running) note_if_unwanted(job);
    const bool overdue = !lane.running.empty() && now - lane.began_at >= options_.max_work + options_.hang_time;
    if (overdue && lane.spec.backend == Backend::kCuda && !failed_) hung = lane.running;
  }

  lock.unlock();
  for (const auto& [job, error] : unwanted) finish(*job, error);
  unwanted.clear();
  if (!hung.empty())
    fail(concat("a kernel hung: it did not stop within --hang-seconds ", options_.hang_time.count()), hung);
  lock.lock();
}

void Scheduler::fail(const std::string& reason, const Jobs& culprits) {
  Jobs others;
  bool first = false;
  {
    const std::lock_guard lock(mutex_);
    first = !std::exchange(failed_, true);
    refusal_ = kFailed;
    for (auto& [key, pool] : pools_) {
      for (auto& [operation, queue] : pool.queues) others.insert(others.end(), queue.begin(), queue.end());
      pool.queues.clear();
      pool.waiting = 0;
    }
    for (const Lane& lane : lanes_) others.insert(others.end(), lane.running.begin(), lane.running.end());
  }
  if (first) on_fault_(reason);
  // Clients retry UNAVAILABLE, which would carry a request that breaks GPUs to every replica.
  for (const std::shared_ptr<Job>& job : culprits) finish(*job, Error(Code::kInternal, reason));
  if (!first) return;
  for (const std::shared_ptr<Job>& job : others) finish(*job, Error(Code::kUnavailable, kFailed));
}

}  // namespace winnow::server
