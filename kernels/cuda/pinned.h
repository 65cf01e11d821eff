#pragma once

#include "common/direct_uploads.h"

namespace winnow::cuda {

/// For every PinnedMemory that lives now.
DirectUploads plan_direct_uploads(std::span<const ArrayView> inputs, std::span<const Stripes> stripes);

}  // namespace winnow::cuda
