// What a launch costs, and how few of them batching needs.

#include "cuda/runtime.h"
#include "gpu_peers.h"
#include "harness.h"
#include "winnow/kernels/nms.h"
#include "workloads/workloads.h"

namespace winnow::bench {
namespace {

using cuda::check;

constexpr int kLaunches = 100'000;

void time_launches(const Harness& harness, benchmark::State& state, int stream_count) {
  std::vector<cuda::Stream> streams;
  while (std::ssize(streams) < stream_count) streams.push_back(cuda::make_stream({}));
  const double seconds = harness.time(state, [&] {
    for (int i = 0; i < kLaunches; ++i) check(launch_nothing(streams[i % stream_count].get()));
    check(cudaDeviceSynchronize());
  });
  state.counters["us_per_launch"] = seconds * 1e6 / kLaunches;
}

void time_graph(const Harness& harness, benchmark::State& state) {
  constexpr int kNodes = 1000;
  const cuda::Stream stream = cuda::make_stream({});
  cudaGraph_t graph = nullptr;
  check(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeThreadLocal));
  for (int i = 0; i < kNodes; ++i) check(launch_nothing(stream.get()));
  check(cudaStreamEndCapture(stream.get(), &graph));
  const std::shared_ptr<CUgraph_st> graph_owner(graph, &cudaGraphDestroy);
  cudaGraphExec_t runnable = nullptr;
  check(cudaGraphInstantiate(&runnable, graph, 0));
  const std::shared_ptr<CUgraphExec_st> runnable_owner(runnable, &cudaGraphExecDestroy);

  const double seconds = harness.time(state, [&] {
    for (int i = 0; i < kLaunches / kNodes; ++i) check(cudaGraphLaunch(runnable, stream.get()));
    check(cudaStreamSynchronize(stream.get()));
  });
  state.counters["us_per_launch"] = seconds * 1e6 / kLaunches;
}

void time_batch(const Harness& harness, benchmark::State& state, int frames) {
  const NmsOptions options;
  std::vector<workloads::Scene> scenes(frames);
  std::vector<NmsTask> tasks;
  for (workloads::Scene& scene : scenes) {
    scene = workloads::make_scene("detector-1000", harness.settings().seed + tasks.size()).value();
    tasks.push_back({scene.frame(false), &options});
  }
  CudaContext context;
  std::vector<Outcome<NmsResult>> outcomes;
  const double seconds = harness.time(state, [&] { outcomes = nms(context, tasks); });
  CpuContext cpu;
  for (int i = 0; i < frames; ++i) expect(outcomes[i].value() == nms(cpu, tasks[i].frame, options));
  state.counters["launches_per_frame"] = static_cast<double>(context.last_batch().launches) / frames;
  state.counters["us_per_frame"] = seconds * 1e6 / frames;
}

}  // namespace

void add_launch(Harness& harness) {
  for (const int streams : {1, 4}) {
    harness.add(concat("launch/100000-empty/streams-", streams),
                [&harness, streams](benchmark::State& state) { time_launches(harness, state, streams); });
  }
  harness.add("launch/100000-empty/graph", [&harness](benchmark::State& state) { time_graph(harness, state); });
  harness.add("launch/round-trip", [&harness](benchmark::State& state) {
    const cuda::Stream stream = cuda::make_stream({});
    harness.time(state, [&] {
      check(launch_nothing(stream.get()));
      check(cudaStreamSynchronize(stream.get()));
    });
  });
  for (const int frames : {1, 4, 16, 256}) {
    harness.add(concat("launch/detector-1000/batch-", frames),
                [&harness, frames](benchmark::State& state) { time_batch(harness, state, frames); });
  }
}

}  // namespace winnow::bench
