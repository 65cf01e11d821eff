// The device core in CUDA graphs and on several streams. Only built with CUDA.

#include <cuda_runtime_api.h>

#include <thread>

#include "kernels/padded_calls.h"
#include "support/expect.h"
#include "support/heads.h"
#include "support/scenes.h"
#include "winnow/kernels/reduce.h"

namespace winnow::testing {
namespace {

/// A stream of its own, and the graph of what was queued on it.
class Graph {
 public:
  Graph() { EXPECT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess); }
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() {
    if (runnable_ != nullptr) cudaGraphExecDestroy(runnable_);
    cudaStreamDestroy(stream);
  }

  /// In the strictest mode, in which allocating or waiting is an error.
  template <class Queue>
  void capture(Queue queue) {
    cudaDeviceSynchronize();
    ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
    queue();
    cudaGraph_t graph = nullptr;
    ASSERT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
    ASSERT_EQ(cudaGraphInstantiate(&runnable_, graph, 0), cudaSuccess);
    cudaGraphDestroy(graph);
  }

  void launch() const { ASSERT_EQ(cudaGraphLaunch(runnable_, stream), cudaSuccess); }
  void wait() const { ASSERT_EQ(cudaStreamSynchronize(stream), cudaSuccess); }

  cudaStream_t stream = nullptr;

 private:
  cudaGraphExec_t runnable_ = nullptr;
};

/// A YOLOv8 head of two images, captured once and refilled for each replay.
struct CapturedDetect {
  static constexpr int64_t kAnchors = 2100;
  static constexpr int64_t kChannels = 9;

  CapturedDetect() {
    graph.capture([this] { call.start(graph.stream); });
  }

  /// One score in `rarity` passes.
  void refill(Random& random, int64_t rarity) {
    for (size_t i = 0; i < head.size(); ++i) {
      const size_t channel = i / kAnchors % kChannels;
      head[i] = channel < 2             ? random.between(0, 300)
                : channel < 4           ? random.between(30, 60)
                : random.one_in(rarity) ? random.between(0.3F, 1)
                                        : 0;
    }
    call.refresh_inputs();
  }

  void expect_right() const {
    graph.wait();
    CpuContext cpu;
    const Padded expected = PaddedCall(&cpu, task).run();
    const Padded replayed = call.read();
    EXPECT_EQ(replayed.status, expected.status);
    for (size_t image = 0; image < 2; ++image) EXPECT_TRUE(replayed.detections(image) == expected.detections(image));
  }

