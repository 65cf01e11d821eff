#include "kernels/targets.h"

#include <hwy/targets.h>

#include "kernels/padded_calls.h"

namespace winnow::testing {

std::string name_of(const Target& target) {
  const std::string device = target.kind == Target::Kind::kCpu ? concat("cpu_", hwy::TargetName(target.instruction_set))
                             : target.kind == Target::Kind::kCuda ? "cuda"
                                                                  : "cuda_resident";
  if (target.padded) return device + "_padded";
  return target.strategy == NmsStrategy::kAuto ? device : concat(device, "_", to_string(target.strategy));
}

std::vector<Target> padded_targets() {
  return {{Target::Kind::kCpu, hwy::SupportedAndGeneratedTargets().front(), NmsStrategy::kAuto, true},
          {Target::Kind::kCudaResident, 0, NmsStrategy::kAuto, true}};
}

std::vector<Target> all_targets(const std::vector<NmsStrategy>& strategies) {
  std::vector<Target> targets;
  for (const NmsStrategy strategy : strategies) {
    for (const int64_t bit : hwy::SupportedAndGeneratedTargets())
      targets.push_back({Target::Kind::kCpu, bit, strategy});
    targets.push_back({Target::Kind::kCuda, 0, strategy});
    targets.push_back({Target::Kind::kCudaResident, 0, strategy});
  }
  for (const Target& padded : padded_targets()) targets.push_back(padded);
  return targets;
}

void OnEveryTarget::SetUp() {
  const ContextOptions options{.nms_strategy = GetParam().strategy};
  cpu_.emplace(options);
  if (kind() == Target::Kind::kCpu) {
    hwy::SetSupportedTargetsForTest(GetParam().instruction_set);
    ASSERT_EQ(cpu_target(), hwy::TargetName(GetParam().instruction_set));
    return;
  }
  WINNOW_NEEDS_GPU();
  cuda_.emplace(0, options);
}

void OnEveryTarget::TearDown() { hwy::SetSupportedTargetsForTest(0); }

std::vector<DetectOutcome> OnEveryTarget::run_detect(std::vector<DetectTask> tasks) {
  if (kind() == Target::Kind::kCuda) return detect(cuda(), tasks);
  if (kind() == Target::Kind::kCudaResident && !is_padded()) {
    DeviceMemory memory;
    std::deque<DetectInput> uploaded;
    for (DetectTask& task : tasks) {
      DetectInput& input = uploaded.emplace_back(*task.input);
      for_each_tensor(input, [&](TensorView& tensor) { tensor.elements = memory.upload(tensor.elements); });
      task.input = &input;
    }
    return detect_resident(cuda(), tasks, nullptr);
  }
  std::vector<DetectOutcome> outcomes;
  for (const DetectTask& task : tasks) {
    try {
      outcomes.emplace_back(is_padded() && has_padded_form(task) ? detect_through_padded(cpu_unless_gpu(), task)
                                                                 : detect(cpu(), task));
    } catch (const Error& error) {
      outcomes.emplace_back(error);
    }
  }
  return outcomes;
}

ReduceResult OnEveryTarget::run_reduce(const TensorView& input, const ReduceOptions& options) {
  if (kind() == Target::Kind::kCpu) return reduce(cpu(), input, options);
  if (kind() == Target::Kind::kCuda) return reduce(cuda(), std::vector<ReduceTask>{{input, options}})[0].value();

  DeviceMemory memory;
  const ReduceLayout layout = layout_of(input, options);
  void* values = memory.allocate(layout.values_bytes());
  void* indices = memory.allocate(layout.indices_bytes());
  const ArrayView resident = memory.upload(input.elements);
  const ReduceTask task{{resident, input.shape}, options};
  auto* overflowed = memory.allocate<uint32_t>(1);
  if (is_padded())
    enqueue(task, {values, static_cast<int64_t*>(indices), overflowed},
            {memory.allocate(workspace_bytes(task)), workspace_bytes(task)}, nullptr);
  // Where the flag says so, the call that waits must throw.
  if (!is_padded() || DeviceMemory::download(overflowed, 1)[0] != 0) {
    reduce_resident(cuda(), task, values, static_cast<int64_t*>(indices), nullptr);
    EXPECT_FALSE(is_padded()) << "no sum overflowed";
  }
  const auto fetch = [&](DType dtype, const void* device, size_t bytes) {
    Tensor tensor{dtype, layout.shape, std::vector<std::byte>(bytes)};
    DeviceMemory::download(tensor.data.data(), device, bytes);
    return tensor;
  };
  EXPECT_TRUE(DeviceMemory::holds(resident.data, input.elements));
  ReduceResult result;
  if (layout.values) result.values = fetch(*layout.values, values, layout.values_bytes());
  if (layout.has_indices) result.indices = fetch(DType::kInt64, indices, layout.indices_bytes());
  return result;
}

}  // namespace winnow::testing
