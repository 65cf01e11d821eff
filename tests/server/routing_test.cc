// Which backend `--backend auto` gives a call, on a fake GPU.

#include "routing/gpu_watch.h"
#include "server/fakes.h"
#include "server/running.h"
#include "support/expect.h"

namespace winnow::testing {
namespace {

using namespace server;

class Routing : public ::testing::Test {
 protected:
  void start() {
    server_.emplace(config_, hardware_);
    client_.emplace(server_->address(), ClientOptions{.sift = false});
  }

  ArrayView first(size_t count) const { return {zeros_.data(), count, DType::kFloat32}; }

  Backend nms_backend(size_t frames, size_t rows) {
    return client_->nms_frames(std::vector<NmsFrame>(frames, {first(4 * rows), first(rows)})).execution.backend;
  }

  /// Calls keep the server watching the GPU.
  void await_sharing(bool is_shared) {
    const double wait = is_shared ? 2.3e-3 : 20e-6;
    hardware_.set_gpu_wait(Seconds(wait));
    await([&] {
      nms_backend(1, 2000);
      return std::abs(scraped(*server_, "winnow_gpu_wait_seconds") - wait) < 1e-9;
    });
    EXPECT_EQ(scraped(*server_, "winnow_gpu_shared"), is_shared ? 1 : 0);
  }

  const std::vector<float> zeros_ = std::vector<float>(400'000);
  FakeHardware hardware_;
  Config config_ = test_config(BackendChoice::kAuto);
  std::optional<Server> server_;
  std::optional<Client> client_;
};

TEST_F(Routing, AutoSendsToTheGpuWhatIsFasterThere) {
  config_.nms_gpu_from_boxes = config_.reduce_gpu_from_elements = config_.detect_gpu_from_scores = {10};
  start();
  EXPECT_EQ(nms_backend(1, 9), Backend::kCpu);
  EXPECT_EQ(nms_backend(2, 5), Backend::kCuda);
  EXPECT_EQ(client_->reduce(TensorView(first(9)), {ReduceOp::kSoftmax}).execution.backend, Backend::kCpu);
  EXPECT_EQ(client_->reduce(TensorView(first(10)), {ReduceOp::kSoftmax}).execution.backend, Backend::kCuda);
  EXPECT_EQ(client_->reduce(TensorView(first(1)), {.op = ReduceOp::kTopK, .k = 1}).execution.backend, Backend::kCuda);
  EXPECT_EQ(client_->reduce(TensorView(first(40)), {ReduceOp::kSum}).execution.backend, Backend::kCpu);
  const auto detect_backend = [&](int64_t anchors, float threshold) {
    return client_->detect({{first(6 * anchors), {1, 6, anchors}}}, {Layout::kYolov8, {.score_threshold = threshold}})
        .execution.backend;
  };
  EXPECT_EQ(detect_backend(5, 0.001F), Backend::kCuda);
  EXPECT_EQ(detect_backend(4, 0.001F), Backend::kCpu);
  EXPECT_EQ(detect_backend(5, 0.25F), Backend::kCpu);
  EXPECT_EQ(client_->info().device.value().name, "Fake GPU");
}

TEST_F(Routing, FusionOfEverySizeRunsOnTheCpuEvenUnderBackendCuda) {
  config_.backend = BackendChoice::kCuda;
  start();
  for (const size_t rows : {1, 3000, 100'000})
    EXPECT_EQ(client_->fuse(std::vector<NmsFrame>{{first(4 * rows), first(rows)}}).execution.backend, Backend::kCpu);
}

TEST_F(Routing, CallsWithMasksShareTheStreamsOfSmallOnes) {
  config_.backend = BackendChoice::kCuda;
  start();
  const DetectInput input{.head = {first(6), {1, 6, 1}}, .prototypes = TensorView(first(1), {1, 1, 1, 1})};
  const DetectOptions options{.layout = Layout::kYolov8, .network_size = ImageSize{8, 8}};
  hardware_.shut_gate();
  std::vector<std::jthread> callers;
  while (std::ssize(callers) < config_.streams) {
    callers.emplace_back([&] { EXPECT_EQ(client_->detect(input, options).execution.backend, Backend::kCuda); });
    hardware_.await_batches(callers.size());
  }
  hardware_.open_gate();
}

TEST_F(Routing, SmallWorkLeavesASharedGpuAndComesBack) {
  start();
  EXPECT_EQ(nms_backend(1, 8400), Backend::kCuda);
  await_sharing(true);
  EXPECT_EQ(nms_backend(1, 8400), Backend::kCpu);
  EXPECT_EQ(nms_backend(1, 100'000), Backend::kCuda);
  EXPECT_GE(scraped(*server_, "winnow_diverted_total"), 1);
  await_sharing(false);
  EXPECT_EQ(nms_backend(1, 8400), Backend::kCuda);
}

TEST_F(Routing, ManySmallFramesLeaveASharedGpuThoughOneOfAsManyBoxesStays) {
  start();
  await_sharing(true);
  EXPECT_EQ(nms_backend(30, 1000), Backend::kCpu);
  EXPECT_EQ(nms_backend(1, 30'000), Backend::kCuda);
}

TEST_F(Routing, AThresholdThatAFlagSetHoldsOnASharedGpu) {
  config_.nms_gpu_from_boxes = {1000, true};
  start();
  await_sharing(true);
  EXPECT_EQ(nms_backend(1, 1000), Backend::kCuda);
}

TEST_F(Routing, BackendCudaHoldsOnASharedGpu) {
  config_.backend = BackendChoice::kCuda;
  start();
  await_sharing(true);
  EXPECT_EQ(nms_backend(1, 10), Backend::kCuda);
}

TEST(LatestWaits, AProcessThatDelaysEveryOtherProbeIsSeenWithoutABreak) {
  LatestWaits latest;
  for (int probe = 0; probe < 40; ++probe) {
    latest.add(Seconds(probe % 2 == 0 ? 1e-3 : 0));
    if (probe < 12) continue;
    EXPECT_TRUE(latest.show_sharing());
    EXPECT_DOUBLE_EQ(latest.mean().count(), 0.5e-3);
  }
}

TEST(LatestWaits, AFewLongStallsAreNoSharing) {
  LatestWaits latest;
  for (int probe = 0; probe < 40; ++probe) {
    latest.add(Seconds(probe % 12 < 3 ? 0.1 : 20e-6));
    EXPECT_FALSE(latest.show_sharing());
  }
}

}  // namespace
}  // namespace winnow::testing
