#pragma once

// Seeded inputs for reductions.

#include "support/random.h"
#include "winnow/reduce.h"

namespace winnow::testing {

/// Writes one element. For an integer type the value is scaled up first.
void store(std::byte* place, DType dtype, double value);

/// Of one of several kinds: of either sign, all negative, with many ties, or with a few NaNs and infinities.
/// Integer sums do not overflow.
Tensor any_tensor(Random& random, DType dtype, const Shape& shape);

struct Reduction {
  Tensor input;
  ReduceOptions options;
};

/// A valid request of any type, rank, operation and axis, with about `most_elements` at most.
Reduction any_reduction(Random& random, int64_t most_elements);

}  // namespace winnow::testing
