#pragma once

// The padded calls on either device, from host memory to host memory.

#include <deque>

#include "kernels/device_memory.h"
#include "winnow/kernels/padded.h"

namespace winnow::testing {

/// A host copy of all outputs.
struct Padded {
  PaddedShape shape;
  std::vector<int64_t> counts, details, dropped, indices, classes, keeper, warnings;
  std::vector<ImageStatus> status;
  std::vector<uint8_t> truncated, masks;
  std::vector<float> boxes, scores, extras, keypoints, overlap;
  KeypointShape keypoint_shape;

  /// Each also checks the padding. `rows` are those in use, and `task` says which arrays a blocking call would give.
  NmsResult nms_result(size_t frame, size_t rows, const NmsTask& task) const;
  Detections detections(size_t image) const;
};

/// One call's inputs, outputs and workspace on a device. Nothing that it must write starts as zeros.
class PaddedCall {
 public:
  /// On the GPU unless there is a context. The frames of `task` follow each other in memory.
  PaddedCall(CpuContext* cpu, PaddedNmsTask task);
  PaddedCall(CpuContext* cpu, PaddedDetectTask task);

  /// On the GPU, it only queues.
  void start(CudaStream stream = nullptr, const StopCheck& stop = {});
  /// Copies the inputs from host memory again.
  void refresh_inputs();
  Padded read() const;

  Padded run(const StopCheck& stop = {}) {
    start(nullptr, stop);
    return read();
  }

  Workspace workspace;

 private:
  void place(ArrayView& array, size_t copies = 1);
  void make_outputs(const PaddedShape& shape, size_t keeper_rows, size_t overlap_rows);

  CpuContext* cpu_;
  DeviceMemory memory_;
  std::optional<PaddedNmsTask> nms_;
  PaddedDetectTask detect_;
  DetectInput input_;
  std::vector<std::pair<ArrayView, const void*>> placed_;  ///< Each on the host, and its copy.
  Padded host_;
  PaddedOutputs outputs_;
};

/// Whether a padded call can give the same.
bool has_padded_form(const DetectTask& task);

/// What the blocking calls give or throw, by way of the padded ones.
NmsResult nms_through_padded(CpuContext* cpu, const NmsTask& task, const StopCheck& stop);
std::vector<Detections> detect_through_padded(CpuContext* cpu, const DetectTask& task);

}  // namespace winnow::testing
