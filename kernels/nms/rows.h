#pragma once

// From the caller's arrays to a box that may take part: conversion, tile, box format, validity, score filter and order.

#include <cfloat>
#include <cmath>
#include <cstdint>

#include "common/order.h"
#include "nms/fault.h"
#include "nms/input.h"
#include "nms/rotated.h"
#include "winnow/element.h"

namespace winnow::suppression {

enum class Fate : uint32_t { kCandidate, kFiltered, kDropped, kRefused };

struct Row {
  Box box;
  int64_t label;
  float score;
  float iou_threshold;
  Fate fate;
  Fault fault;
  bool is_coarse;  ///< `Rounding::kCoarse`
  bool overturns;  ///< Its angle is beyond a full turn.
};

/// Counts the candidates that look like a mistake. A few do in any frame of random boxes.
struct Doubts {
  uint32_t coarse, overturning;

  WINNOW_SHARED void count(const Row& row) {
    coarse += row.fate == Fate::kCandidate && row.is_coarse ? 1 : 0;
    overturning += row.fate == Fate::kCandidate && row.overturns ? 1 : 0;
  }

  WINNOW_SHARED WarningSet warnings(uint32_t candidates) const {
    return (coarse > candidates / 10 ? kWarn<WarningKind::kRounding> : 0) |
           (overturning > candidates / 10 ? kWarn<WarningKind::kDegrees> : 0);
  }
};

/// With a margin for an angle of 2 pi that was rounded up.
WINNOW_SHARED bool is_beyond_full_turn(float angle) { return fabsf(angle) > 6.3F; }

inline constexpr float kMaxCoordinate = 1e9F;

/// Sorts candidates best first, ties by lower row, which is the low half. No key has all ones in its high half.
WINNOW_SHARED uint64_t sort_key(float score, uint32_t row) { return uint64_t{~ascending_key(score)} << 32 | row; }

WINNOW_SHARED float score_in_key(uint64_t key) { return float_of_key(~static_cast<uint32_t>(key >> 32)); }

WINNOW_SHARED bool passes(float score, const Thresholds& thresholds) { return !(score <= thresholds.score_floor); }

/// Free of branches, so that loops over it vectorize.
WINNOW_SHARED bool is_span(float low, float high) {
  return (-kMaxCoordinate <= low) & (low <= high) & (high <= kMaxCoordinate);
}

WINNOW_SHARED bool is_valid(const Box& box, float score) {
  return is_span(box.x1, box.x2) & is_span(box.y1, box.y2) & !std::isnan(score);
}

/// A box's four numbers as the caller wrote them.
template <class T>
struct RawBox {
  T a, b, c, d;
};

template <class T>
WINNOW_SHARED RawBox<T> read_raw_box(const Input& input, uint32_t index) {
  const int64_t first = index * input.boxes.stride;
  const int64_t step = input.coordinate_stride;
  return with_elements(input.boxes.data, input.boxes.dtype, [first, step](const auto* elements) {
    const auto at = [&](int coordinate) { return static_cast<T>(widen(elements[first + coordinate * step])); };
    return RawBox<T>{at(0), at(1), at(2), at(3)};
  });
}

/// Adds the offset of the row's tile.
template <class T>
WINNOW_SHARED RawBox<T> shifted(const Input& input, uint32_t index, const RawBox<T>& given) {
  if (input.shift_count == 0) return given;
  uint32_t low = 0;
  for (uint32_t high = input.shift_count - 1; low < high;) {
    const uint32_t middle = (low + high) / 2;
    if (input.shifts[middle].end <= index) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  const auto x = static_cast<T>(input.shifts[low].x);
  const auto y = static_cast<T>(input.shifts[low].y);
  const auto [a, b, c, d] = given;
  if (input.format == BoxFormat::kXyxy) return {a + x, b + y, c + x, d + y};
  if (input.format == BoxFormat::kYxyx) return {a + y, b + x, c + y, d + x};
  return {a + x, b + y, c, d};
}

template <class T>
WINNOW_SHARED RawBox<T> corners_of(const RawBox<T>& given, BoxFormat format) {
  const auto [a, b, c, d] = given;
  if (format == BoxFormat::kXyxy) return given;
  if (format == BoxFormat::kXywh) return {a, b, a + c, b + d};
  if (format == BoxFormat::kYxyx) return {b, a, d, c};
  return {a - c / 2, b - d / 2, a + c / 2, b + d / 2};
}

/// Why a row failed `is_valid`.
WINNOW_SHARED Fault fault_of(const Box& box, float score) {
  const auto is_within = [&box](float bound) {
    return fabsf(box.x1) <= bound && fabsf(box.y1) <= bound && fabsf(box.x2) <= bound && fabsf(box.y2) <= bound;
  };
  if (std::isnan(score)) return Fault::kNanScore;
  return is_within(kMaxCoordinate) ? Fault::kSwapped : is_within(FLT_MAX) ? Fault::kTooFar : Fault::kNotFinite;
}

/// How far float32 has moved a box's coordinates.
enum class Rounding {
  kFine,
  kCoarse,     ///< One has moved by over 1% of the box's side.
  kImprecise,  ///< One beyond 1e5 has.
};

/// False if float32 holds the coordinates exactly.
WINNOW_SHARED bool may_round(const Input& input) {
  const DType dtype = input.boxes.dtype;
  return input.shift_count != 0 || dtype == DType::kFloat64 || dtype == DType::kInt32 || dtype == DType::kInt64;
}

/// `rounded` is the row in float32, with its tile's offset added.
WINNOW_SHARED Rounding rounding_of(const Input& input, uint32_t index, const RawBox<float>& rounded) {
  if (!may_round(input)) return Rounding::kFine;
  const RawBox<double> given = shifted(input, index, read_raw_box<double>(input, index));
  const RawBox<double> exact = corners_of(given, input.format);
  double width = fabs(exact.c - exact.a);
  double height = fabs(exact.d - exact.b);
  if (width == 0 || height == 0) return Rounding::kFine;
  if (input.format == BoxFormat::kCxcywha) width = height = lesser(width, height);
  const bool y_first = input.format == BoxFormat::kYxyx;
  const double even = y_first ? height : width;
  const double odd = y_first ? width : height;
  const auto of = [](double value, float got, double side) {
    return fabs(value - got) <= 0.01 * side ? Rounding::kFine
           : fabs(value) > 1e5              ? Rounding::kImprecise
                                            : Rounding::kCoarse;
  };
  return greater(greater(of(given.a, rounded.a, even), of(given.c, rounded.c, even)),
                 greater(of(given.b, rounded.b, odd), of(given.d, rounded.d, odd)));
}

/// False if the class is not a whole number that int64 holds.
WINNOW_SHARED bool read_label(const Input& input, uint32_t index, int64_t& label) {
  label = 0;
  const Column& labels = input.labels;
  if (labels.data == nullptr) return true;
  return with_elements(labels.data, labels.dtype, [&](const auto* elements) {
    const auto value = widen(elements[index * labels.stride]);
    if constexpr (std::is_floating_point_v<decltype(value)>) {
      if (!(value >= -0x1p63 && value < 0x1p63)) return false;
    }
    label = static_cast<int64_t>(value);
    return static_cast<decltype(value)>(label) == value;
  });
}

/// Decides the fate of a row whose box is read. `fault` is what is wrong with its box or score, if anything.
WINNOW_SHARED void judge(const Input& input, uint32_t index, const RawBox<float>& numbers, bool whole_label,
                         Fault fault, Row& row) {
  const auto fail = [&row](Fault cause, bool droppable) {
    row.fault = cause;
    row.fate = droppable ? Fate::kDropped : Fate::kRefused;
  };
  if (fault != Fault::kNone && (fault != Fault::kSwapped || input.invalid != InvalidRows::kRepair))
    return fail(fault, input.invalid != InvalidRows::kReject);
  const Rounding rounding = rounding_of(input, index, numbers);
  if (rounding == Rounding::kImprecise) return fail(Fault::kImprecise, false);
  row.is_coarse = rounding == Rounding::kCoarse;
  if (!whole_label) return fail(Fault::kFractionalClass, false);

  const Thresholds thresholds = input.thresholds.of(row.label);
  row.iou_threshold = thresholds.iou;
  row.fate = passes(row.score, thresholds) ? Fate::kCandidate : Fate::kFiltered;
  if (input.method == NmsMethod::kMergeWeighted && row.fate == Fate::kCandidate &&
      !(row.score > 0 && row.score <= FLT_MAX))
    fail(Fault::kNoWeight, false);
}

WINNOW_SHARED float read_score(const Input& input, uint32_t index) {
  return element_as<float>(input.scores.data, input.scores.dtype, index * input.scores.stride);
}

struct RawRow {
  RawBox<float> box;
  float score;
};

WINNOW_SHARED RawRow read_raw_row(const Input& input, uint32_t index) {
  return {read_raw_box<float>(input, index), read_score(input, index)};
}

/// Of upright boxes. `given` is `read_raw_row(input, index)`, which a device may have a faster way to load.
WINNOW_SHARED Row read_row(const Input& input, uint32_t index, const RawRow& given) {
  Row row{};
  row.score = given.score;
  const bool whole_label = read_label(input, index, row.label);
  const RawBox<float> numbers = shifted(input, index, given.box);
  const auto [x1, y1, x2, y2] = corners_of(numbers, input.format);
  row.box = {x1, y1, x2, y2};
  const Fault fault = is_valid(row.box, row.score) ? Fault::kNone : fault_of(row.box, row.score);
  if (fault == Fault::kSwapped) row.box = {lesser(x1, x2), lesser(y1, y2), greater(x1, x2), greater(y1, y2)};
  judge(input, index, numbers, whole_label, fault, row);
  return row;
}

/// As `read_row`, for any format. A rotated candidate is written to `shape`, and its row has its hull.
WINNOW_SHARED Row read_any_row(const Input& input, uint32_t index, const RawRow& given, Rotated* shape) {
  if (input.format != BoxFormat::kCxcywha) return read_row(input, index, given);
  Row row{};
  row.score = given.score;
  const bool whole_label = read_label(input, index, row.label);
  const RawBox<float> numbers = shifted(input, index, given.box);
  const auto [cx, cy, width, height] = numbers;
  const auto angle =
      element_as<float>(input.boxes.data, input.boxes.dtype, index * input.boxes.stride + 4 * input.coordinate_stride);

  // Where all the numbers are in range, `fault_of` has only swapped corners left to blame.
  Fault fault = fault_of({cx, cy, width, height}, row.score);
  if (fault == Fault::kSwapped) fault = fault_of({angle, 0, 0, 0}, row.score);
  if (fault == Fault::kSwapped && width >= 0 && height >= 0) fault = Fault::kNone;
  judge(input, index, numbers, whole_label, fault, row);
  if (row.fate != Fate::kCandidate) return row;
  row.overturns = is_beyond_full_turn(angle);
  *shape = {cx, cy, fabsf(width), fabsf(height), angle, shared_sin_cos(angle)};
  row.box = hull_of(*shape);
  return row;
}

/// Back to the caller's format. Adding zero gives -0 and +0, which devices may confuse, one spelling.
WINNOW_SHARED void write_box(const Box& box, BoxFormat format, float* out) {
  const auto [x1, y1, x2, y2] = box;
  const RawBox<float> numbers = format == BoxFormat::kXyxy   ? RawBox<float>{x1, y1, x2, y2}
                                : format == BoxFormat::kYxyx ? RawBox<float>{y1, x1, y2, x2}
                                : format == BoxFormat::kXywh
                                    ? RawBox<float>{x1, y1, x2 - x1, y2 - y1}
                                    : RawBox<float>{(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1};
  out[0] = numbers.a + 0.0F;
  out[1] = numbers.b + 0.0F;
  out[2] = numbers.c + 0.0F;
  out[3] = numbers.d + 0.0F;
}

WINNOW_SHARED void write_box(const Rotated& box, float* out) {
  out[0] = box.cx;
  out[1] = box.cy;
  out[2] = box.width;
  out[3] = box.height;
  out[4] = box.angle;
}

}  // namespace winnow::suppression
