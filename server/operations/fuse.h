#pragma once

#include "operations/call.h"
#include "winnow/fuse.h"

namespace winnow::server {

class FuseCall final : public Call {
 public:
  FuseCall(std::vector<NmsFrame> models, FuseOptions options, const CallSetting& setting);

  static void warm_up(CudaContext& /*context*/) {}
  bool can_use_gpu() const override { return false; }
  void run(CpuContext& context, const StopCheck& stop) override;
  Failures run_batch(std::span<Job* const> batch, CudaContext& context, const StopCheck& stop) override;

  /// Once, after it has run.
  FuseResult take_result();

 private:
  const std::vector<NmsFrame> models_;
  const FuseOptions options_;
  FuseResult result_;
};

}  // namespace winnow::server
