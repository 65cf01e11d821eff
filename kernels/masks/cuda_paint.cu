// The kernel `paint`: a few blocks for each detection, and a thread for each word of its bands. A thread works out the
// logits of the cells that it needs. Its neighbours need the same ones, so their loads are shared.

#include "cuda/atomics.cuh"
#include "cuda/launch.cuh"
#include "masks/cuda_launch.h"

namespace winnow::masking {
namespace {

/// A row of cells, blended along x to one column of pixels.
template <class Values>
__device__ float blend_along(const decoding::Prototypes& prototypes, const Values& values, const float* coefficients,
                             uint32_t row, const Sample& column) {
  const decoding::Plane& plane = prototypes.plane;
  int64_t left = plane.index(row * prototypes.columns + column.cell, 0);
  const int64_t to_right = (column.next - column.cell) * plane.anchor_stride;
  float left_logit = 0;
  float right_logit = 0;
#pragma unroll 16
  for (uint32_t i = 0; i < prototypes.count; ++i, left += plane.channel_stride) {
    left_logit += coefficients[i] * values[left];
    right_logit += coefficients[i] * values[left + to_right];
  }
  return blend(left_logit, right_logit, column.fraction);
}

/// A bit for each of `count` pixels from (x, y) down.
template <class Values>
__device__ uint32_t word_at(const Canvas& canvas, const Values& values, const float* coefficients, int32_t x, int32_t y,
                            int32_t count) {
  const Sample column = canvas.x.sample(x);
  uint32_t end = 0;  // Rows of cells before this one have been blended. The next variables hold the last two.
  float last = 0;
  float before_last = 0;
  uint32_t word = 0;
  for (int32_t bit = 0; bit < count; ++bit) {
    const Sample row = canvas.y.sample(y + bit);
    for (end = greater(end, row.cell); end <= row.next; ++end) {
      before_last = last;
      last = blend_along(canvas.prototypes, values, coefficients, end, column);
    }
    word |= blend(row.cell == row.next ? last : before_last, last, row.fraction) > 0 ? 1U << bit : 0;
  }
  return word;
}

__global__ void __launch_bounds__(kPaintThreads) paint(const __grid_constant__ Launch launch) {
  __shared__ float coefficients[decoding::kMostPrototypes];
  const Job& job = launch.job_of(blockIdx.x / launch.blocks_each);
  const Canvas& canvas = job.canvas;
  const uint32_t row = blockIdx.x / launch.blocks_each - job.first_row;
  if (job.count != nullptr && row >= *job.count) return;
  const Window window = canvas.window_of(job.boxes + size_t{4} * row);
  const size_t first_word = size_t{blockIdx.x % launch.blocks_each} * kPaintThreads;
  if (first_word >= words_of(window)) return;

  const uint32_t anchor = job.anchors != nullptr ? static_cast<uint32_t>(job.anchors[row]) : row;
  for (uint32_t i = threadIdx.x; i < canvas.prototypes.count; i += kPaintThreads)
    coefficients[i] = job.coefficients.at(anchor, canvas.prototypes.first_coefficient + i);
  __syncthreads();

  uint32_t made = 0;
  for (size_t at = first_word + threadIdx.x; at < words_of(window); at += size_t{launch.blocks_each} * kPaintThreads) {
    if (++made % kWordsPerStopCheck == 0 && cuda::host_wants_stop(launch.stop)) return;
    const int32_t x = window.x + static_cast<int32_t>(at % window.width);
    const int32_t y = window.y + static_cast<int32_t>(at / window.width) * kBandRows;
    const int32_t count = lesser(window.y + window.height - y, kBandRows);
    const uint32_t word = canvas.prototypes.plane.with_values(
        [&](const auto& values) { return word_at(canvas, values, coefficients, x, y, count); });
    if (job.dense == nullptr) {
      job.bands[job.offsets[row] + at] = word;
      continue;
    }
    uint8_t* pixel = job.dense + row * canvas.area() + static_cast<size_t>(y) * canvas.x.pixels + x;
    for (int32_t bit = 0; bit < count; ++bit, pixel += canvas.x.pixels) *pixel = word >> bit & 1;
  }
}

}  // namespace

cudaError_t launch_paint(const Launch& launch, uint32_t rows, cudaStream_t stream) {
  return cuda::launch_kernel(paint, rows * launch.blocks_each, kPaintThreads, stream, launch);
}

}  // namespace winnow::masking
