#pragma once

// Sifting: a smaller head that gives the answer of the whole one, because it lacks only anchors that cannot matter.

#include <optional>
#include <vector>

#include "winnow/client.h"

namespace winnow::remote {

/// For each image, the number in the whole head of each anchor that is sent.
using SentAnchors = std::vector<std::vector<int64_t>>;

struct Sifted {
  std::vector<float> head, scores, priors;
  DetectInput input;  ///< Has views of the three vectors above, which moving leaves valid.
  DetectOptions options;
  SentAnchors anchors;
};

/// Returns the sifted head, or nothing if the head should go whole.
std::optional<Sifted> sift(const DetectInput& input, const DetectOptions& options, bool only_where_it_pays);

/// Puts the whole head's anchor numbers into the detections, or into the error.
Outcome<DetectReply> with_original_anchors(Outcome<DetectReply> outcome, const SentAnchors& anchors);

}  // namespace winnow::remote
