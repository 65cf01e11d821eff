// Radix passes over only as many leading bits as tell most keys apart, then a repair of the few that they did not.

#include "cpu/radix_sort.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

namespace winnow {
namespace {

constexpr size_t kFewKeys = 32;
constexpr int kMostDigitBits = 11;
constexpr int kSpareBits = 5;  // With 32 times as many values as keys, few keys share one.

/// The bits of a key that the passes sort by.
struct Prefix {
  uint64_t least;
  int shift;

  uint32_t operator()(uint64_t key) const { return static_cast<uint32_t>((key - least) >> shift); }
};

template <int kPasses>
uint64_t* sort_by_prefix(uint64_t* keys, uint64_t* spare, size_t count, const Prefix prefix, const int digit_bits) {
  const uint32_t digits = 1U << digit_bits;
  const auto digit = [=](uint64_t key, int pass) { return prefix(key) >> pass * digit_bits & (digits - 1); };
  std::array<std::array<uint32_t, 1U << kMostDigitBits>, kPasses> starts;
  for (auto& each : starts) std::fill_n(each.begin(), digits, 0);
  for (size_t i = 0; i < count; ++i) {
    const uint64_t key = keys[i];
    for (int pass = 0; pass < kPasses; ++pass) ++starts[pass][digit(key, pass)];
  }
  std::array<uint32_t, kPasses> sums{};
  for (uint32_t value = 0; value < digits; ++value) {
    for (int pass = 0; pass < kPasses; ++pass) sums[pass] += std::exchange(starts[pass][value], sums[pass]);
  }
#pragma GCC unroll 3
  for (int pass = 0; pass < kPasses; ++pass) {
    for (size_t i = 0; i < count; ++i) {
      const uint64_t key = keys[i];
      spare[starts[pass][digit(key, pass)]++] = key;
    }
    std::swap(keys, spare);
  }
  return keys;
}

void sort_equal_prefixes(uint64_t* begin, uint64_t* end, const Prefix prefix) {
  for (uint64_t* at = std::is_sorted_until(begin, end); at != end; at = std::is_sorted_until(at, end)) {
    const uint32_t shared = prefix(*at);
    uint64_t* first = at - 1;
    while (first != begin && prefix(first[-1]) == shared) --first;
    while (at != end && prefix(*at) == shared) ++at;
    at - first == 2 ? std::swap(first[0], first[1]) : std::sort(first, at);
  }
}

}  // namespace

std::span<const uint64_t> sort_by_high_half(std::span<uint64_t> keys, uint64_t* spare) {
  if (keys.size() < kFewKeys) {
    std::sort(keys.begin(), keys.end());
    return keys;
  }
  uint32_t least = UINT32_MAX;
  uint32_t most = 0;
  for (const uint64_t key : keys) {
    least = std::min(least, static_cast<uint32_t>(key >> 32));
    most = std::max(most, static_cast<uint32_t>(key >> 32));
  }
  const auto range_bits = static_cast<int>(std::bit_width(most - least));
  const int wanted_bits = std::min(range_bits, static_cast<int>(std::bit_width(keys.size())) + kSpareBits);
  const int passes = wanted_bits <= 2 * kMostDigitBits ? 2 : 3;
  const int digit_bits = (wanted_bits + passes - 1) / passes;
  const Prefix prefix{uint64_t{least} << 32, 32 + std::max(0, range_bits - passes * digit_bits)};

  uint64_t* sorted = passes == 2 ? sort_by_prefix<2>(keys.data(), spare, keys.size(), prefix, digit_bits)
                                 : sort_by_prefix<3>(keys.data(), spare, keys.size(), prefix, digit_bits);
  sort_equal_prefixes(sorted, sorted + keys.size(), prefix);
  return {sorted, keys.size()};
}

}  // namespace winnow
