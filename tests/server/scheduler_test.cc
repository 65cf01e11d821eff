#include "scheduler/scheduler.h"

#include <future>

#include "server/fakes.h"
#include "support/expect.h"

namespace winnow::testing {
namespace {

using namespace server;
using namespace std::chrono_literals;
using ::testing::ElementsAre;
using Ending = std::shared_future<Execution>;

class Scheduling : public ::testing::Test {
 protected:
  void start(const SchedulerOptions& options = {}) {
    std::vector<LaneSpec> lanes;
    lanes.push_back({Backend::kCuda, Size::kSmall, gpu_.executor()});
    lanes.push_back({Backend::kCuda, Size::kLarge, large_.executor()});
    lanes.push_back({Backend::kCuda, Size::kLong, long_.executor()});
    scheduler_.emplace(
        options, std::move(lanes), cpu_.executor(), [this](const std::string&) { ++faults_; },
        [this] { return gpu_.now(); });
  }

  /// Starts, with the small lane held by one job.
  Ending start_busy(const SchedulerOptions& options = {}) {
    start(options);
    gpu_.shut_gate();
    Ending first = submit();
    gpu_.await_batches(1);
    return first;
  }

  void TearDown() override {
    gpu_.open_gate();
    large_.open_gate();
    long_.open_gate();
    scheduler_->drain();
    EXPECT_EQ(scheduler_->queued_bytes(), 0);
  }

  /// A job that is finished twice throws from its promise, and so ends the test.
  Ending submit(JobSpec spec = {}) {
    if (spec.size != Size::kTiny) spec.backend = Backend::kCuda;
    const auto job = std::make_shared<Job>();
    const auto promise = std::make_shared<std::promise<Execution>>();
    job->spec = spec;
    job->done = [promise](const Outcome<Execution>& ran) {
      ran.ok() ? promise->set_value(ran.value()) : promise->set_exception(std::make_exception_ptr(ran.error()));
    };
    answers_.push_back(promise->get_future());
    scheduler_->submit(job);
    return answers_.back();
  }

