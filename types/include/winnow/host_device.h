#pragma once

#include <cstring>

/// Marks a rule that the CPU and the GPU both compile. Always inlined, so that on the CPU it takes on the instruction
/// set of its caller. WINNOW_SHARED_CALL is for one that is too long for that, and WINNOW_SHARED_LONG for one that is
/// too long only for the GPU.
#ifdef __CUDACC__
#define WINNOW_SHARED __host__ __device__ __forceinline__
#define WINNOW_SHARED_CALL __host__ __device__ __noinline__ inline
#define WINNOW_SHARED_LONG WINNOW_SHARED_CALL
#else
#define WINNOW_SHARED inline __attribute__((always_inline))
#define WINNOW_SHARED_CALL inline __attribute__((noinline))
#define WINNOW_SHARED_LONG WINNOW_SHARED
#endif

namespace winnow {

/// std::bit_cast, which device code cannot call.
template <class To, class From>
WINNOW_SHARED To bits_as(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

}  // namespace winnow
