// Each way that a call can end, unary and on a stream, over real gRPC with a fake executor and clock.

#include <future>

#include "operations/boxes.h"
#include "operations/reduce.h"
#include "server/fakes.h"
#include "server/running.h"
#include "support/expect.h"

namespace winnow::testing {
namespace {

using namespace server;
using namespace std::chrono_literals;
using ::testing::ElementsAre;
using Answer = std::shared_future<NmsReply>;

class WithFakeGpu : public ::testing::Test {
 protected:
  void start(const Limits& limits = {}) {
    Config config = test_config(BackendChoice::kCuda);
    config.limits = limits;
    server_.emplace(config, gpu_, [this] { faulted_ = true; });
    client_.emplace(server_->address(), ClientOptions{.max_attempts = 1});
  }

  void TearDown() override { gpu_.open_gate(); }

  double queued_bytes() { return scraped(*server_, "winnow_queued_bytes"); }

  FakeHardware gpu_;
  std::atomic<bool> faulted_ = false;
  std::optional<Server> server_;
  std::optional<Client> client_;
};

/// The parameter is whether calls go on a stream.
class CallEnds : public WithFakeGpu, public ::testing::WithParamInterface<bool> {
 protected:
  void SetUp() override {
    start();
    if (GetParam()) stream_ = client_->stream();
  }

  Answer send(const NmsOptions& options = {}, Timeout timeout = {}) {
    const NmsFrame frame;
    answers_.push_back((stream_ ? static_cast<Caller&>(*stream_) : *client_).nms_async({&frame, 1}, options, timeout));
    return answers_.back();
  }

  Answer occupy_lane() {
    gpu_.shut_gate();
    Answer running = send();
    gpu_.await_batches(1);
    return running;
  }

  Answer send_and_see_queued(Timeout timeout = {}) {
    const double before = queued_bytes();
    Answer queued = send({}, timeout);
    await([&] { return queued_bytes() > before; });
    return queued;
  }

