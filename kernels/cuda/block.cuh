#pragma once

// Pieces that a warp or a block works on together. Blocks are one-dimensional.

#include <cstdint>

#include "common/order.h"
#include "cuda/launch.cuh"

namespace winnow::cuda {

inline constexpr uint32_t kWarp = 32;
inline constexpr uint32_t kAllLanes = 0xFFFFFFFF;

__device__ inline uint32_t lane() { return threadIdx.x % kWarp; }
__device__ inline uint32_t warp() { return threadIdx.x / kWarp; }
__device__ inline uint32_t lanes_before() { return (1U << lane()) - 1; }
__device__ inline uint32_t ballot(bool vote) { return __ballot_sync(kAllLanes, vote); }

/// For a `__shared__` variable of a type that has default values, which no thread would set.
template <class T>
struct Uninitialised {
  alignas(T) unsigned char bytes[sizeof(T)];

  __device__ T& value() { return *reinterpret_cast<T*>(bytes); }
};

/// Copies a struct, each thread from `first_thread` on one word of it. A barrier must follow.
template <class T>
__device__ void copy_in_block(const T& source, T& target, uint32_t first_thread = 0) {
  static_assert(alignof(T) == sizeof(uint64_t) && sizeof(T) <= 128 * sizeof(uint64_t));
  if (const uint32_t word = threadIdx.x - first_thread; word < sizeof(T) / sizeof(uint64_t))
    reinterpret_cast<uint64_t*>(&target)[word] = reinterpret_cast<const uint64_t*>(&source)[word];
}

/// What the lane `distance` above holds, for any plain type. Lanes near the top get their own value.
template <class T>
__device__ T from_lane_above(T value, uint32_t distance) {
  uint32_t words[sizeof(T) / 4];
  memcpy(words, &value, sizeof(T));
  for (uint32_t& word : words) word = __shfl_down_sync(kAllLanes, word, distance);
  memcpy(&value, words, sizeof(T));
  return value;
}

template <class T>
__device__ T from_lane(T value, uint32_t source) {
  uint32_t words[sizeof(T) / 4];
  memcpy(words, &value, sizeof(T));
  for (uint32_t& word : words) word = __shfl_sync(kAllLanes, word, source);
  memcpy(&value, words, sizeof(T));
  return value;
}

/// Folds the upper half of the lanes onto the lower until one is left. Every lane gets the result.
template <class T, class Combine>
__device__ T warp_fold(T value, Combine combine) {
#pragma unroll
  for (uint32_t half = kWarp / 2; half > 0; half /= 2) value = combine(value, from_lane_above(value, half));
  return from_lane(value, 0);
}

__device__ inline uint32_t warp_or(uint32_t value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_or_sync(kAllLanes, value);
#else
  return warp_fold(value, [](uint32_t a, uint32_t b) { return a | b; });
#endif
}

__device__ inline uint32_t warp_sum(uint32_t value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_add_sync(kAllLanes, value);
#else
  return warp_fold(value, [](uint32_t a, uint32_t b) { return a + b; });
#endif
}

__device__ inline uint64_t warp_most(uint64_t value) {
#if __CUDA_ARCH__ >= 800
  const uint32_t high = __reduce_max_sync(kAllLanes, static_cast<uint32_t>(value >> 32));
  return uint64_t{high} << 32 | __reduce_max_sync(kAllLanes, value >> 32 == high ? static_cast<uint32_t>(value) : 0);
#else
  return warp_fold(value, [](uint64_t a, uint64_t b) { return greater(a, b); });
#endif
}

/// The least value of all lanes, none of which may be NaN.
__device__ inline float warp_least(float value) {
#if __CUDA_ARCH__ >= 800
  // Flipping the magnitude of negative floats makes their bits sort as integers, and doing it again undoes it.
  const auto flip = [](int32_t bits) { return bits ^ (bits >> 31 & INT32_MAX); };
  return bits_as<float>(flip(__reduce_min_sync(kAllLanes, flip(bits_as<int32_t>(value)))));
#else
  return warp_fold(value, [](float a, float b) { return lesser(a, b); });
#endif
}

/// Combines the values of this lane and those before it.
template <class Combine>
__device__ uint32_t warp_scan(uint32_t value, Combine combine) {
#pragma unroll
  for (uint32_t distance = 1; distance < kWarp; distance *= 2) {
    const uint32_t before = __shfl_up_sync(kAllLanes, value, distance);
    if (lane() >= distance) value = combine(before, value);
  }
  return value;
}

struct BlockSum {
  uint32_t before;  ///< Of the threads before this one.
  uint32_t total;
};

/// A prefix sum over a block of kWarps warps. `shared` has a word for each warp, and a barrier must come before it is
/// used again.
template <uint32_t kWarps>
__device__ BlockSum block_sum(uint32_t value, uint32_t* shared) {
  const uint32_t through_mine = warp_scan(value, [](uint32_t a, uint32_t b) { return a + b; });
  if (lane() == kWarp - 1) shared[warp()] = through_mine;
  __syncthreads();
  BlockSum sum{through_mine - value, 0};
#pragma unroll
  for (uint32_t other = 0; other < kWarps; ++other) {
    sum.before += other < warp() ? shared[other] : 0;
    sum.total += shared[other];
  }
  return sum;
}

/// How many of `keys[0, count)` are below `key`, where each `run` of them ascends. Among distinct keys that is where
/// `key` goes when the runs are merged, so a merge needs no thread to wait for another. Gives up at `enough`.
/// kWays runs are searched at once.
template <uint32_t kWays = 8, class Key>
__device__ uint32_t count_below(const Key* keys, uint32_t count, uint32_t run, Key key, uint32_t enough = UINT32_MAX) {
  uint32_t below = 0;
  for (uint32_t first = 0; first < count && below < enough; first += kWays * run) {
    uint32_t at[kWays];
#pragma unroll
    for (uint32_t way = 0; way < kWays; ++way) at[way] = first + way * run;
    for (uint32_t left = run + 1; left > 1; left -= left / 2) {
      Key probes[kWays];
#pragma unroll
      for (uint32_t way = 0; way < kWays; ++way) probes[way] = keys[lesser(at[way] + left / 2, count) - 1];
#pragma unroll
      for (uint32_t way = 0; way < kWays; ++way) {
        if (at[way] + left / 2 <= count && probes[way] < key) at[way] += left / 2;
      }
    }
#pragma unroll
    for (uint32_t way = 0; way < kWays; ++way) below += at[way] - (first + way * run);
  }
  return below;
}

/// Where this thread's key goes when the block's keys, which are distinct, are sorted. `shared` has a key for each
/// thread.
template <class Key>
__device__ uint32_t rank_in_block(Key key, Key* shared) {
  Key* mine = shared + warp() * kWarp;
  mine[lane()] = key;
  __syncwarp();
  uint32_t rank = 0;
#pragma unroll
  for (uint32_t other = 0; other < kWarp; ++other) rank += mine[other] < key ? 1 : 0;
  __syncwarp();
  mine[rank] = key;
  __syncthreads();
  return count_below(shared, blockDim.x, kWarp, key);
}

}  // namespace winnow::cuda
