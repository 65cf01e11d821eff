#include "winnow/kernels/fuse.h"

#include <functional>
#include <numeric>
#include <utility>

#include "fuse/clusters.h"
#include "nms/cpu_steps.h"
#include "nms/request.h"

namespace winnow {
namespace fusion {
namespace {

/// A row that takes part.
struct Member {
  Box box;
  int64_t label;
  double score;  ///< Weighted.
  uint32_t row;  ///< Counted through all models.
  uint32_t model;
  uint32_t cluster;
};

/// What a cluster's score is made of, besides the sum of its members'.
struct Tally {
  double count = 0;
  double best = 0;
  double member_weights = 0;
  double model_weights = 0;  ///< Of the distinct models among its members.
  uint32_t last_model = UINT32_MAX;
};

/// Rows are read as weighted merging reads them.
NmsOptions reading_options(const FuseOptions& options) {
  return {.score_threshold = options.score_threshold,
          .box_format = options.box_format,
          .invalid = options.invalid,
          .method = NmsMethod::kMergeWeighted};
}

/// The rows that take part, by model and row. Also sets the result's `dropped` and `warnings`, and sizes `clusters`.
std::vector<Member> read_members(std::span<const NmsFrame> models, const FuseOptions& options,
                                 std::span<const double> weights, FuseResult& result, StopMeter& meter) {
  using namespace suppression;
  std::vector<Member> members;
  members.reserve(
      std::transform_reduce(models.begin(), models.end(), size_t{0}, std::plus(), std::mem_fn(&NmsFrame::rows)));
  WarningSet warnings = 0;
  uint32_t first_row = 0;
  for (uint32_t model = 0; model < models.size(); ++model) {
    Doubts doubts{};
    const size_t earlier = members.size();
    const std::vector<Shift> shifts = shift_table(models[model]);
    const Input input = input_of(models[model], {}, reading_options(options), nullptr, shifts.data());
    for (uint32_t index = 0; index < input.rows; ++index) {
      meter.spend(kOverlapCost);
      const Row row = read_row(input, index, read_raw_row(input, index));
      if (row.fate == Fate::kRefused) throw RowError(index, row.fault, input.format).in_frame("model", model);
      if (row.fate == Fate::kDropped) ++result.dropped;
      if (row.fate == Fate::kCandidate)
        members.push_back({row.box, row.label, row.score * weights[model], first_row + index, model, 0});
      doubts.count(row);
    }
    first_row += input.rows;
    warnings |= doubts.warnings(static_cast<uint32_t>(members.size() - earlier));
  }
  result.clusters.assign(first_row, -1);
  result.warnings = warnings_in(warnings);
  return members;
}

/// The numbers below `count`, by falling score, and ties by lower number.
std::vector<uint32_t> best_first(size_t count, const auto& score_of) {
  std::vector<std::pair<double, uint32_t>> keys(count);
  for (uint32_t i = 0; i < count; ++i) keys[i] = {-score_of(i), i};
  std::ranges::sort(keys);
  std::vector<uint32_t> order(count);
  std::ranges::transform(keys, order.begin(), [](const auto& key) { return key.second; });
  return order;
}

std::vector<float> scores_of(std::span<const Cluster> clusters, std::span<const Member> members,
                             std::span<const double> weights, const FuseOptions& options) {
  std::vector<Tally> tallies(clusters.size());
  for (const Member& member : members) {
    Tally& tally = tallies[member.cluster];
    tally.count += 1;
    tally.best = std::max(tally.best, member.score);
    tally.member_weights += weights[member.model];
    if (std::exchange(tally.last_model, member.model) != member.model) tally.model_weights += weights[member.model];
  }
  const double all_weights = std::accumulate(weights.begin(), weights.end(), 0.0);
  const double greatest_weight = std::ranges::max(weights);
  const double most_counted = options.allows_overflow ? INFINITY : static_cast<double>(weights.size());
  const auto score_of = [&](const Cluster& cluster, const Tally& tally) {
    switch (options.scoring) {
      case FusedScore::kMax: return tally.best / greatest_weight;
      case FusedScore::kBoxAndModelAvg:
        return cluster.score_sum / tally.member_weights * tally.model_weights / all_weights;
      case FusedScore::kAbsentModelAwareAvg:
        return cluster.score_sum / (tally.member_weights + (all_weights - tally.model_weights));
      case FusedScore::kAvg: break;
    }
    return cluster.score_sum / tally.count * std::min(tally.count, most_counted) / all_weights;
  };
  std::vector<float> scores;
  for (size_t i = 0; i < clusters.size(); ++i) scores.push_back(static_cast<float>(score_of(clusters[i], tallies[i])));
  return scores;
}

void check_options(const FuseOptions& options, size_t models) {
  constexpr double kMostWeight = 1e30;  // So that no sum of weighted scores or corners overflows or vanishes.
  if (models == 0) throw invalid_argument("there are no models");
  if (!options.weights.empty() && options.weights.size() != models)
    throw invalid_option("weights", " has ", options.weights.size(), " numbers, but there are ", models, " models");
  for (const double weight : options.weights) {
    if (!(weight >= 1 / kMostWeight && weight <= kMostWeight))
      throw invalid_option("weights", " has ", weight, ", but each must be positive, from 1e-30 to 1e30");
  }
  if (!(options.iou_threshold >= 0 && options.iou_threshold <= 1))
    throw invalid_option("iou_threshold", " is ", options.iou_threshold, ", but must be in [0, 1]");
  if (!(options.score_threshold >= 0))
    throw invalid_option("score_threshold", " is ", options.score_threshold,
                         ", but only positive scores can weigh a box");
  if (checked(options.scoring, "scoring") != FusedScore::kAvg && options.allows_overflow)
    throw invalid_option("allows_overflow", " is for avg, but the scoring is ", to_string(options.scoring));
  if (options.box_format == BoxFormat::kCxcywha)
    throw invalid_argument("rotated boxes have no one mean box, and cannot be fused").about("box_format");
  check(reading_options(options));
}

}  // namespace
}  // namespace fusion

void check(std::span<const NmsFrame> models, const FuseOptions& options) {
  fusion::check_options(options, models.size());
  const bool has_classes =
      std::ranges::any_of(models, [](const NmsFrame& each) { return each.classes && each.rows() > 0; });
  size_t rows = 0;
  for (const NmsFrame& model : models) {
    try {
      check(model, options.box_format);
      if (has_classes && !model.classes && model.rows() > 0)
        throw invalid_argument("it has no classes, but other models have");
    } catch (const Error& error) {
      throw error.in_frame("model", &model - models.data());
    }
    rows += model.rows();
  }
  suppression::check_row_count(rows);
}

FuseResult fuse(std::span<const NmsFrame> models, const FuseOptions& options, const StopCheck& stop) {
  using namespace fusion;
  check(models, options);
  const std::vector<double> weights = options.weights.empty() ? std::vector(models.size(), 1.0) : options.weights;
  StopMeter meter(stop);
  FuseResult result;
  std::vector<Member> members = read_members(models, options, weights, result, meter);

  const suppression::Filing filing(
      members.size(), [&](size_t i) { return members[i].box; }, static_cast<float>(options.iou_threshold), true);
  Clusters clusters(members.size(), filing, options.iou_threshold, meter);
  const std::vector<uint32_t> order = best_first(members.size(), [&](uint32_t i) { return members[i].score; });
  for (size_t rank = 0; rank < order.size(); ++rank) {
    __builtin_prefetch(&members[order[std::min(rank + 8, order.size() - 1)]]);
    Member& member = members[order[rank]];
    member.cluster = clusters.add(member.box, member.label, member.score);
  }

  const std::vector<float> scores = scores_of(clusters.all(), members, weights, options);
  std::vector<int64_t> places(scores.size());
  result.boxes.resize(4 * scores.size());
  for (const uint32_t number : best_first(scores.size(), [&](uint32_t i) { return scores[i]; })) {
    const Cluster& cluster = clusters.all()[number];
    places[number] = std::ssize(result.scores);
    write_box(cluster.box, options.box_format, &result.boxes[4 * places[number]]);
    result.scores.push_back(scores[number]);
    result.classes.push_back(cluster.label);
  }
  for (const Member& member : members) result.clusters[member.row] = places[member.cluster];
  return result;
}

}  // namespace winnow
