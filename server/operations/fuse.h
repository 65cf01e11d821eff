#pragma once

#include "operations/call.h"
#include "winnow/fuse.h"

namespace winnow::server {

class FuseCall final : public Call {
 public:
  FuseCall(std::vector<NmsFrame> models, FuseOptions options, const CallEnvironment& environment);

  void run(CpuContext& context, const StopCheck& stop) override;

  /// Call this once, after the call has run.
  FuseResult take_result();

 private:
  const std::vector<NmsFrame> models_;
  const FuseOptions options_;
  FuseResult result_;
};

}  // namespace winnow::server
