#pragma once

#include <map>

#include "cuda/batch.h"
#include "detect/planner.h"
#include "masks/cuda.h"

namespace winnow::masking {

/// Makes RLE on the trip that finds the detections, so that a call whose tensors are on the device waits once. The room
/// is taken before any mask's size is known, so it is bounded. A call that needs more is left to `add_masks`.
class EarlyRle {
 public:
  /// For those of `parts` that want RLE. Each must have all the images of its call, and must outlive this.
  explicit EarlyRle(std::span<const decoding::PartTask> parts);

  void add_to(cuda::BatchSize& size);

  /// Call this once Detect's kernels are queued, with their outputs written in place.
  void enqueue(cuda::Batch& batch, MemoryPlan& memory, cuda::Queue& queue);

  /// After the wait, it gives the part's call its masks or its refusal. Returns false if it did not make the masks.
  bool finish(const decoding::PartTask& part, const Unmasked& call) const;

 private:
  /// One call's. The arrays have all its images, end to end.
  struct Room {
    size_t rows = 0, words = 0;  ///< For each image.
    float* boxes = nullptr;
    int64_t* anchors = nullptr;
    int64_t* offsets = nullptr;
    int64_t* counts = nullptr;
    uint32_t* bands = nullptr;
    char* text = nullptr;
    int64_t* text_sizes = nullptr;

    void take_scratch(size_t images, MemoryPlan& memory);
  };

  std::map<const decoding::PartTask*, Room> rooms_;
};

}  // namespace winnow::masking
