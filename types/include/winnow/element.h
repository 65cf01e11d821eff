#pragma once

// Reading elements whose type is known only at run time.

#include <cstdint>

#include "winnow/array.h"
#include "winnow/host_device.h"

namespace winnow {

/// An element as a built-in number, exactly.
template <class T>
WINNOW_SHARED T widen(T value) {
  return value;
}

WINNOW_SHARED float widen(BFloat16 value) { return bits_as<float>(uint32_t{value.bits} << 16); }

WINNOW_SHARED float widen(Float16 value) {
  const uint32_t magnitude = value.bits & 0x7FFFU;
  const uint32_t normal = (magnitude << 13) + (magnitude >= 0x7C00U ? 224U << 23 : 112U << 23);
  const auto subnormal = bits_as<uint32_t>(static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24F);
  const uint32_t is_subnormal = magnitude < 0x0400U ? ~0U : 0U;  // A mask, so that loops over this vectorize.
  return bits_as<float>((subnormal & is_subnormal) | (normal & ~is_subnormal) | (value.bits & 0x8000U) << 16);
}

/// Calls `visit` with `data` as a pointer to its real element type.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <class Visit>
WINNOW_SHARED auto with_elements(const void* data, DType dtype, Visit visit) {
  if (dtype == DType::kFloat32) return visit(static_cast<const float*>(data));
  switch (dtype) {
    case DType::kFloat16: return visit(static_cast<const Float16*>(data));
    case DType::kBFloat16: return visit(static_cast<const BFloat16*>(data));
    case DType::kFloat64: return visit(static_cast<const double*>(data));
    case DType::kInt32: return visit(static_cast<const int32_t*>(data));
    case DType::kInt64: return visit(static_cast<const int64_t*>(data));
    case DType::kInt8: return visit(static_cast<const int8_t*>(data));
    case DType::kFloat32:  // Taken above, where it costs one test.
    case DType::kUInt8: break;
  }
  return visit(static_cast<const uint8_t*>(data));
}

/// The same where the elements are known to be floats, with less code.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <class Visit>
WINNOW_SHARED auto with_floats(const void* data, DType dtype, Visit visit) {
  switch (dtype) {
    case DType::kFloat16: return visit(static_cast<const Float16*>(data));
    case DType::kBFloat16: return visit(static_cast<const BFloat16*>(data));
    case DType::kFloat64: return visit(static_cast<const double*>(data));
    case DType::kFloat32:
    case DType::kInt32:
    case DType::kInt64:
    case DType::kInt8:
    case DType::kUInt8: break;
  }
  return visit(static_cast<const float*>(data));
}

template <class To>
WINNOW_SHARED To element_as(const void* data, DType dtype, int64_t index) {
  return with_elements(data, dtype, [index](const auto* elements) { return static_cast<To>(widen(elements[index])); });
}

}  // namespace winnow