  std::unique_ptr<Stream> stream_;
  std::vector<Answer> answers_;
};
INSTANTIATE_TEST_SUITE_P(, CallEnds, ::testing::Bool(),
                         [](const auto& each) { return each.param ? "stream" : "unary"; });

TEST_P(CallEnds, InSuccess) {
  occupy_lane();
  const Answer queued = send_and_see_queued();
  send_and_see_queued();
  gpu_.advance(3ms);
  gpu_.open_gate();
  EXPECT_EQ(queued.get().frames.size(), 1);
  EXPECT_EQ(queued.get().execution.backend, Backend::kCuda);
  EXPECT_EQ(queued.get().execution.batch_size, 2);
  EXPECT_DOUBLE_EQ(queued.get().execution.queue_seconds, 0.003);
}

TEST_P(CallEnds, InAnErrorThatTouchesNoOtherCall) {
  const Answer running = occupy_lane();
  EXPECT_THAT(outcome(send({.iou_threshold = 2})), IsRefused("iou_threshold"));
  gpu_.behave([](std::span<Job* const> batch, const StopCheck&) {
    Failures failures(batch.size());
    failures[0] = invalid_argument("row 3 is bad");
    return failures;
  });
  const Answer bad = send_and_see_queued();
  const Answer good = send_and_see_queued();
  gpu_.open_gate();
  EXPECT_THAT(outcome(bad), IsRefused("row 3 is bad"));
  EXPECT_NO_THROW(good.get());
  EXPECT_NO_THROW(running.get());
}

TEST_P(CallEnds, AtItsDeadlineWithoutBeingLaunched) {
  const Answer running = occupy_lane();
  const Answer late = send_and_see_queued(20s);
  gpu_.advance(21s);
  EXPECT_THAT(outcome(late), Fails(Code::kDeadlineExceeded));
  gpu_.open_gate();
  EXPECT_NO_THROW(running.get());
  EXPECT_NO_THROW(send().get());
  EXPECT_THAT(gpu_.batch_sizes(), ElementsAre(1, 1));
}

TEST_P(CallEnds, AtItsDeadlineEvenIfTheServerSaysNothing) {
  occupy_lane();
  EXPECT_THAT(outcome(send({}, 20ms)), Fails(Code::kDeadlineExceeded));
}

TEST_P(CallEnds, WhenCancelledWithoutBeingLaunched) {
  occupy_lane();
  const double before = queued_bytes();
  if (GetParam()) {
    const std::unique_ptr<Stream> other = client_->stream();
    const Answer answer = other->nms_async({});
    await([&] { return queued_bytes() > before; });
    other->cancel();
    EXPECT_THAT(outcome(answer), Fails(Code::kCancelled));
  } else {
    grpc::ClientContext context;
    v1::NmsResponse response;
    auto status = std::async([&] { return v1::Winnow::NewStub(channel_to(*server_))->Nms(&context, {}, &response); });
    await([&] { return queued_bytes() > before; });
    context.TryCancel();
    EXPECT_EQ(status.get().error_code(), grpc::CANCELLED);
  }
  await([&] { return scraped(*server_, R"(winnow_calls_total{code="CANCELLED",method="Nms"})") == 1; });
  EXPECT_EQ(queued_bytes(), before);
  gpu_.open_gate();
  server_->stop();
  EXPECT_THAT(gpu_.batch_sizes(), ElementsAre(1));
}

TEST_P(CallEnds, AnsweredThroughAShutdown) {
  const Answer running = occupy_lane();
  const Answer queued = send_and_see_queued();
  server_->set_not_ready();
  EXPECT_FALSE(client_->health());
  EXPECT_TRUE(client_->health({}, "liveness"));
  const Answer in_grace = send_and_see_queued();

  std::future<void> stopped = std::async(std::launch::async, [this] { server_->stop(); });
  const auto unary_call = [this] { client_->nms({}, {}, 50ms); };
  await([&] { return ::testing::Matches(Fails(Code::kUnavailable, "shutting down"))(unary_call); });
  gpu_.open_gate();
  stopped.get();
  for (const Answer& accepted : {running, queued, in_grace}) EXPECT_NO_THROW(accepted.get());
  EXPECT_THAT(outcome(send()), Fails(Code::kUnavailable));
}

TEST_P(CallEnds, WhenTheGpuFails) {
  gpu_.behave([](auto, auto) -> Failures { throw DeviceFault("an illegal address"); });
  const Answer culprit = occupy_lane();
  const Answer queued = send_and_see_queued();
  gpu_.open_gate();
  EXPECT_THAT(outcome(culprit), Fails(Code::kInternal, "an illegal address"));
  EXPECT_THAT(outcome(queued), Fails(Code::kUnavailable));
  EXPECT_TRUE(faulted_);
  EXPECT_FALSE(client_->health());
  EXPECT_FALSE(client_->health({}, "liveness"));
  EXPECT_EQ(scraped(*server_, "winnow_gpu_up"), 0);
}

TEST_P(CallEnds, WhenAKernelHangs) {
  const Answer culprit = occupy_lane();
  const Answer queued = send_and_see_queued();
  gpu_.advance(40s);
  EXPECT_THAT(outcome(culprit), Fails(Code::kInternal, "hung"));
  EXPECT_THAT(outcome(queued), Fails(Code::kUnavailable));
  EXPECT_TRUE(faulted_);
  EXPECT_FALSE(client_->health());
  server_->stop();  // With the lane still stuck.
}

TEST_F(WithFakeGpu, AStreamIsNotReadPastItsWindow) {
  start({.max_stream_in_flight = 3});
  gpu_.shut_gate();
  const std::unique_ptr<Stream> stream = client_->stream(50);
  std::vector<Answer> answers;
  while (answers.size() < 20) answers.push_back(stream->nms_async({}));
  const std::string routed = R"(winnow_routed_total{backend="cuda",operation="nms"})";
  await([&] { return scraped(*server_, routed) >= 3; });
  client_->info();  // A round trip behind those messages on the same connection.
  EXPECT_EQ(scraped(*server_, routed), 3);
  gpu_.open_gate();
  for (const Answer& answer : answers) EXPECT_LE(answer.get().execution.batch_size, 3);
}

TEST_F(WithFakeGpu, AStreamOfLoneCallsIsStillReadWhileOneRuns) {
  start();
  const std::unique_ptr<Stream> stream = client_->stream();
  for (int call = 0; call < 20; ++call) stream->nms_frames({});
  gpu_.shut_gate();
  const std::array answers{stream->nms_async({}), stream->nms_async({}), stream->nms_async({})};
  await([&] { return scraped(*server_, R"(winnow_routed_total{backend="cuda",operation="nms"})") == 23; });
  gpu_.open_gate();
  for (const auto& answer : answers) EXPECT_EQ(answer.wait_for(10s), std::future_status::ready);
}

TEST_F(WithFakeGpu, AStreamsDeadlineHoldsWhileTheServerDoesNotRead) {
  start({.max_stream_in_flight = 1});
  gpu_.shut_gate();
  const std::unique_ptr<Stream> stream = client_->stream();
  const Answer held = stream->nms_async({});
  gpu_.await_batches(1);
  const std::vector<float> beyond_all_buffers(16'000'000);
  EXPECT_THAT([&] { stream->reduce(TensorView(beyond_all_buffers), {}, 300ms); }, Fails(Code::kDeadlineExceeded));
  stream->cancel();
}

TEST_F(WithFakeGpu, ACallerThatReadsItsOwnReplyKeepsItsDeadlineAndHoldsUpNoOther) {
  start();
  const std::unique_ptr<Stream> stream = client_->stream();  // With one attempt a call, none may be spent on another's.
  for (int round = 0; round < 5; ++round) {
    for (int call = 0; call < 3; ++call) stream->nms_frames({});
    gpu_.shut_gate();
    EXPECT_THAT([&] { stream->nms_frames({}, {}, 20ms); }, Fails(Code::kDeadlineExceeded));
    std::future<NmsReply> next = stream->nms_async({});
    gpu_.open_gate();
    EXPECT_NO_THROW(next.get());
  }

  for (int call = 0; call < 3; ++call) stream->nms_frames({});
  gpu_.shut_gate();
  const Answer waiting = std::async(std::launch::async, [&] { return stream->nms_frames({}); });
  await([&] { return queued_bytes() > 0; });
  EXPECT_THAT(outcome(stream->nms_async({}, {.iou_threshold = 2}).share()), IsRefused("iou_threshold"));
  stream->cancel();
  EXPECT_THAT(outcome(waiting), Fails(Code::kCancelled));
}

TEST(Replicas, AnOldStreamMovesOnWithoutSpendingAnAttempt) {
  Hardware hardware;
  const Server first(test_config(BackendChoice::kCpu), hardware);
  const Server second(test_config(BackendChoice::kCpu), hardware);
  Client client(first.address() + "," + second.address(), {.max_attempts = 1, .max_stream_age = 0s});
  const std::unique_ptr<Stream> stream = client.stream();
  const std::string answered = R"(winnow_calls_total{code="OK",method="Nms"})";
  await([&] {
    stream->nms_frames({});
    return scraped(first, answered) > 0 && scraped(second, answered) > 0;
  });
}

TEST_F(WithFakeGpu, ABusyServerIsRetriedEvenWithALargeMessage) {
  start({.max_queued_bytes = 1'500'000});
  const std::vector<float> megabyte(250'000);
  Client client(server_->address());
  const std::unique_ptr<Stream> stream = client.stream();
  const std::string refused = R"(winnow_calls_total{code="UNAVAILABLE",method="Reduce"})";
  for (Caller* caller : std::initializer_list<Caller*>{&client, stream.get()}) {
    const double before = scraped(*server_, refused);
    gpu_.shut_gate();
    std::future<ReduceReply> holder = caller->reduce_async(TensorView(megabyte), {});
    await([&] { return queued_bytes() > 0; });
    std::future<ReduceReply> retried = caller->reduce_async(TensorView(megabyte), {});
    await([&] { return scraped(*server_, refused) > before; });
    gpu_.open_gate();
    EXPECT_NO_THROW(holder.get());
    EXPECT_NO_THROW(retried.get());
  }
}

TEST(Sizing, ACallIsSizedByItsWorstCase) {
  const auto size_of_frames = [](size_t frames, size_t boxes, const NmsOptions& options) {
    NmsWork work;
    work.add_frames(frames, boxes, options);
    return work.worst_size();
  };
  EXPECT_EQ(size_of_frames(1, 2000, {}), Size::kTiny);
  EXPECT_EQ(size_of_frames(1, 300, {.box_format = BoxFormat::kCxcywha}), Size::kSmall);
  EXPECT_EQ(size_of_frames(60, 300, {.box_format = BoxFormat::kCxcywha}), Size::kLarge);
  EXPECT_EQ(size_of_frames(1, 2000, {.method = NmsMethod::kSoftLinear}), Size::kLarge);
  EXPECT_EQ(size_of_frames(600, 1, {.per_class = std::vector<ClassThresholds>(1000)}), Size::kLarge);
}

TEST(Sizing, ATopKIsSizedByItsOutputsToo) {
  const Config config;
  Metrics metrics({});
  const std::vector<float> row(10'000);
  const auto size_of_top = [&](int64_t k) {
    return ReduceCall({TensorView(row), {.op = ReduceOp::kTopK, .k = k}}, 1, {config, metrics, {}}).spec.size;
  };
  EXPECT_EQ(size_of_top(5), Size::kTiny);
  EXPECT_EQ(size_of_top(10'000), Size::kSmall);
}

}  // namespace
}  // namespace winnow::testing
