#include "common/padding.h"

namespace winnow {

size_t required_max_output(const NmsOptions& options) {
  if (!options.max_output)
    throw invalid_argument("a padded call needs max_output, which is the length of its outputs").about("max_output");
  if (*options.max_output > static_cast<int64_t>(kMaxNmsRows))
    throw invalid_option("max_output", " is ", *options.max_output, ", but a padded call takes at most ", kMaxNmsRows);
  return static_cast<size_t>(*options.max_output);
}

void check_capacity(const std::optional<int64_t>& capacity) {
  if (capacity && *capacity < 0) throw invalid_option("capacity", " is ", *capacity, ", but must not be negative");
}

void check_outputs(const PaddedOutputs& outputs, const PaddedShape& shape) {
  const auto require = [](const void* array, size_t elements, const char* name) {
    if (array == nullptr && elements > 0) throw invalid_argument("the output ", name, " is null");
  };
  const size_t rows = shape.images * shape.max_output;
  require(outputs.counts, shape.images, "counts");
  require(outputs.status, shape.images, "status");
  require(outputs.indices, rows, "indices");
  require(outputs.boxes, rows, "boxes");
  require(outputs.scores, rows, "scores");
  require(outputs.extras, rows * shape.extras_per_box, "extras");
  require(outputs.keypoints, rows * shape.keypoint_numbers, "keypoints");
  require(outputs.masks, rows * shape.mask_size.width, "masks");
}

}  // namespace winnow
