#include "reduce/planner.h"

#include <algorithm>
#include <array>
#include <map>

#include "common/order.h"
#include "reduce/request.h"

namespace winnow::reduction {
namespace {

constexpr uint32_t kMostMergeWays = 16;

Step first_step(const Job& job, Kind kind) {
  Step step{};
  step.job = job;
  step.kind = kind;
  step.length = job.length;
  step.parts = 1;
  return step;
}

std::vector<Step> top_k_steps(const Job& job, const TakeScratch& take) {
  std::vector<Step> steps;
  if (job.lines() == 0 || job.k == 0) return steps;
  const size_t item_bytes = work_for(job.dtype) == Work::kFloat ? 8 : 16;
  Step step = first_step(job, job.k <= kMostSelected ? Kind::kSelectRuns : Kind::kSortRuns);
  std::array<void*, 2> buffers{};  // Lines only shrink, so two serve in turn.
  for (uint64_t piece = job.k <= kMostSelected ? kWarpLoad : kBlock;; piece = uint64_t{step.ways} * step.source_run) {
    step.parts = static_cast<uint32_t>(divide_up<uint64_t>(step.length, piece));
    step.target_run = static_cast<uint32_t>(std::min<uint64_t>(job.k, piece));
    const uint64_t last_piece = step.length - (step.parts - 1) * piece;
    step.target_length =
        (step.parts - 1) * step.target_run + static_cast<uint32_t>(std::min<uint64_t>(step.target_run, last_piece));
    if (step.parts > 1 && steps.size() < 2) buffers[steps.size()] = take(job.lines() * step.target_length * item_bytes);
    step.target = step.parts > 1 ? buffers[steps.size() % 2] : nullptr;
    steps.push_back(step);
    if (step.parts == 1) return steps;

    step.kind = Kind::kMergeRuns;
    step.source = step.target;
    step.source_run = step.target_run;
    step.length = step.target_length;
    step.ways = std::min(step.parts, kMostMergeWays);
  }
}

std::vector<Step> steps_of(const Job& job, const TakeScratch& take) {
  if (job.op == ReduceOp::kTopK) return top_k_steps(job, take);
  const Step whole = first_step(job, Kind::kSoftmaxLines);
  const bool fits_a_warp = whole.is_along() && job.length <= kWarpLoad && work_for(job.dtype) == Work::kFloat;
  if (job.op == ReduceOp::kSoftmax && fits_a_warp && job.outer > 0) return {whole};
  return fold_steps(job, take);
}

int64_t blocks_for(const Step& step) {
  const int64_t parts = step.job.lines() * step.parts;
  switch (step.kind) {
    case Kind::kNormalize:
    case Kind::kMergeRuns: return divide_up<int64_t>(step.job.lines() * step.length, kBlock);
    case Kind::kSortRuns: return parts;
    case Kind::kSoftmaxLines:
    case Kind::kSelectRuns: return divide_up<int64_t>(parts, kWarpsPerBlock);
    case Kind::kSum:
    case Kind::kExtreme:
    case Kind::kExpSum: break;
  }
  return divide_up<int64_t>(parts, step.is_along() ? kWarpsPerBlock : kBlock);
}

uint32_t checked_blocks(int64_t blocks) {
  if (blocks > INT32_MAX) throw Error(Code::kResourceExhausted, "the tensor has too many lines for one launch");
  return static_cast<uint32_t>(blocks);
}

/// A job's steps come in the order of Kind, so steps of different jobs with equal Turns can share a launch.
struct Turn {
  Kind kind;
  int repeat;  ///< How many steps of this kind the job had before.
  Work work;

  auto operator<=>(const Turn&) const = default;  // NOLINT(modernize-use-nullptr): the 0 is the compiler's own.
};

}  // namespace

std::vector<Launch> plan_launches(std::span<const Job> jobs, MemoryPlan& memory) {
  const TakeScratch take = [&memory](size_t bytes) { return memory.take<std::byte>(bytes); };
  std::vector<Launch> launches;
  if (jobs.size() == 1) {  // Nothing to share, and a microsecond counts.
    for (const Step& step : steps_of(jobs[0], take))
      launches.push_back({step, nullptr, 1, checked_blocks(blocks_for(step))});
    return launches;
  }

  std::map<Turn, std::vector<Step>> turns;
  for (const Job& job : jobs) {
    Turn turn{Kind::kSum, -1, work_for(job.dtype)};
    for (const Step& step : steps_of(job, take)) {
      turn = {step.kind, step.kind == turn.kind ? turn.repeat + 1 : 0, turn.work};
      turns[turn].push_back(step);
    }
  }

  for (auto& entry : turns) {
    std::vector<Step>& steps = entry.second;
    int64_t blocks = 0;
    for (Step& step : steps) {
      step.first_block = static_cast<uint32_t>(blocks);
      blocks += blocks_for(step);
    }

    launches.push_back(
        {steps.front(), memory.table(steps, 2), static_cast<uint32_t>(steps.size()), checked_blocks(blocks)});
  }
  return launches;
}

}  // namespace winnow::reduction

size_t winnow::workspace_bytes(const ReduceTask& task) {
  layout_of(task.input, task.options);
  const reduction::Job job = reduction::job_of(task.input, task.options);
  MemoryPlan sizes;
  reduction::plan_launches({&job, 1}, sizes);
  return sizes.workspace_bytes();
}
