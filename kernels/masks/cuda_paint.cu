// The kernel `paint`. A block paints a patch of a window at a time: one band of 32 columns. It first works out the
// logits of the cells under the patch, a thread for each cell, and then blends the pixels from those.

#include "cuda/atomics.cuh"
#include "cuda/block.cuh"
#include "masks/cuda_launch.h"

namespace winnow::masking {
namespace {

using namespace cuda;

constexpr uint32_t kThreads = 128;
constexpr uint32_t kSide = kWarp;  // Of a patch.
constexpr uint32_t kMostCells = 2 * kSide;
constexpr uint32_t kPatchesPerStopCheck = 64;
static_assert(kSide == kBandRows);

/// One axis of a patch.
struct Side {
  uint32_t cell_count;
  uint32_t cells[kMostCells];  ///< Those that its pixels need.
  Sample samples[kSide];       ///< Of each pixel, with places in `cells` for the cells themselves.

  /// For one warp. Where the image is much smaller than the prototypes, pixels skip cells, and each lists its own two.
  __device__ void list(const Axis& axis, int32_t first_pixel, uint32_t pixels) {
    const Sample own = axis.sample(first_pixel + static_cast<int32_t>(lesser(lane(), pixels - 1)));
    const uint32_t first = from_lane(own.cell, 0);
    const uint32_t spanned = from_lane(own.next, kWarp - 1) + 1 - first;
    const bool skips = spanned > kMostCells;
    const uint32_t pair = 2 * lane();
    cells[pair] = skips ? own.cell : first + pair;
    cells[pair + 1] = skips ? own.next : first + pair + 1;
    samples[lane()] = {skips ? pair : own.cell - first, skips ? pair + 1 : own.next - first, own.fraction};
    if (lane() == 0) cell_count = skips ? 2 * pixels : spanned;
  }
};

struct Patch {
  uint32_t row, anchor;  ///< Of its detection.
  Window window;
  uint32_t number;  ///< Within the window, along each band in turn.
};

struct Shared {
  Uninitialised<Patch> next;
  uint32_t warp_counts[kThreads / kWarp];
  float coefficients[decoding::kMostPrototypes];
  Side x, y;
  float logits[kMostCells][kMostCells + 1];  ///< The padding puts a column's cells in different banks.

  template <class Values>
  __device__ void find_logits(const decoding::Prototypes& prototypes, const Values& values) {
    for (uint32_t at = threadIdx.x; at < x.cell_count * y.cell_count; at += kThreads) {
      const uint32_t row = at / x.cell_count;
      const uint32_t column = at % x.cell_count;
      int64_t index = prototypes.plane.index(y.cells[row] * prototypes.columns + x.cells[column], 0);
      float logit = 0;
#pragma unroll 32
      for (uint32_t i = 0; i < prototypes.count; ++i, index += prototypes.plane.channel_stride)
        logit += coefficients[i] * values[index];
      logits[row][column] = logit;
    }
  }

  __device__ bool is_on(const Sample& column, const Sample& row) const {
    const auto along = [&](const float* line) { return blend(line[column.cell], line[column.next], column.fraction); };
    return blend(along(logits[row.cell]), along(logits[row.next]), row.fraction) > 0;
  }
};

/// For the whole block.
__device__ void paint_patch(const Job& job, const Patch patch, Shared& shared) {
  const auto& [row, anchor, window, number] = patch;
  const Canvas& canvas = job.canvas;
  const uint32_t per_band = divide_up<uint32_t>(window.width, kSide);
  const uint32_t band = number / per_band;
  const uint32_t left = number % per_band * kSide;  // Within the window.
  const uint32_t width = lesser(window.width - left, kSide);
  const uint32_t height = lesser(window.height - band * kSide, kSide);
  const auto x = static_cast<int32_t>(window.x + left);
  const auto y = static_cast<int32_t>(window.y + band * kSide);
  uint32_t* const words =
      job.dense != nullptr ? nullptr : job.bands + job.offsets[row] + size_t{band} * window.width + left;
  for (uint32_t i = threadIdx.x; i < canvas.prototypes.count; i += kThreads)
    shared.coefficients[i] = job.coefficients.at(anchor, canvas.prototypes.first_coefficient + i);
  if (warp() == 2) shared.x.list(canvas.x, x, width);
  if (warp() == 3) shared.y.list(canvas.y, y, height);
  __syncthreads();
  canvas.prototypes.plane.with_values([&](const auto& values) { shared.find_logits(canvas.prototypes, values); });
  __syncthreads();

  // Each warp takes a few lines of the patch: rows of a dense mask, or columns for words.
  constexpr uint32_t kLines = kSide / (kThreads / kWarp);
  const uint32_t first = warp() * kLines;
  if (job.dense != nullptr) {
    uint8_t* const corner = job.dense + row * canvas.area() + static_cast<size_t>(y) * canvas.x.pixels + x;
    const Sample column = shared.x.samples[lane()];
    for (uint32_t line = first; line < lesser(first + kLines, height) && lane() < width; ++line)
      corner[size_t{line} * canvas.x.pixels + lane()] = shared.is_on(column, shared.y.samples[line]);
  } else {
    const Sample own = shared.y.samples[lesser(lane(), height - 1)];
    uint32_t word = 0;
#pragma unroll
    for (uint32_t line = 0; line < kLines; ++line) {
      const uint32_t bits =
          ballot(shared.is_on(shared.x.samples[lesser(first + line, width - 1)], own) && lane() < height);
      if (lane() == line) word = bits;
    }
    if (lane() < kLines && first + lane() < width) words[first + lane()] = word;
  }
}

/// An image's patches are numbered across all its detections, and are dealt out to its blocks in turn. Each block
/// counts them for itself, with a thread for a detection.
__global__ void __launch_bounds__(kThreads, kPaintBlocksPerMultiprocessor)
    paint(const __grid_constant__ Launch<Job> launch) {
  __shared__ Shared shared;
  let_next_kernel_start();
  const Job& job = launch.entries[blockIdx.x / launch.blocks_each];
  await_previous_kernel();
  const uint32_t rows = job.rows_in_use();
  uint32_t next = blockIdx.x % launch.blocks_each;  // Counted from the first patch of row `first`.
  uint32_t painted = 0;
  for (uint32_t first = 0; first < rows; first += kThreads) {
    const uint32_t row = first + threadIdx.x;
    const uint32_t anchor = row < rows && job.anchors != nullptr ? static_cast<uint32_t>(job.anchors[row]) : row;
    const Window window = row < rows ? job.canvas.window_of(job.boxes + size_t{4} * row) : Window{};
    // The limits on a call's pixels keep the sum within 32 bits.
    const auto patches = static_cast<uint32_t>(bands_of(window)) * divide_up<uint32_t>(window.width, kSide);
    const BlockSum sum = block_sum<kThreads / kWarp>(patches, shared.warp_counts);
    for (; next < sum.total; next += launch.blocks_each) {
      if (next - sum.before < patches) shared.next.value() = {row, anchor, window, next - sum.before};
      const bool asks = ++painted % kPatchesPerStopCheck == 0 && threadIdx.x == 0;
      if (__syncthreads_or(asks && host_wants_stop(launch.stop)) != 0) return;
      paint_patch(job, shared.next.value(), shared);
    }
    next -= sum.total;
    __syncthreads();
  }
}

}  // namespace

cudaError_t launch_paint(const Launch<Job>& launch, uint32_t blocks, cudaStream_t stream, Start start) {
  return launch_kernel(paint, blocks, kThreads, stream, launch, start);
}

}  // namespace winnow::masking
