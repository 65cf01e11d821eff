#pragma once

// The host's share of a Detect call, for either device.

#include <vector>

#include "common/memory_plan.h"
#include "detect/images.h"
#include "winnow/kernels/detect.h"

namespace winnow::decoding {

/// Checked options and shapes. It refers to both, which must outlive it.
class Request {
 public:
  /// `late_sizes` are image sizes that only the kernels will read.
  Request(const DetectInput& input, const DetectOptions& options, const std::optional<ArrayView>& late_sizes = {});

  const DetectInput& input() const { return input_; }
  const DetectShape& shape() const { return shape_; }
  size_t numbers_per_box() const { return winnow::numbers_per_box(head_.format); }
  /// That one image can have.
  size_t most_candidates() const { return shape_.anchors * (head_.multi_label ? shape_.classes : 1); }
  size_t most_kept(size_t candidates) const;

  Images images_on_host() const;
  /// `head` and `scores` are where the kernels will find the two tensors.
  Images images_on_device(const void* head, const void* scores, MemoryPlan& memory) const;

  /// For NMS of the candidates.
  const NmsOptions& nms_options() const { return nms_options_; }
  NmsFrame frame_of(const Candidates& candidates, size_t rows) const;

  /// With all but its arrays.
  Detections no_detections(const ImageReport& report) const;

 private:
  void read_shapes();
  void read_channels(int64_t channels);
  void check_sizes() const;
  Error shape_error(const std::string& cause = "") const;
  Images images(const void* head, const void* scores, const suppression::Thresholds* per_class,
                const ImageSize* sizes) const;

  const DetectInput& input_;
  const DetectOptions& options_;
  const std::optional<ArrayView> late_sizes_;
  bool channels_last_;
  DetectShape shape_;
  Head head_{};
  NmsOptions nms_options_;
  std::vector<suppression::Thresholds> per_class_;
};

inline Error within_image(const Error& error, size_t image) {
  return error.in_frame("image", static_cast<int64_t>(image));
}

}  // namespace winnow::decoding
