#pragma once

// The host's share of a Detect call, for either device.

#include <vector>

#include "common/memory_plan.h"
#include "detect/images.h"
#include "winnow/kernels/detect.h"

namespace winnow::decoding {

/// Checked options and shapes. It refers to the input, which must outlive it.
class Request {
 public:
  /// `late_sizes` are image sizes that only the kernels will read.
  Request(const DetectInput& input, const DetectOptions& options, const std::optional<ArrayView>& late_sizes = {});

  const DetectInput& input() const { return input_; }
  /// With the layout's defaults filled in.
  const DetectOptions& options() const { return options_; }
  const DetectShape& shape() const { return shape_; }
  std::span<const Level> levels() const { return map_.levels; }
  const Prototypes& prototypes() const { return map_.prototypes; }
  /// Of a head in one tensor: all anchors of one image.
  Plane head_of(size_t image) const;
  size_t numbers_per_box() const { return shape_.numbers_per_box; }
  /// The most candidates that one image can have.
  size_t most_candidates() const { return shape_.anchors * (options_.multi_label ? shape_.classes : 1); }
  size_t most_kept(size_t candidates) const;

  Images images_on_host() const;
  /// `copies` are where the kernels will find the input's tensors, in the order of `for_each_tensor`. If there are
  /// none, they find them where they are.
  Images images_on_device(std::span<const void* const> copies, MemoryPlan& memory) const;

  /// For NMS of the candidates.
  const NmsOptions& nms_options() const { return nms_options_; }
  NmsFrame frame_of(const Candidates& candidates, size_t rows) const;

  /// An image's result, with every field set but its arrays.
  Detections no_detections(const ImageReport& report) const;

 private:
  void choose_thresholds();
  Suspicion suspicion() const;
  /// The tables are left for the caller to point to.
  Images images() const;

  const DetectInput& input_;
  const DetectOptions options_;
  const std::optional<ArrayView> late_sizes_;
  const HeadMap map_;
  DetectShape shape_;
  NmsOptions nms_options_;
  suppression::Thresholds usual_{};  ///< For choosing candidates, as are the next two.
  std::vector<suppression::Thresholds> per_class_;
  float lowest_floor_ = 0;
};

/// Calls `visit(address, field, count)` for each array of detections, with its count for one of them.
template <class Outputs, class Visit>
void for_each_output(const DetectShape& shape, Outputs& outputs, Visit visit) {
  visit(outputs.boxes, &Detections::boxes, shape.numbers_per_box);
  visit(outputs.scores, &Detections::scores, 1);
  visit(outputs.classes, &Detections::classes, 1);
  visit(outputs.indices, &Detections::indices, 1);
  visit(outputs.extras, &Detections::extras, shape.extras);
  visit(outputs.keypoints, &Detections::keypoints, shape.keypoint_numbers);
}

/// Runs a later step of one call of a batch. If that call is refused, the others go on.
template <class Step>
void failing_alone(DetectOutcome& outcome, Step step) {
  try {
    step();
  } catch (const Error& error) {
    if (error.code() == Code::kCancelled || error.code() == Code::kInternal) throw;
    outcome = error;
  }
}

inline Error within_image(const Error& error, size_t image) {
  return error.in_frame("image", static_cast<int64_t>(image));
}

}  // namespace winnow::decoding
