#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <iterator>
#include <limits>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "winnow/error.h"
#include "winnow/names.h"

namespace winnow {

enum class DType { kFloat32 = 1, kFloat16, kBFloat16, kFloat64, kInt32, kInt64, kUInt8, kInt8 };

template <>
inline constexpr auto kNames<DType> = names("", "float32", "float16", "bfloat16", "float64", "int32", "int64", "uint8",
                                            "int8");

constexpr size_t size_of(DType dtype) {
  switch (dtype) {
    case DType::kUInt8:
    case DType::kInt8: return 1;
    case DType::kFloat16:
    case DType::kBFloat16: return 2;
    case DType::kFloat32:
    case DType::kInt32: return 4;
    case DType::kFloat64:
    case DType::kInt64: break;
  }
  return 8;
}

constexpr bool is_integer(DType dtype) {
  switch (dtype) {
    case DType::kInt32:
    case DType::kInt64:
    case DType::kUInt8:
    case DType::kInt8: return true;
    case DType::kFloat32:
    case DType::kFloat16:
    case DType::kBFloat16:
    case DType::kFloat64: break;
  }
  return false;
}

/// The bits of the two 16-bit float types, which C++20 lacks.
struct Float16 {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};

template <class T>
inline constexpr auto kDTypeOf = nullptr;
template <>
inline constexpr DType kDTypeOf<float> = DType::kFloat32;
template <>
inline constexpr DType kDTypeOf<Float16> = DType::kFloat16;
template <>
inline constexpr DType kDTypeOf<BFloat16> = DType::kBFloat16;
template <>
inline constexpr DType kDTypeOf<double> = DType::kFloat64;
template <>
inline constexpr DType kDTypeOf<int32_t> = DType::kInt32;
template <>
inline constexpr DType kDTypeOf<int64_t> = DType::kInt64;
template <>
inline constexpr DType kDTypeOf<uint8_t> = DType::kUInt8;
template <>
inline constexpr DType kDTypeOf<int8_t> = DType::kInt8;

/// Contiguous elements that someone else owns, aligned for their type.
struct ArrayView {
  const void* data = nullptr;
  size_t size = 0;
  DType dtype = DType::kFloat32;

  ArrayView() = default;
  ArrayView(const void* first, size_t count, DType type) : data(first), size(count), dtype(type) {}

  /// From a span, a vector or an array.
  template <class Range, class T = std::remove_cvref_t<decltype(*std::data(std::declval<const Range&>()))>>
  ArrayView(const Range& range) : ArrayView(std::data(range), std::size(range), kDTypeOf<T>) {}

  size_t bytes() const { return size * size_of(dtype); }
};

using Shape = std::vector<int64_t>;

inline std::string to_string(const Shape& shape) {
  std::string text;
  for (const int64_t extent : shape) {
    if (text.size() > 200) return "[" + text + ", ...]";
    text.append(text.empty() ? "" : ", ").append(std::to_string(extent));
  }
  return "[" + text + "]";
}

/// Throws on a negative extent, and where the non-zero extents multiply to more than memory could hold.
inline size_t element_count(const Shape& shape) {
  constexpr int64_t kMost = std::numeric_limits<int64_t>::max() / 16;
  int64_t product = 1;
  bool empty = false;
  for (const int64_t extent : shape) {
    if (extent < 0) throw invalid_argument("shape ", to_string(shape), " has a negative extent");
    if (extent > kMost / product) throw invalid_argument("shape ", to_string(shape), " overflows");
    if (extent == 0) {
      empty = true;
    } else {
      product *= extent;
    }
  }
  return empty ? 0 : static_cast<size_t>(product);
}

/// A row-major tensor that owns its elements.
struct Tensor {
  DType dtype = DType::kFloat32;
  Shape shape;
  std::vector<std::byte> data;

  ArrayView view() const { return {data.data(), data.size() / size_of(dtype), dtype}; }

  /// Throws unless T is the tensor's type.
  template <class T>
  std::span<const T> as() const {
    if (kDTypeOf<T> != dtype) {
      throw invalid_argument("the tensor holds ", to_string(dtype), ", not ", to_string(kDTypeOf<T>));
    }
    return {reinterpret_cast<const T*>(data.data()), data.size() / sizeof(T)};
  }

  /// The default would compare the data a byte at a time.
  bool operator==(const Tensor& other) const {
    return dtype == other.dtype && shape == other.shape && data.size() == other.data.size() &&
           (data.empty() || std::memcmp(data.data(), other.data.data(), data.size()) == 0);
  }
};

/// A row-major tensor that someone else owns.
struct TensorView {
  ArrayView elements;
  Shape shape;

  TensorView() = default;
  TensorView(ArrayView all, Shape extents) : elements(all), shape(std::move(extents)) {}
  /// One-dimensional.
  explicit TensorView(ArrayView all) : elements(all), shape{static_cast<int64_t>(all.size)} {}
  TensorView(const Tensor& tensor) : elements(tensor.view()), shape(tensor.shape) {}
};

/// Throws unless the shape is that of the elements.
inline void check(const TensorView& tensor) {
  const size_t count = element_count(tensor.shape);
  if (count == tensor.elements.size) return;
  throw invalid_argument("shape ", to_string(tensor.shape), " needs ", count, " elements, but there are ",
                         tensor.elements.size);
}

}  // namespace winnow
