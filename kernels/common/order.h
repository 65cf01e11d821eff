#pragma once

// Numbers as unsigned integers that sort as the numbers do, so that every order is an integer comparison.

#include <cstdint>

#include "winnow/host_device.h"

namespace winnow {

WINNOW_SHARED uint32_t ascending_key_of_bits(int32_t bits) {
  return static_cast<uint32_t>(bits) ^ (static_cast<uint32_t>(bits >> 31) | 1U << 31);
}

/// -0 and +0 get one key. The key of a NaN means nothing: the caller decides where those go.
WINNOW_SHARED uint32_t ascending_key(float value) { return ascending_key_of_bits(bits_as<int32_t>(value + 0.0F)); }

WINNOW_SHARED float float_of_key(uint32_t key) { return bits_as<float>(key >> 31 != 0 ? key ^ 1U << 31 : ~key); }

WINNOW_SHARED uint64_t ascending_key(double value) {
  const auto bits = bits_as<int64_t>(value + 0.0);
  return static_cast<uint64_t>(bits) ^ (static_cast<uint64_t>(bits >> 63) | uint64_t{1} << 63);
}

WINNOW_SHARED uint64_t ascending_key(int64_t value) { return static_cast<uint64_t>(value) ^ (uint64_t{1} << 63); }

template <class T>
WINNOW_SHARED T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
WINNOW_SHARED T greater(T a, T b) {
  return a < b ? b : a;
}

#ifdef __CUDA_ARCH__
// One instruction each. They differ from the above only for NaN and in the sign of a zero, which no caller sees.
WINNOW_SHARED float lesser(float a, float b) { return fminf(a, b); }
WINNOW_SHARED float greater(float a, float b) { return fmaxf(a, b); }
#endif

/// The index of the lowest bit that is set. `bits` must not be 0.
template <class Bits>
WINNOW_SHARED int lowest_bit(Bits bits) {
#ifdef __CUDA_ARCH__
  return (sizeof(Bits) > 4 ? __ffsll(static_cast<long long>(bits)) : __ffs(static_cast<int>(bits))) - 1;
#else
  return __builtin_ctzll(bits);
#endif
}

template <class T>
WINNOW_SHARED constexpr T divide_up(T count, T step) {
  return (count + step - 1) / step;
}

}  // namespace winnow
