#pragma once

// The arguments of the mask kernels. They run in this order:
//
//   lay_out   only if the host has not seen the detections: gives each its place
//   paint     makes each detection's bands, or its dense mask
//   encode    only for RLE: turns the bands into text

#include <cuda_runtime_api.h>

#include <span>

#include "cuda/queue.h"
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
  uint8_t* dense{};  ///< Zeroed. If null, the bands of each detection go to `bands`, at its entry of `offsets`.
  uint32_t* bands{};
  const int64_t* offsets{};  ///< In words, with one more entry for the end.
  /// If not null, encode writes each detection's RLE here, as many bytes in as its bands are, and its size to
  /// `text_sizes`. One that would pass the next offset is left unfinished.
  char* text{};
  int64_t* text_sizes{};

  WINNOW_SHARED uint32_t rows_in_use() const { return count != nullptr ? static_cast<uint32_t>(*count) : rows; }
};

/// How lay_out fills a Job's tables, from an image's detections as Detect wrote them for the host.
struct Placement {
  static constexpr uint32_t kMostRows = 1024;

  ImageSize image;
  const uint32_t* kept;
  const float* found_boxes;
  const int64_t* found_anchors;
  uint32_t rows, words;  ///< The room. If the detections need more of either, `count` is set to 0.
  float* boxes;
  int64_t* anchors;
  int64_t* offsets;
  int64_t* count;
};

/// A few images' entries travel as the kernel's argument, so that it needs no table and a graph can keep them.
template <class Entry>
struct Launch {
  static constexpr size_t kArgumentBytes = 4096;  // What every version of CUDA takes.
  static constexpr size_t kMostEntries = (kArgumentBytes - 2 * sizeof(uint64_t)) / sizeof(Entry);

  uint32_t* stop;               ///< See `Signals::stop`.
  uint32_t blocks_each;         ///< For an entry.
  Entry entries[kMostEntries];  // NOLINT(modernize-avoid-c-arrays): device code.
};

inline constexpr uint32_t kPaintBlocksPerMultiprocessor = 8;

/// Queues paint, and encode if any job has text. `start` is for paint, and may be early only just after a kernel.
void enqueue(std::span<const Job> jobs, uint32_t* stop, cuda::Start start, cuda::Queue& queue);
/// Queues lay_out, just after Detect's kernels.
void enqueue(std::span<const Placement> placements, cuda::Queue& queue);

cudaError_t launch_lay_out(const Launch<Placement>& launch, uint32_t blocks, cudaStream_t stream, cuda::Start start);
cudaError_t launch_paint(const Launch<Job>& launch, uint32_t blocks, cudaStream_t stream, cuda::Start start);
cudaError_t launch_encode(const Launch<Job>& launch, uint32_t blocks, cudaStream_t stream, cuda::Start start);

}  // namespace winnow::masking
