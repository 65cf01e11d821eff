#include "support/tensors.h"

#include <bit>
#include <cmath>
#include <cstring>

namespace winnow::testing {
namespace {

/// Cuts off the bits that do not fit. Large numbers are not expected.
uint16_t float16_bits(float value) {
  const auto sign = static_cast<uint16_t>(std::signbit(value) ? 0x8000 : 0);
  if (!std::isfinite(value)) return sign | (std::isnan(value) ? 0x7E01 : 0x7C00);
  if (std::abs(value) < 0x1p-14F) return sign | static_cast<uint16_t>(std::abs(value) * 0x1p24F);
  return sign | static_cast<uint16_t>((std::bit_cast<uint32_t>(std::abs(value)) >> 13) - (112 << 10));
}

}  // namespace

void store(std::byte* place, DType dtype, double value) {
  const auto put = [place](auto element) { std::memcpy(place, &element, sizeof(element)); };
  const double whole = std::isfinite(value) ? value : 0;
  switch (dtype) {
    case DType::kFloat32: return put(static_cast<float>(value));
    case DType::kFloat16: return put(float16_bits(static_cast<float>(value)));
    case DType::kBFloat16: return put(static_cast<uint16_t>(std::bit_cast<uint32_t>(static_cast<float>(value)) >> 16));
    case DType::kFloat64: return put(value);
    case DType::kInt32: return put(static_cast<int32_t>(whole * 3));
    case DType::kInt64: return put(static_cast<int64_t>(whole * 1e9));
    case DType::kInt8:
    case DType::kUInt8: return put(static_cast<uint8_t>(static_cast<int64_t>(whole * 3)));
  }
}

Tensor any_tensor(Random& random, DType dtype, const Shape& shape) {
  const size_t count = element_count(shape);
  Tensor tensor{dtype, shape, std::vector<std::byte>(count * size_of(dtype))};
  const int64_t kind = random.below(5);
  const double scale = random.pick({1e-4, 1.0, 10.0, 500.0});
  for (size_t i = 0; i < count; ++i) {
    double value = scale * (static_cast<double>(random.bits()) * 0x1p-63 - 1);
    if (kind == 0) value = -std::abs(value) - 1;
    if (kind == 1) value = random.pick({-1.0, -0.0, 0.0, 0.0});
    if (kind == 2 && random.one_in(static_cast<int64_t>(count) / 4 + 1))
      value = random.pick<double>({NAN, -NAN, INFINITY, -INFINITY});
    store(&tensor.data[i * size_of(dtype)], dtype, value);
  }
  return tensor;
}

Reduction any_reduction(Random& random, int64_t most_elements) {
  Shape shape(random.below(4) + 1);
  int64_t room = most_elements;
  const int64_t start = random.below(4);
  for (size_t i = 0; i < shape.size(); ++i) {
    int64_t& extent = shape[(start + i) % shape.size()];
    extent = 1 + random.below(std::max<int64_t>(1, std::min(room, random.pick<int64_t>({3, 40, 300, room}))));
    room /= extent;
  }
  Reduction reduction{any_tensor(random, static_cast<DType>(1 + random.below(8)), shape),
                      {static_cast<ReduceOp>(1 + random.below(9))}};
  auto length = static_cast<int64_t>(element_count(shape));
  if (!random.one_in(4)) {
    const int64_t axis = random.below(std::ssize(shape));
    length = shape[axis];
    reduction.options.axis = random.one_in(2) ? axis : axis - std::ssize(shape);
  }
  if (reduction.options.op == ReduceOp::kTopK)
    reduction.options.k = random.below(std::min(length, random.pick<int64_t>({16, 400, length})) + 1);
  return reduction;
}

}  // namespace winnow::testing
