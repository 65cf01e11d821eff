#pragma once

// Seeded inputs for Detect in every layout and element type. Their right answers are not known, so they serve to
// compare one way of running Detect with another.

#include <deque>

#include "support/random.h"
#include "winnow/detect.h"

namespace winnow::testing {

struct Export {
  DetectOptions options;
  std::deque<Tensor> tensors;
  DetectInput input;  ///< Views of those, which moving leaves valid.
};

/// For a network of about `side` x `side`. If it `is_spoiled`, a few of its numbers are not finite, or too large.
Export any_export(Random& random, Layout layout, int32_t side, bool is_spoiled);

}  // namespace winnow::testing
