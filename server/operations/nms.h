#pragma once

#include "operations/call.h"
#include "winnow/nms.h"

namespace winnow::server {

class NmsCall final : public GpuCall {
 public:
  NmsCall(std::vector<NmsFrame> frames, NmsOptions options, const CallEnvironment& environment);

  static void warm_up(CudaContext& context);
  void run(CpuContext& context, const StopCheck& stop) override;
  Failures run_batch(std::span<Job* const> batch, CudaContext& context, const StopCheck& stop) override;

  const std::vector<NmsFrame>& frames() const { return frames_; }
  const NmsOptions& options() const { return options_; }
  /// Call this once, after the call has run.
  std::vector<NmsResult> take_results();

 private:
  Error failure(size_t frame, const Error& error);

  const std::vector<NmsFrame> frames_;
  const NmsOptions options_;
  std::vector<NmsResult> results_;
};

}  // namespace winnow::server
