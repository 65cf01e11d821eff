#pragma once

// The host's share of a call's masks, for either device.

#include "detect/request.h"
#include "masks/canvas.h"

namespace winnow::masking {

/// The sizes as the caller gave them: one for each image, or one for all. Never empty.
std::vector<ImageSize> given_mask_sizes(const decoding::Request& request);

/// The size of each image's masks. Throws unless the request, which has prototypes, can have any.
std::vector<ImageSize> checked_mask_sizes(const decoding::Request& request);

Canvas canvas_of(const decoding::Request& request, size_t image);

/// Appends one detection's coefficients, from a head in host memory.
void append_coefficients(const decoding::Request& request, size_t image, int64_t anchor, std::vector<float>& out);

/// The bytes of `count` dense masks. Throws if no memory could hold them.
size_t dense_bytes(size_t count, const ImageSize& size);

}  // namespace winnow::masking
