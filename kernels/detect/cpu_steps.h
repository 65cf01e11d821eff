#pragma once

#include <functional>
#include <span>

#include "detect/images.h"
#include "winnow/kernels/context.h"

namespace winnow::decoding {

/// A candidate before its box is decoded.
struct Found {
  uint32_t anchor, label;
  float score;
};

/// Calls `visit` for each of an image's candidates, in order.
void find_candidates(const Images& images, size_t image, const std::function<void(const Found&)>& visit,
                     const StopCheck& stop);

/// Decodes the box of each candidate, and writes its row of `out`.
void decode_candidates(const Images& images, size_t image, std::span<const Found> found, const Candidates& out,
                       const StopCheck& stop);

}  // namespace winnow::decoding
