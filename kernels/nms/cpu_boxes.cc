// The boxes and scores of a result on the CPU: merged, where the method says so, and in the caller's format.

#include <algorithm>
#include <vector>

#include "common/stop.h"
#include "nms/cpu_steps.h"
#include "nms/group.h"

namespace winnow::suppression {
namespace {

/// One for each of the result's rows.
std::vector<Group> groups_of(const NmsResult& result, const Candidates& candidates, const float* scores, bool weighted,
                             StopMeter& meter) {
  std::vector<Group> groups(result.indices.size());
  // First each row's group, so that the passes below can fetch groups ahead of need.
  constexpr uint32_t kAhead = 16;
  const size_t rows = result.keeper.size();
  std::vector<uint32_t> places(rows + kAhead);
  for (size_t place = 0; place < groups.size(); ++place) places[result.indices[place]] = static_cast<uint32_t>(place);
  for (size_t row = 0; row < rows; ++row) places[row] = result.keeper[row] >= 0 ? places[result.keeper[row]] : 0;
  const auto for_each_member = [&](auto visit) {
    for (uint32_t row = 0; row < rows; ++row) {
      meter.spend(kOverlapCost);
      __builtin_prefetch(groups.data() + places[row + kAhead]);
      const int64_t keeper = result.keeper[row];
      if (keeper >= 0) visit(groups[places[row]], row, static_cast<uint32_t>(keeper));
    }
  };
  for_each_member([&](Group& group, uint32_t row, uint32_t /*keeper*/) {
    group.enclose(candidates.box(row), [](uint32_t& word, uint32_t value) { word = std::max(word, value); });
  });
  if (!weighted) return groups;
  for_each_member([&](Group& group, uint32_t row, uint32_t keeper) {
    group.weigh(candidates.box(row), scores[row], candidates.box(keeper), scores[keeper],
                [](int64_t& word, int64_t value) { word += value; });
  });
  return groups;
}

}  // namespace

void give_boxes(const Input& input, const Candidates& candidates, const float* scores, NmsResult& result,
                const StopCheck& stop) {
  StopMeter meter(stop);
  const std::vector<Group> groups =
      is_merging(input.method) ? groups_of(result, candidates, scores, input.method == NmsMethod::kMergeWeighted, meter)
                               : std::vector<Group>();
  const size_t numbers = numbers_per_box(input.format);
  result.boxes.resize(result.indices.size() * numbers);
  result.scores.resize(result.indices.size());
  for (size_t place = 0; place < result.indices.size(); ++place) {
    const auto row = static_cast<uint32_t>(result.indices[place]);
    meter.spend(kOverlapCost);
    float* out = &result.boxes[place * numbers];
    if (candidates.shapes != nullptr) {
      write_box(candidates.shapes[row], out);
    } else {
      write_box(groups.empty() ? candidates.box(row) : groups[place].merged(candidates.box(row)), input.format, out);
    }
    result.scores[place] = scores[row];
  }
}

}  // namespace winnow::suppression
