// NMS on the CPU: read the rows, sort them, suppress, apply the caps, merge.

#include <algorithm>
#include <unordered_map>

#include "common/stop.h"
#include "cpu/radix_sort.h"
#include "cpu/state.h"
#include "cpu/threads.h"
#include "nms/cpu_steps.h"
#include "nms/request.h"

namespace winnow {
namespace suppression {
namespace {

/// Keeps the first `cap` rows of each class, and returns how many those are.
size_t cap_each_class(std::span<uint32_t> rows, const Candidates& candidates, uint32_t cap, const StopCheck& stop) {
  StopMeter meter(stop);
  std::unordered_map<int64_t, uint32_t> seen;
  size_t count = 0;
  for (const uint32_t row : rows) {
    meter.spend(kOverlapCost);
    if (seen[candidates.label(row)]++ < cap) rows[count++] = row;
  }
  return count;
}

/// Turns to -1 every keeper that is not among the result's rows.
void forget_cut_keepers(NmsResult& result) {
  std::vector<bool> is_kept(result.keeper.size());
  for (const int64_t row : result.indices) is_kept[row] = true;
  for (int64_t& keeper : result.keeper) {
    if (keeper >= 0 && !is_kept[keeper]) keeper = -1;
  }
}

std::vector<float> overlaps_with_keepers(const Candidates& candidates, std::span<const int64_t> keepers,
                                         const StopCheck& stop) {
  StopMeter meter(stop);
  const auto rule = candidates.rule<AnyOverlap>();
  std::vector<float> overlaps(keepers.size());
  for (uint32_t row = 0; row < keepers.size(); ++row) {
    if (keepers[row] < 0 || keepers[row] == row) continue;
    meter.spend(kOverlapCost);
    const auto keeper = static_cast<uint32_t>(keepers[row]);
    overlaps[row] = rule.between(candidates.box(keeper), keeper, candidates.box(row), row);
  }
  return overlaps;
}

}  // namespace

Suppressed suppress_frame(CpuContext& context, const Input& input, const NmsOptions& options, bool gives_boxes,
                          const StopCheck& stop) {
  const size_t rows = input.rows;
  CpuScratch scratch(context, read_scratch_bytes(input) + Arena::room_for<uint64_t>(rows) +
                                  Arena::room_for<float>(rows) + Arena::room_for<uint32_t>(rows) +
                                  suppress_scratch_bytes(rows));
  // The caller may change its boxes meanwhile. Greedy NMS by IoU checks those that its grid relies on, with
  // `require_unchanged`. Other steps need a copy.
  const bool copies =
      input.method != NmsMethod::kGreedy || input.metric != Metric::kIou || gives_boxes || options.return_overlap;
  const auto [candidates, keys, dropped, doubts] = read_rows(input, copies, scratch, stop);
  const std::span<const uint64_t> order = sort_by_high_half(keys, scratch.take<uint64_t>(rows))
                                              .first(std::min<size_t>(keys.size(), cap_of(options.max_candidates)));

  auto* scores = scratch.take<float>(rows);
  if (gives_boxes) {
    for (const uint64_t key : order) scores[static_cast<uint32_t>(key)] = score_in_key(key);
  }

  auto* kept_rows = scratch.take<uint32_t>(rows);
  NmsResult result{.indices = {}, .dropped = dropped};
  const bool finds_keepers = needs_keepers(options);
  if (finds_keepers) result.keeper.assign(rows, -1);
  // One box past `max_output` shows that the cap removed something; nothing later can change the answer.
  const uint32_t max_output = cap_of(options.max_output);
  const bool can_stop_early = max_output != kNoCap && !options.max_per_class && !finds_keepers;
  const Suppression work{.candidates = candidates,
                         .order = order,
                         .enough = can_stop_early ? max_output + 1 : kNoCap,
                         .strategy = context.state().options().nms_strategy,
                         .kept_rows = kept_rows,
                         .keeper = finds_keepers ? result.keeper.data() : nullptr};
  const size_t survivors = is_soft(options.method)                        ? soften(input, work, scores, stop)
                           : options.method == NmsMethod::kMergeConnected ? connect(work, stop)
                                                                          : suppress(work, scratch, stop);

  size_t kept = survivors;
  if (options.max_per_class) kept = cap_each_class({kept_rows, kept}, candidates, cap_of(options.max_per_class), stop);
  kept = std::min<size_t>(kept, max_output);
  result.indices.assign(kept_rows, kept_rows + kept);
  result.truncated = order.size() < keys.size() || kept < survivors;
  if (finds_keepers && kept < survivors) forget_cut_keepers(result);
  if (gives_boxes) give_boxes(input, candidates, scores, result, stop);
  if (options.return_overlap) result.overlap = overlaps_with_keepers(candidates, result.keeper, stop);
  if (!options.return_keeper) result.keeper = std::vector<int64_t>();
  const auto count = static_cast<uint32_t>(keys.size());
  result.warnings = warnings_in(doubts.warnings(count));
  return {std::move(result), count, doubts};
}

}  // namespace suppression

NmsResult nms(CpuContext& context, const NmsFrame& frame, const NmsOptions& options, const StopCheck& stop) {
  using namespace suppression;
  check(options);
  check(frame, options.box_format);
  const std::vector<Thresholds> per_class = per_class_table(options);
  const std::vector<Shift> shifts = shift_table(frame);
  const Input input = input_of(frame, {}, options, per_class.data(), shifts.data());
  return suppress_frame(context, input, options, gives_boxes(frame, options), stop).result;
}

std::vector<Outcome<NmsResult>> nms_frames(CpuContext& context, std::span<const NmsTask> tasks, const StopCheck& stop) {
  std::vector<Outcome<NmsResult>> outcomes(tasks.size(), NmsResult());
  for_each_item(context, tasks.size(), stop, [&](size_t frame, CpuContext& own, const StopCheck& own_stop) {
    try {
      outcomes[frame] = nms(own, tasks[frame].frame, *tasks[frame].options, own_stop);
    } catch (const Error& error) {
      if (error.code() == Code::kCancelled) throw;
      outcomes[frame] = error;
    }
  });
  return outcomes;
}

}  // namespace winnow
