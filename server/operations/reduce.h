#pragma once

#include "operations/call.h"
#include "winnow/kernels/reduce.h"

namespace winnow::server {

class ReduceCall final : public GpuCall {
 public:
  /// `reply_growth` is by how many times the result may grow as it is written in a reply.
  ReduceCall(ReduceTask task, size_t reply_growth, const CallEnvironment& environment);

  static void warm_up(CudaContext& context);
  void run(CpuContext& context, const StopCheck& stop) override;
  Failures run_batch(std::span<Job* const> batch, CudaContext& context, const StopCheck& stop) override;

  /// Call this once, after the call has run.
  ReduceResult take_result();

 private:
  const ReduceTask task_;
  ReduceResult result_;
};

}  // namespace winnow::server
