#include "cli/engine.h"

#include <thread>

#include "winnow/kernels/detect.h"
#include "winnow/kernels/fuse.h"
#include "winnow/kernels/reduce.h"

namespace winnow::cli {
namespace {

class RemoteEngine final : public Engine {
 public:
  RemoteEngine(const std::string& target, const ClientOptions& options) : client_(target, options) {}

  Limits limits() override { return limits_ ? *limits_ : limits_.emplace(client_.info().limits); }
  NmsReply nms_frames(std::span<const NmsFrame> frames, const NmsOptions& options) override {
    return client_.nms_frames(frames, options);
  }
  DetectReply detect(const DetectInput& input, const DetectOptions& options) override {
    return client_.detect(input, options);
  }
  FuseReply fuse(std::span<const NmsFrame> models, const FuseOptions& options) override {
    return client_.fuse(models, options);
  }
  ReduceReply reduce(const TensorView& input, const ReduceOptions& options) override {
    return client_.reduce(input, options);
  }

 private:
  Client client_;
  std::optional<Limits> limits_;
};

template <class Reply, class Compute>
Reply timed(Compute compute) {
  const auto start = std::chrono::steady_clock::now();
  Reply reply{compute(), {}};
  reply.execution.compute_seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return reply;
}

class LocalEngine final : public Engine {
 public:
  Limits limits() override { return {}; }

  NmsReply nms_frames(std::span<const NmsFrame> frames, const NmsOptions& options) override {
    check(options);
    std::vector<NmsTask> tasks;
    for (const NmsFrame& frame : frames) tasks.push_back({frame, &options});
    return timed<NmsReply>([&] {
      std::vector<NmsResult> results;
      for (Outcome<NmsResult>& outcome : winnow::nms_frames(context_, tasks)) {
        if (!outcome.ok()) throw outcome.error().in_frame("frame", std::ssize(results));
        results.push_back(std::move(outcome).value());
      }
      return results;
    });
  }

  DetectReply detect(const DetectInput& input, const DetectOptions& options) override {
    return timed<DetectReply>([&] { return winnow::detect(context_, {&input, &options}); });
  }

  FuseReply fuse(std::span<const NmsFrame> models, const FuseOptions& options) override {
    return timed<FuseReply>([&] { return winnow::fuse(models, options); });
  }

  ReduceReply reduce(const TensorView& input, const ReduceOptions& options) override {
    return timed<ReduceReply>([&] { return winnow::reduce(context_, input, options); });
  }

 private:
  CpuContext context_{{.threads = std::thread::hardware_concurrency()}};
};

}  // namespace

std::unique_ptr<Engine> remote_engine(const std::string& target, const ClientOptions& options) {
  return std::make_unique<RemoteEngine>(target, options);
}

std::unique_ptr<Engine> local_engine() { return std::make_unique<LocalEngine>(); }

}  // namespace winnow::cli
