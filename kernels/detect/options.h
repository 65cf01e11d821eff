#pragma once

#include "winnow/detect.h"

namespace winnow::decoding {

/// With the layout's defaults filled in. Throws for options that are out of range or make no sense together.
DetectOptions checked_options(const DetectOptions& given);

/// Throws unless the sizes and transforms fit `images` images and the checked options. `late_sizes` are image sizes
/// that only the kernels will read.
void check_source_images(const DetectInput& input, const std::optional<ArrayView>& late_sizes,
                         const DetectOptions& options, size_t images);

}  // namespace winnow::decoding
