#include "operations/boxes.h"

#include <algorithm>

namespace winnow::server {
namespace {

// This many boxes take the CPU about 150 us, even if all are kept.
constexpr size_t kTinyCallBoxes = 2500;
// From this many boxes, a frame that defeats pruning takes a millisecond on the GPU.
constexpr size_t kLargeFrameBoxes = 32768;
constexpr size_t kLargeCallBoxes = 250'000;
constexpr size_t kLongCallBoxes = 500'000;

}  // namespace

void check_boxes_limit(size_t boxes, const NmsOptions& options, const Limits& limits, const char* unit) {
  check_limit(boxes, limits.max_boxes_per_frame, unit, "--max-boxes-per-frame");
  if (!is_soft(options.method)) return;
  try {
    check_limit(std::min<size_t>(boxes, options.max_candidates.value_or(INT64_MAX)), limits.max_soft_boxes_per_frame,
                unit, "--max-soft-boxes-per-frame");
  } catch (const Error& error) {
    throw Error(error.code(), concat(error.what(), "; set max_candidates to take only the best"))
        .about("max_candidates");
  }
}

void NmsWork::add_frames(size_t frames, size_t boxes_each, const NmsOptions& options) {
  const bool soft = is_soft(options.method);
  const bool rotated = options.box_format == BoxFormat::kCxcywha;
  const bool ios = options.metric == Metric::kIos;
  const bool connects = options.method == NmsMethod::kMergeConnected;
  const size_t usual = boxes_each * (soft                                ? 16
                                     : rotated                           ? 8
                                     : connects                          ? 4
                                     : ios || is_merging(options.method) ? 2
                                                                         : 1);
  // Soft, rotated, ios and connecting NMS test pairs one by one, and at worst every pair touches.
  const size_t side = std::min(boxes_each, kLargeFrameBoxes);
  const size_t pairs = side * side / 2;
  const size_t one_by_one = soft || rotated ? pairs : ios || connects ? pairs / 16 : 0;
  usual_ += frames * usual;
  // The CPU sorts the per-class thresholds anew for each frame.
  worst_ += frames * (usual + one_by_one + 1 + options.per_class.size());
  most_boxes_ = std::max(most_boxes_, boxes_each);
}

Size NmsWork::job_size(size_t bytes) const {
  return usual_ > kLongCallBoxes ? Size::kLong : std::max(worst_size(), size_by_bytes(bytes));
}

Size NmsWork::worst_size() const {
  if (most_boxes_ >= kLargeFrameBoxes || worst_ > kLargeCallBoxes) return Size::kLarge;
  return worst_ <= kTinyCallBoxes ? Size::kTiny : Size::kSmall;
}

Error counting_rejected_row(const Error& error, Metrics& metrics) {
  if (error.code() == Code::kInvalidArgument) metrics.count_rejected_row();
  return error;
}

}  // namespace winnow::server
