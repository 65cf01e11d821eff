#pragma once

// Laying reductions out as launches. It touches no device, so it is tested without one.

#include <span>
#include <vector>

#include "common/memory_plan.h"
#include "reduce/step.h"

namespace winnow::reduction {

inline constexpr uint32_t kBlock = 256;
inline constexpr uint32_t kWarpsPerBlock = kBlock / 32;
inline constexpr uint32_t kWarpLoad = 8 * kLanes;  ///< The elements that a warp holds in registers.
inline constexpr uint32_t kMostSelected = 16;      ///< The largest k of kSelectRuns.

/// Steps of one kind and one work type, from any jobs, that do not depend on each other.
struct Launch {
  Step first;
  const Step* table;  ///< In device memory: all of them, if there are several.
  uint32_t step_count;
  uint32_t block_count;
};

/// Every step of every job, in order. The launches depend on which operations and work types are present and on the
/// longest line, but not on the number of jobs. One job needs no table.
std::vector<Launch> plan_launches(std::span<const Job> jobs, MemoryPlan& memory);

}  // namespace winnow::reduction
