#pragma once

// Weighted boxes fusion of several models' detections, for the client and the kernels alike. docs/api.md defines the
// answer.

#include <cstdint>
#include <vector>

#include "winnow/nms.h"

namespace winnow {

/// A cluster's score. It has n members, whose weighted scores add up to S. There are M models, of total weight W.
enum class FusedScore {
  kAvg,                  ///< S / n * min(n, M) / W
  kMax,                  ///< The best weighted score, over the greatest weight.
  kBoxAndModelAvg,       ///< S over the members' weights, times the share of W that its models have.
  kAbsentModelAwareAvg,  ///< S over the weights of its members and of the models that it lacks.
};

template <>
inline constexpr auto kNames<FusedScore> = names("avg", "max", "box_and_model_avg", "absent_model_aware_avg");

struct FuseOptions {
  std::vector<double> weights{};  ///< One for each model. Empty, ones.
  double iou_threshold = 0.55;    ///< A box joins the cluster that it overlaps most, if by more than this.
  float score_threshold = 0;      ///< Only scores above this, before weighting, take part.
  FusedScore scoring = FusedScore::kAvg;
  bool allows_overflow = false;  ///< For `kAvg`: n stands for min(n, M).
  BoxFormat box_format = BoxFormat::kXyxy;
  InvalidRows invalid = InvalidRows::kReject;
};

template <>
inline constexpr auto kFields<FuseOptions> = std::tuple{
    field(&FuseOptions::weights, "weights", "One for each file; ones unless set"),
    field(&FuseOptions::iou_threshold, "iou_threshold", "A box joins the cluster that it overlaps most, if by more",
          "--iou"),
    field(&FuseOptions::score_threshold, "score_threshold", "Only scores above this take part"),
    field(&FuseOptions::scoring, "scoring", "How a cluster is scored"),
    field(&FuseOptions::allows_overflow, "allows_overflow", "For avg: count every member, even more than one a model"),
    field(&FuseOptions::invalid, "invalid", "What to do about NaN and swapped corners"),
    field(&FuseOptions::box_format, "box_format"),
};

/// The clusters, best first.
struct FuseResult {
  std::vector<float> boxes{};  ///< In the call's format.
  std::vector<float> scores{};
  std::vector<int64_t> classes{};
  /// For each row of the first model, then of the second, and so on: the cluster that it joined, or -1 if it was
  /// filtered or dropped.
  std::vector<int64_t> clusters{};
  int64_t dropped = 0;  ///< How many invalid rows were left out.
  std::vector<Warning> warnings{};

  bool operator==(const FuseResult&) const = default;
};

}  // namespace winnow
