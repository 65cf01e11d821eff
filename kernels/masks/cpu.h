#pragma once

// Masks on the CPU, for heads and prototypes in host memory.

#include "masks/writer.h"

namespace winnow::masking {

/// Gives each image its masks. `admit` is the task's.
void add_masks(CpuContext& context, const decoding::Request& request, std::span<Detections> images,
               const std::function<void(const MaskLoad&)>& admit, const StopCheck& stop);

/// Writes all the dense masks of one image of a padded call, whose other outputs are written.
void add_padded_masks(const decoding::Request& request, size_t image, const PaddedOutputs& outputs,
                      const PaddedShape& shape, const StopCheck& stop);

/// `coefficients` has one for each prototype.
void paint(const Canvas& canvas, const float* coefficients, const Window& window, std::vector<uint32_t>& bands,
           StopMeter& meter);

}  // namespace winnow::masking
