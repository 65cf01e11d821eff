#pragma once

// The arguments of the kernels `paint` and `encode`.

#include <cuda_runtime_api.h>

#include "masks/canvas.h"

namespace winnow::masking {

/// The detections of one image, in device memory.
struct Job {
  Canvas canvas{};
  decoding::Plane coefficients{};  ///< Its channels are counted from `Prototypes::first_coefficient`.
  const int64_t* anchors{};        ///< Of each detection, in that plane. If null, they are 0, 1 and so on.
  const float* boxes{};
  const int64_t* count{};  ///< How many of `rows` are in use. If null, all are.
  uint32_t rows{};
  uint32_t first_row{};  ///< Within the launch.
  uint8_t* dense{};      ///< Zeroed. If null, the bands of each detection go to `bands`, at its entry of `offsets`.
  uint32_t* bands{};
  const int64_t* offsets{};
  /// If not null, encode writes each detection's RLE here, from its entry of `text_offsets`, and its size to
  /// `text_sizes`. One that would pass the next entry is left unfinished.
  char* text{};
  const int64_t* text_offsets{};
  int64_t* text_sizes{};
};

/// The jobs travel as the kernel's argument, so that it needs no table and a graph can keep them.
struct Launch {
  static constexpr uint32_t kMostJobs = 16;

  uint32_t* stop;  ///< See `Signals::stop`.
  uint32_t job_count;
  uint32_t blocks_each;  ///< For a detection.
  Job jobs[kMostJobs];   // NOLINT(modernize-avoid-c-arrays): device code.

  WINNOW_SHARED const Job& job_of(uint32_t row) const {
    uint32_t index = 0;
    while (index + 1 < job_count && jobs[index + 1].first_row <= row) ++index;
    return jobs[index];
  }
};

inline constexpr uint32_t kPaintThreads = 128;
inline constexpr uint32_t kWordsPerStopCheck = 16;

cudaError_t launch_paint(const Launch& launch, uint32_t rows, cudaStream_t stream);
cudaError_t launch_encode(const Launch& launch, uint32_t rows, cudaStream_t stream);

}  // namespace winnow::masking
