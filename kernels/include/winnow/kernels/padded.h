#pragma once

// NMS and Detect with outputs of a fixed size. On the GPU these only queue kernels: they neither allocate nor wait, so
// they can be captured in a CUDA graph. The first `counts[b]` rows of image b are the blocking call's answer, bit for
// bit. The rest are -1 in `indices` and `classes`, and 0 elsewhere.

#include <cstdint>
#include <optional>
#include <span>

#include "winnow/kernels/detect.h"
#include "winnow/kernels/nms.h"

namespace winnow {

/// Why an image has no answer. It then has a count of 0, and the other images are unharmed.
enum class ImageStatus : int64_t {
  kOk,
  // A row was refused, and the detail is that row, or for Detect its anchor.
  kNanScore,
  kNotFinite,
  kTooFar,
  kSwappedCorners,
  kSwappedInHead,  ///< Swapped corners, where the layout is the likely cause.
  kNegativeSize,
  kImprecise,
  kFractionalClass,
  kNoWeight,
  // The image as a whole.
  kPastCapacity,  ///< The detail is how many candidates it has.
  kBadCount,      ///< The detail is the count that it was given.
  kBadImageSize,
  kNoSuchImage,  ///< The detail is a row of `Layout::kYolov7EndToEnd` that belongs to none of the images.
};

/// For B images, with K = `max_output` and N rows a frame. Each array is contiguous, and may be null unless it says so.
struct PaddedOutputs {
  int64_t* counts = nullptr;      ///< [B]. Required.
  ImageStatus* status = nullptr;  ///< [B]. Required.
  int64_t* details = nullptr;     ///< [B], for the status.
  bool* truncated = nullptr;      ///< [B]
  int64_t* dropped = nullptr;     ///< [B]
  int64_t* indices = nullptr;     ///< [B, K]: rows, or for Detect anchors. Required, as are the next two.
  float* boxes = nullptr;         ///< [B, K, numbers_per_box]
  float* scores = nullptr;        ///< [B, K]
  int64_t* classes = nullptr;     ///< [B, K]
  float* extras = nullptr;        ///< [B, K, extras_per_box]. Required with `return_extras`.
  int64_t* keeper = nullptr;      ///< [B, N]. Required with `return_keeper`.
  float* overlap = nullptr;       ///< [B, N]. Required with `return_overlap`.
  float* keypoints = nullptr;     ///< [B, K, keypoint_numbers]. Required with `keypoint_shape`.
  uint8_t* masks = nullptr;       ///< [B, K, mask_size.height, mask_size.width]. Required with prototypes.
  int64_t* warnings = nullptr;    ///< [B]: a `WarningSet` each.
};

struct PaddedShape {
  size_t images = 0;
  size_t max_output = 0;
  size_t numbers_per_box = 4;
  size_t extras_per_box = 0;
  size_t workspace_bytes = 0;   ///< That `enqueue` needs.
  size_t keypoint_numbers = 0;  ///< Of all the keypoints of one box.
  ImageSize mask_size{};        ///< With prototypes. All images must have it, and `masks` must be `kDense`.
};

/// The distance in elements from one frame to the next. Unset, frames are contiguous and follow each other.
struct FrameStrides {
  std::optional<int64_t> boxes{}, scores{}, classes{};
};

/// Frames that have room for the same number of rows.
struct PaddedNmsTask {
  NmsFrame first;  ///< With all its rows. Its tiles, which are in host memory, are those of every frame.
  size_t frames = 1;
  const NmsOptions* options = nullptr;  ///< They must set `max_output`.
  std::optional<ArrayView> counts{};    ///< Integers, where the boxes are: how many rows of each frame are in use.
  /// The most rows of a frame that may pass the score threshold, unless `max_candidates` is within it.
  std::optional<int64_t> capacity{};
  NmsStrides strides{};  ///< These and the next are for the GPU alone.
  FrameStrides frame_strides{};
};

struct PaddedDetectTask {
  const DetectInput* input = nullptr;
  const DetectOptions* options = nullptr;  ///< They or the layout must set `nms.max_output`. Not for a scene.
  /// The most candidates that an image may have, unless `max_candidates` is within it. It sizes the workspace. Unset,
  /// the number of anchors.
  std::optional<int64_t> capacity{};
  /// In place of the input's image sizes, which a graph would fix: a width and a height for each image or for all,
  /// where the head is.
  std::optional<ArrayView> image_sizes{};
};

/// Throw for options and shapes that do not fit. They read no elements, and need no GPU.
PaddedShape shape_of(const PaddedNmsTask& task);
PaddedShape shape_of(const PaddedDetectTask& task);

/// Queue the work on `stream`. Inputs and outputs are in device memory, and must not overlap. The task itself need not
/// outlive the call.
void enqueue(const PaddedNmsTask& task, const PaddedOutputs& outputs, const Workspace& workspace, CudaStream stream);
void enqueue(const PaddedDetectTask& task, const PaddedOutputs& outputs, const Workspace& workspace, CudaStream stream);

/// The same in host memory, on the calling thread.
void nms_padded(CpuContext& context, const PaddedNmsTask& task, const PaddedOutputs& outputs,
                const StopCheck& stop = {});
void detect_padded(CpuContext& context, const PaddedDetectTask& task, const PaddedOutputs& outputs,
                   const StopCheck& stop = {});

/// Throw what the blocking call would have, given host copies of a call's `status` and `details`.
void check_nms_status(std::span<const ImageStatus> status, std::span<const int64_t> details);
void check_detect_status(std::span<const ImageStatus> status, std::span<const int64_t> details);

}  // namespace winnow
