#pragma once

// What all reduction kernels begin with: finding their step and loading its elements.

#include "cuda/block.cuh"
#include "reduce/cuda_launch.h"
#include "reduce/reducers.h"

namespace winnow::reduction {

using namespace cuda;

/// Runs `Body::run(step, block)`, where `block` counts within the step.
template <class Body>
__global__ void __launch_bounds__(kBlock, Body::kBlocksPerMultiprocessor)
    run_steps(const __grid_constant__ Launch launch) {
  Step step = launch.first;  // A copy, since each read through a pointer that may be to either is a slow load.
  if (launch.step_count > 1) {
    const Step* found = launch.table;
    for (uint32_t left = launch.step_count; left > 1; left -= left / 2) {
      if (found[left / 2].first_block <= blockIdx.x) found += left / 2;
    }
    step = *found;
  }
  Body::run(step, int64_t{blockIdx.x - step.first_block});
}

template <class Body>
cudaError_t launch_steps(const Launch& launch, cudaStream_t stream) {
  return launch_kernel(run_steps<Body>, launch.block_count, kBlock, stream, launch);
}

/// Calls `visit` with the step's source as a pointer to its real type, which converts to Value.
template <class Value, class Visit>
__device__ void with_source(const Step& step, Visit visit) {
  const void* data = step.source != nullptr ? step.source : step.job.input;
  if constexpr (std::is_same_v<Value, float>) {
    if (step.job.dtype == DType::kFloat16) return visit(static_cast<const Float16*>(data));
    if (step.job.dtype == DType::kBFloat16) return visit(static_cast<const BFloat16*>(data));
  } else if constexpr (std::is_same_v<Value, int64_t>) {
    if (step.job.dtype == DType::kInt32) return visit(static_cast<const int32_t*>(data));
    if (step.job.dtype == DType::kUInt8) return visit(static_cast<const uint8_t*>(data));
    if (step.job.dtype == DType::kInt8) return visit(static_cast<const int8_t*>(data));
  }
  visit(static_cast<const Value*>(data));
}

/// A warp's share of a line, in registers: kRows rows of 128 elements, of which a lane holds four neighbours.
template <class Value, uint32_t kRows>
struct WarpRows {
  static constexpr uint32_t kSize = kRows * kLanes;

  Value values[kRows][4];
  uint32_t count;

  /// Loads the first kSize of the `available` elements that start at `first`.
  __device__ WarpRows(const Step& step, int64_t first, int64_t stride, uint32_t available)
      : count(lesser(available, kSize)) {
    with_source<Value>(step, [&]<class T>(const T* source) {
      source += first;
      if constexpr (sizeof(T) <= 4) {
        struct alignas(4 * sizeof(T)) Four {
          T each[4];
        };
        if (stride == 1 && count % 4 == 0 && reinterpret_cast<uintptr_t>(source) % sizeof(Four) == 0) {
#pragma unroll
          for (uint32_t row = 0; row < kRows; ++row) {
            Four four{};
            if (index(row, 0) < count) four = reinterpret_cast<const Four*>(source)[index(row, 0) / 4];
#pragma unroll
            for (uint32_t i = 0; i < 4; ++i) values[row][i] = widen(four.each[i]);
          }
          return;
        }
      }
#pragma unroll
      for (uint32_t slot = 0; slot < 4 * kRows; ++slot) {
        const uint32_t at = index(slot / 4, slot % 4);
        values[slot / 4][slot % 4] = widen(at < count ? source[at * stride] : T{});
      }
    });
  }

  static __device__ uint32_t index(uint32_t row, uint32_t i) { return row * kLanes + 4 * lane() + i; }

  /// Calls `visit(value, index, i)` for this lane's elements in rising order, where i is the index modulo 4.
  template <class Visit>
  __device__ void for_each(Visit visit) {
#pragma unroll
    for (uint32_t row = 0; row < kRows; ++row) {
      if (index(row, 3) < count) {
#pragma unroll
        for (uint32_t i = 0; i < 4; ++i) visit(values[row][i], index(row, i), i);
      } else if (index(row, 0) < count) {
#pragma unroll
        for (uint32_t i = 0; i < 3; ++i) {
          if (index(row, i) < count) visit(values[row][i], index(row, i), i);
        }
      }
    }
  }
};

/// The end of an along fold.
template <class R>
__device__ typename R::Partial combine_lanes(const typename R::Partial (&mine)[4]) {
  return warp_fold(combine_four<R>(mine), [](auto a, auto b) { return R::combine(a, b); });
}

}  // namespace winnow::reduction
