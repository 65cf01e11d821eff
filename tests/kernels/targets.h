#pragma once

// Runs one suite on every instruction set of this CPU, on CUDA from host and from device memory, and through the padded
// calls on both.

#include <optional>
#include <string>
#include <vector>

#include "support/expect.h"
#include "winnow/kernels/detect.h"
#include "winnow/kernels/reduce.h"

namespace winnow::testing {

struct Target {
  enum class Kind { kCpu, kCuda, kCudaResident };

  Kind kind;
  int64_t instruction_set = 0;  ///< Highway's bit for it.
  NmsStrategy strategy = NmsStrategy::kAuto;
  bool padded = false;  ///< Or for a reduction on the GPU, queued with a workspace.
};

std::string name_of(const Target& target);
inline void PrintTo(const Target& target, std::ostream* out) { *out << name_of(target); }

std::vector<Target> padded_targets();
std::vector<Target> all_targets(const std::vector<NmsStrategy>& strategies = {NmsStrategy::kAuto});

class OnEveryTarget : public ::testing::TestWithParam<Target> {
 protected:
  void SetUp() override;
  void TearDown() override;

  Target::Kind kind() const { return GetParam().kind; }
  CpuContext& cpu() { return *cpu_; }
  CudaContext& cuda() { return *cuda_; }
  bool is_padded() const { return GetParam().padded; }
  CpuContext* cpu_unless_gpu() { return kind() == Target::Kind::kCpu ? &cpu() : nullptr; }

  // From host memory to host memory, on this target.
  std::vector<DetectOutcome> run_detect(std::vector<DetectTask> tasks);
  ReduceResult run_reduce(const TensorView& input, const ReduceOptions& options);

 private:
  std::optional<CpuContext> cpu_;
  std::optional<CudaContext> cuda_;
};

}  // namespace winnow::testing

#define WINNOW_RUN_ON(Suite, targets) \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::ValuesIn(targets), [](const auto& each) { return name_of(each.param); })