  std::vector<float> head = std::vector<float>(2 * kChannels * kAnchors);
  DetectInput input{{head, {2, kChannels, kAnchors}}, {}, {{1280, 720}, {300, 400}}};
  DetectOptions options{.layout = Layout::kYolov8,
                        .nms = {.max_output = 300, .per_class = {{1, 0.3F, 0.5F}}},
                        .multi_label = true,
                        .network_size = ImageSize{320, 320}};
  PaddedDetectTask task{&input, &options};
  PaddedCall call{nullptr, task};
  Graph graph;
};

TEST(Graphs, TwoOnTwoStreamsFollowTheirChangingInputs) {
  WINNOW_NEEDS_GPU();
  Random random(1);
  CapturedDetect first;
  CapturedDetect second;
  // Few candidates, none, more than a block takes, past the capacity, and back.
  for (const int64_t rarity : {100, 1'000'000, 8, 2, 30, 8}) {
    first.refill(random, rarity);
    second.refill(random, rarity * 2);
    for (int replay = 0; replay < 10; ++replay) {
      first.graph.launch();
      second.graph.launch();
    }
    first.expect_right();
    second.expect_right();
  }
}

/// All calls of a process tell their blocks that the workspace is ready through one table (detect/cuda_prepare.cuh).
TEST(Graphs, ManyAtOnceEachWaitForTheirOwnWorkspace) {
  WINNOW_NEEDS_GPU();
  Random random(2);
  std::vector<CapturedDetect> all(40);
  for (const int64_t rarity : {8, 100}) {
    for (CapturedDetect& each : all) each.refill(random, rarity);
    for (int replay = 0; replay < 4; ++replay) {  // More calls in all than the table has entries.
      for (const CapturedDetect& each : all) {
        const Workspace& workspace = each.call.workspace;
        ASSERT_EQ(cudaMemsetAsync(workspace.data, 0x55 * replay, workspace.bytes, each.graph.stream), cudaSuccess);
        each.graph.launch();
      }
    }
    for (const CapturedDetect& each : all) each.expect_right();
  }
}

TEST(Graphs, CountsMayChangeBetweenReplays) {
  WINNOW_NEEDS_GPU();
  Random random(2);
  const Scene scene = clusters(random, 1500);
  for (const NmsMethod method : all<NmsMethod>()) {
    const NmsOptions options{.score_threshold = 0, .max_output = 200, .method = method};
    std::vector<int32_t> count{0};
    PaddedCall call(nullptr, PaddedNmsTask{scene.frame(), 1, &options, count});
    Graph graph;
    graph.capture([&] { call.start(graph.stream); });
    for (const int32_t rows : {1500, 3, 0, 1025, 1024}) {
      count[0] = rows;
      call.refresh_inputs();
      graph.launch();
      graph.wait();
      CpuContext cpu;
      EXPECT_EQ(call.read().nms_result(0, rows, {scene.frame(), &options}),
                nms(cpu, {std::span(scene.boxes).first(4 * rows), std::span(scene.scores).first(rows)}, options));
    }
  }
}

struct ResidentSum {
  std::vector<float> ones = std::vector<float>(1 << 20, 1);
  DeviceMemory memory;
  ReduceTask task{TensorView(memory.upload(ones)), {}};
  float* sum = memory.allocate<float>(1);
};

TEST(Graphs, AReductionKeepsNoneOfItsContextsMemory) {
  WINNOW_NEEDS_GPU();
  const ResidentSum resident;
  Graph graph;
  {
    CudaContext context;
    graph.capture([&] { reduce_resident(context, resident.task, resident.sum, nullptr, graph.stream); });
    EXPECT_EQ(context.held_memory().device_bytes, 0);
  }
  graph.launch();
  graph.wait();
  EXPECT_EQ(DeviceMemory::download(resident.sum, 1)[0], 1 << 20);
}

TEST(Graphs, ACallThatWaitsSaysThatItCannotBeCaptured) {
  WINNOW_NEEDS_GPU();
  DeviceMemory memory;
  const std::vector<float> row{0, 0, 1, 1, 1, 0};
  const DetectInput input{{memory.upload(row), {1, 1, 6}}};
  const DetectOptions options{Layout::kEndToEnd};
  const DetectTask task{&input, &options};
  CudaContext context;
  Graph graph;
  graph.capture([&] {
    EXPECT_THAT(
        [&] {
          detect_resident(context, {&task, 1}, graph.stream);
        },
        Fails(Code::kFailedPrecondition, "padded"));
  });
}

TEST(Streams, AWorkspaceThatIsTooSmallIsRefused) {
  WINNOW_NEEDS_GPU();
  const Scene scene = chain(4);
  const NmsOptions options{.max_output = 4};
  PaddedCall call(nullptr, PaddedNmsTask{scene.frame(), 1, &options});
  --call.workspace.bytes;
  EXPECT_THAT([&] { call.start(); }, IsRefused("the workspace has"));
}

TEST(Streams, ACallWaitsForOneThatStillUsesTheContextsMemory) {
  WINNOW_NEEDS_GPU();
  ResidentSum resident;
  const Scene scene = chain(100);
  const NmsOptions options;
  const ResidentNmsTask task{
      .task = {{resident.memory.upload(scene.boxes), resident.memory.upload(scene.scores)}, &options},
      .indices = resident.memory.allocate<int64_t>(100)};
  CudaContext context;
  const Graph reducing;
  const Graph suppressing;
  for (const bool is_warm : {false, true}) {  // Growing a buffer waits for the whole device, which would hide a fault.
    if (is_warm)
      cudaLaunchHostFunc(
          reducing.stream, [](void*) { std::this_thread::sleep_for(std::chrono::milliseconds(200)); }, nullptr);
    reduce_resident(context, resident.task, resident.sum, nullptr, reducing.stream);
    EXPECT_EQ(nms_resident(context, {&task, 1}, suppressing.stream)[0].value().kept, 50);
    EXPECT_EQ(cudaStreamQuery(reducing.stream), cudaSuccess);
  }
}

}  // namespace
}  // namespace winnow::testing
