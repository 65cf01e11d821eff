#pragma once

// exp and log from operations that IEEE 754 rounds exactly, so that every device gets the same bits.
// Both are within two units in the last place.

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "winnow/host_device.h"

namespace winnow {

WINNOW_SHARED float fused(float a, float b, float c) { return fmaf(a, b, c); }
WINNOW_SHARED double fused(double a, double b, double c) { return fma(a, b, c); }

/// The Taylor series of exp(r), from its term kTerm on, divided by r^kTerm.
template <int kTerm, int kLastTerm, class Real>
WINNOW_SHARED Real exp_series(Real r) {
  constexpr auto kCoefficient = [] {
    double factorial = 1;
    for (int i = 2; i <= kTerm; ++i) factorial *= i;
    return static_cast<Real>(1 / factorial);
  }();
  if constexpr (kTerm == kLastTerm) {
    return kCoefficient;
  } else {
    return fused(exp_series<kTerm + 1, kLastTerm>(r), r, kCoefficient);
  }
}

/// exp(x - top) for x <= top + 40, without the error of rounding the difference. NaN if the difference is.
/// Free of branches, so that loops over it vectorize.
template <class Real>
WINNOW_SHARED Real exp_of_difference(Real x, Real top) {
  constexpr bool kSingle = std::is_same_v<Real, float>;
  using Bits = std::conditional_t<kSingle, uint32_t, uint64_t>;
  constexpr int kFractionBits = kSingle ? 23 : 52;
  constexpr Bits kBias = kSingle ? 127 : 1023;
  constexpr Real kRounder = kSingle ? 0x1.8p23 : 0x1.8p52;  // Adding it leaves a whole number in the low bits.
  constexpr Real kVanishesBelow = kSingle ? -104 : -746;
  constexpr auto kLn2 = static_cast<Real>(0x1.62E42FEFA39EFp-1);
  constexpr auto kLn2Rest = static_cast<Real>((0x1.62E42FEFA39EFp-1 - kLn2) + 0x1.ABC9E3B39803Fp-56);

  const Real difference = x - top;
  const Real top_part = x - difference;
  const Real rounding_error = (x - (difference + top_part)) + (top_part - top);

  // difference = n ln 2 + r. The power of two is applied in two steps, since the result may be subnormal.
  const Real rounded = fused(difference, static_cast<Real>(0x1.71547652B82FEp0), kRounder);
  const Real n = rounded - kRounder;
  const Real r = fused(-n, kLn2, difference) + fused(-n, kLn2Rest, rounding_error);
  const auto power = bits_as<Real>((bits_as<Bits>(rounded) + kBias + 64) << kFractionBits);
  constexpr int kLastTerm = kSingle ? 7 : 13;
  const Real scaled = power * exp_series<0, kLastTerm>(r);
  return (difference < kVanishesBelow ? 0 : scaled) * static_cast<Real>(0x1p-64);
}

/// exp(x), but no more than exp(40), which is beyond any coordinate. NaN if x is.
WINNOW_SHARED float bounded_exp(float x) { return exp_of_difference(x > 40 ? 40 : x, 0.0F); }

/// For finite x >= 1.
WINNOW_SHARED double shared_log(double x) {
  // x = 2^exponent * fraction, with the fraction within a factor sqrt(2) of 1.
  const auto bits = bits_as<int64_t>(x);
  const int64_t exponent = (bits - bits_as<int64_t>(0x1.6A09E667F3BCDp-1)) >> 52;
  const auto fraction = bits_as<double>(bits - (exponent << 52));
  const double z = (fraction - 1) / (fraction + 1);
  double series = 0;
  for (int odd = 23; odd >= 3; odd -= 2) series = (series + 1.0 / odd) * (z * z);
  return fused(static_cast<double>(exponent), 0x1.62E42FEFA39EFp-1, fused(2 * z, series, 2 * z));
}

}  // namespace winnow
