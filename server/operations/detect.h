#pragma once

#include "operations/call.h"
#include "winnow/kernels/detect.h"

namespace winnow::server {

class DetectCall final : public GpuCall {
 public:
  DetectCall(DetectInput input, DetectOptions options, const CallEnvironment& environment);

  static void warm_up(CudaContext& context);
  void run(CpuContext& context, const StopCheck& stop) override;
  Failures run_batch(std::span<Job* const> batch, CudaContext& context, const StopCheck& stop) override;

  const DetectOptions& options() const { return options_; }
  bool is_scene() const { return winnow::is_scene(input_, options_); }
  /// Call this once, after the call has run.
  std::vector<Detections> take_results();

 private:
  DetectTask task();
  void admit_candidates(size_t count);
  void admit_masks(const MaskLoad& load);
  void reserve_for_candidates_and_masks();

  const DetectInput input_;
  const DetectOptions options_;
  const DetectShape shape_;
  NmsOptions merge_;                ///< How a scene's tiles are merged, with the format of its boxes.
  std::vector<size_t> candidates_;  ///< The count of each image, and last that of a scene.
  size_t candidate_bytes_ = 0;
  size_t most_candidates_ = 0;  ///< The largest of those counts.
  MaskLoad masks_;
  std::vector<Detections> results_;
};

}  // namespace winnow::server
