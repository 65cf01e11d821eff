#pragma once

// From a detector's raw output to detections. Every function here gives the same answer, bit for bit.

#include <functional>
#include <span>
#include <vector>

#include "winnow/detect.h"
#include "winnow/kernels/nms.h"

namespace winnow {

struct DetectShape {
  size_t images = 0;
  size_t anchors = 0;
  size_t classes = 0;  ///< 1 where a column gives the class.
  size_t extras = 0;   ///< 0 unless they are asked for.
  size_t numbers_per_box = 4;
  size_t keypoint_numbers = 0;          ///< Of all the keypoints of one box.
  size_t box_channels = 4;              ///< The numbers that are decoded for one box.
  std::vector<ImageSize> mask_sizes{};  ///< With prototypes: of each image.
};

/// Throws what `detect` would for options and shapes that do not fit. It reads no elements.
DetectShape shape_of(const DetectInput& input, const DetectOptions& options);

/// What the masks of one call take.
struct MaskLoad {
  size_t pixels = 0;  ///< In their boxes, with heights rounded up to 32, as they are worked on.
  size_t result_bytes = 0;
  size_t scratch_bytes = 0;
};

struct DetectTask {
  const DetectInput* input = nullptr;
  const DetectOptions* options = nullptr;
  /// If set, it is told how many candidates each image has, in turn, before more than a bounded amount of memory is
  /// spent on them, and for a scene at last how many its tiles kept. It may throw.
  std::function<void(size_t)> admit{};
  /// If set, it is told before more than a bounded amount of memory is spent on masks, and again with each mebibyte of
  /// RLE, whose length cannot be foreseen. It may throw.
  std::function<void(const MaskLoad&)> admit_masks{};
};

/// On the context's threads. Throws on bad input.
std::vector<Detections> detect(CpuContext& context, const DetectTask& task, const StopCheck& stop = {});

using DetectOutcome = Outcome<std::vector<Detections>>;

/// Heads in host memory, of any layouts and options, in one batch. A task with bad input fails alone. It waits for the
/// GPU once, or twice if an image has tens of thousands of candidates; and once more for all masks, or twice if one is
/// noise.
std::vector<DetectOutcome> detect(CudaContext& context, std::span<const DetectTask> tasks, const StopCheck& stop = {});

/// The same for heads in device memory, after the work already on `stream`. The detections come to the host. RLE needs
/// no wait of its own, unless the masks are very large, very many or noise.
std::vector<DetectOutcome> detect_resident(CudaContext& context, std::span<const DetectTask> tasks, CudaStream stream,
                                           const StopCheck& stop = {});

/// Device memory for the detections of all images, end to end.
struct DetectionArrays {
  float* boxes = nullptr;
  float* scores = nullptr;
  int64_t* classes = nullptr;
  int64_t* indices = nullptr;
  float* extras = nullptr;
  float* keypoints = nullptr;
  uint8_t* masks = nullptr;  ///< Dense, each of the size of its image.
};

/// Gives room for so many detections, and so many bytes of masks.
using PlaceDetections = std::function<DetectionArrays(size_t, size_t)>;

/// What the host learns of an image whose detections stay on the device.
struct PlacedImage : NmsCounts {
  std::optional<Masks> masks;  ///< RLE or crops.
};

/// The same for one task, whose detections stay on the device, as do dense masks. It waits for their number, calls
/// `place` if there are images, and queues their writing on `stream`; the head must last until then. Throws on bad
/// input, and for a scene.
std::vector<PlacedImage> detect_on_device(CudaContext& context, const DetectTask& task, const PlaceDetections& place,
                                          CudaStream stream, const StopCheck& stop = {});

}  // namespace winnow
