#pragma once

#include "common/direct_uploads.h"

namespace winnow::cuda {

/// Plans uploads from all the memory that a PinnedMemory holds at this moment.
DirectUploads plan_direct_uploads(std::span<const ArrayView> inputs, std::span<const Stripes> stripes);

}  // namespace winnow::cuda