  FakeHardware gpu_, large_, long_, cpu_;
  std::atomic<int> faults_ = 0;
  std::vector<Ending> answers_;
  std::optional<Scheduler> scheduler_;
};

TEST_F(Scheduling, AnIdleLaneStartsAtOnceAndABusyOneTakesAllThatWaited) {
  const Ending first = start_busy();
  const Ending waited = submit();
  submit();
  submit();
  gpu_.advance(7ms);
  gpu_.open_gate();
  EXPECT_EQ(first.get().batch_size, 1);
  EXPECT_DOUBLE_EQ(first.get().compute_seconds, 0.007);
  EXPECT_EQ(waited.get().batch_size, 3);
  EXPECT_DOUBLE_EQ(waited.get().queue_seconds, 0.007);
}

TEST_F(Scheduling, ABatchIsOfOneOperationAndWithinItsCaps) {
  start_busy({.max_batch_size = 3, .max_batch_bytes = 100});
  for (const JobSpec& spec : {JobSpec{.operation = 1, .bytes = 60}, JobSpec{}, JobSpec{},
                              JobSpec{.operation = 1, .bytes = 60}, JobSpec{}, JobSpec{}}) {
    gpu_.advance(1ms);
    submit(spec);
  }
  gpu_.open_gate();
  scheduler_->drain();
  EXPECT_THAT(gpu_.batch_sizes(), ElementsAre(1, 1, 3, 1, 1));
}

TEST_F(Scheduling, ADelayGathersABatch) {
  start({.max_batch_size = 2, .batch_delay = 1h});
  const Ending first = submit();
  submit();
  EXPECT_EQ(first.get().batch_size, 2);
}

TEST_F(Scheduling, TinyJobsRunInPlaceAndLargeOnesHoldNobodyUp) {
  start();
  large_.shut_gate();
  submit({.size = Size::kLarge});
  submit({.size = Size::kLarge});
  submit({.size = Size::kLarge});
  EXPECT_EQ(submit({.size = Size::kTiny}).wait_for(0s), std::future_status::ready);
  EXPECT_EQ(submit().get().backend, Backend::kCuda);
  large_.open_gate();
  scheduler_->drain();
  EXPECT_THAT(large_.batch_sizes(), ElementsAre(1, 1, 1));
}

TEST_F(Scheduling, TheBudgetTellsTooBusyFromTooLarge) {
  start_busy({.max_queued_bytes = 1000});
  large_.shut_gate();
  EXPECT_THAT(outcome(submit({.bytes = 1001})), Fails(Code::kResourceExhausted, "--max-queued-bytes"));
  submit({.size = Size::kLarge, .bytes = 500});
  EXPECT_THAT(outcome(submit({.size = Size::kLarge, .bytes = 300})), Fails(Code::kUnavailable, "busy"));
  const Ending fits = submit({.bytes = 500});
  EXPECT_THAT(outcome(submit({.bytes = 1})), Fails(Code::kUnavailable, "busy"));
  EXPECT_EQ(scheduler_->queued_bytes(), 1000);
  gpu_.open_gate();
  fits.get();
  EXPECT_NO_THROW(submit({.bytes = 500}).get());
}

TEST_F(Scheduling, ExpiredAndCancelledJobsAreAnsweredWhileTheLaneIsStillBusyAndNeverRun) {
  start_busy();
  const auto cancelled = std::make_shared<std::atomic<bool>>(false);
  const Ending late = submit({.bytes = 5, .deadline = gpu_.now() + 1s});
  const Ending unwanted = submit({.bytes = 7, .cancelled = cancelled});
  gpu_.advance(1s);
  *cancelled = true;
  EXPECT_THAT(outcome(late), Fails(Code::kDeadlineExceeded));
  EXPECT_THAT(outcome(unwanted), Fails(Code::kCancelled));
  EXPECT_THAT(outcome(submit({.size = Size::kTiny, .deadline = gpu_.now()})), Fails(Code::kDeadlineExceeded));
  EXPECT_EQ(scheduler_->queued_bytes(), 0);
  gpu_.open_gate();
  scheduler_->drain();
  EXPECT_THAT(gpu_.batch_sizes(), ElementsAre(1));
  EXPECT_THAT(cpu_.batch_sizes(), ElementsAre());
}

TEST_F(Scheduling, RunningWorkStopsAtItsDeadlineOrAtTheWorkLimit) {
  start({.max_work = 5s});
  gpu_.behave(work_until_stopped);
  const Ending hurried = submit({.deadline = gpu_.now() + 1s});
  gpu_.await_batches(1);
  gpu_.advance(1s);
  EXPECT_THAT(outcome(hurried), Fails(Code::kDeadlineExceeded));

  const Ending patient = submit();
  gpu_.await_batches(2);
  gpu_.advance(5s);
  EXPECT_THAT(outcome(patient), Fails(Code::kResourceExhausted, "--max-work-seconds 5"));
  EXPECT_EQ(faults_, 0);
}

/// A behaviour: any batch with a job of 99 bytes works, a millisecond at a time, until it is stopped.
FakeHardware::Behaviour slow_for_99_bytes(FakeHardware& clock) {
  return [&clock](std::span<Job* const> batch, const StopCheck& stop) {
    if (std::none_of(batch.begin(), batch.end(), [](Job* job) { return job->spec.bytes == 99; }))
      return Failures(batch.size());
    while (!stop()) clock.advance(1ms);
    throw Error(Code::kCancelled, "stopped");
  };
}

TEST_F(Scheduling, AJobThatOutlastsItsTimeSliceMovesAsideWhateverItsSize) {
  start({.time_slice = 40ms});
  gpu_.behave(slow_for_99_bytes(gpu_));
  large_.behave(slow_for_99_bytes(gpu_));
  long_.shut_gate();
  std::vector<Ending> slow;
  for (const Size size : {Size::kSmall, Size::kLarge}) {
    slow.push_back(submit({.operation = 1, .size = size, .bytes = 99}));
    EXPECT_LE(submit({.size = size}).get().queue_seconds, 0.041);
    await([&] { return long_.batch_sizes().size() == 1; });
  }
  long_.open_gate();
  for (const Ending& answer : slow) EXPECT_NO_THROW(answer.get());
  EXPECT_THAT(long_.batch_sizes(), ElementsAre(1, 1));
}

TEST_F(Scheduling, OnlyTheSlowJobOfABatchMovesAside) {
  start_busy();
  gpu_.behave(slow_for_99_bytes(gpu_));
  long_.shut_gate();
  submit({.bytes = 99});
  const Ending neighbour = submit();
  gpu_.open_gate();
  EXPECT_EQ(neighbour.get().batch_size, 1);
  EXPECT_THAT(gpu_.batch_sizes(), ElementsAre(1, 2, 1, 1));
}

TEST_F(Scheduling, TimeInWhichAThreadDidNotRunIsNotHeldAgainstItsJob) {
  start();
  gpu_.behave([this](std::span<Job* const> batch, const StopCheck& stop) {
    gpu_.advance(1s);
    EXPECT_FALSE(stop());
    return Failures(batch.size());
  });
  EXPECT_NO_THROW(submit().get());
}

TEST_F(Scheduling, RunningOutOfMemoryFailsOnlyTheJobThatAsked) {
  start_busy();
  gpu_.behave([](std::span<Job* const> batch, const StopCheck&) {
    for (const Job* job : batch) {
      if (job->spec.bytes == 99) throw Error(Code::kResourceExhausted, "the GPU is out of memory");
    }
    return Failures(batch.size());
  });
  const Ending before = submit();
  const Ending greedy = submit({.bytes = 99});
  const Ending after = submit();
  gpu_.open_gate();
  EXPECT_NO_THROW(before.get());
  EXPECT_THAT(outcome(greedy), Fails(Code::kResourceExhausted, "out of memory"));
  EXPECT_NO_THROW(after.get());
  EXPECT_EQ(faults_, 0);
}

TEST_F(Scheduling, ADeviceFaultAnswersEverythingAndOnlyTheCulpritIsNotRetryable) {
  gpu_.behave([](auto, auto) -> Failures { throw DeviceFault("an illegal address"); });
  const Ending culprit = start_busy();
  large_.shut_gate();
  const Ending running = submit({.size = Size::kLarge});
  const Ending queued = submit();
  large_.await_batches(1);
  gpu_.open_gate();
  EXPECT_THAT(outcome(culprit), Fails(Code::kInternal, "an illegal address"));
  for (const Ending& answer : {running, queued, submit(), submit({.size = Size::kTiny})}) {
    EXPECT_THAT(outcome(answer), Fails(Code::kUnavailable, "GPU failed"));
  }
  EXPECT_EQ(faults_, 1);
}

TEST_F(Scheduling, ALaneThatDoesNotStopIsHungEvenIfItsCallerHasLeft) {
  start({.max_work = 5s, .hang_time = 2s});
  gpu_.shut_gate();
  const Ending left = submit({.deadline = gpu_.now() + 1s});
  gpu_.await_batches(1);
  gpu_.advance(6s);
  EXPECT_THAT(outcome(left), Fails(Code::kDeadlineExceeded));
  EXPECT_EQ(faults_, 0);
  gpu_.advance(1s);
  await([this] { return faults_ == 1; });
}

TEST_F(Scheduling, DrainingFinishesWhatWasAcceptedAndRefusesTheRest) {
  start_busy();
  const Ending accepted = submit();
  std::future<void> drained = std::async(std::launch::async, [this] { scheduler_->drain(); });
  await([this] {
    return ::testing::Matches(Fails(Code::kUnavailable, "shutting down"))(outcome(submit({.size = Size::kTiny})));
  });
  EXPECT_EQ(drained.wait_for(0s), std::future_status::timeout);
  gpu_.open_gate();
  drained.get();
  EXPECT_EQ(accepted.wait_for(0s), std::future_status::ready);
  EXPECT_NO_THROW(accepted.get());
}

}  // namespace
}  // namespace winnow::testing
