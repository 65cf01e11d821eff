// Reading a frame's rows: a vector at a time where they need no more than checking, and otherwise one by one.

#include <algorithm>

#include "common/stop.h"
#include "nms/cpu_steps.h"
#include "nms/request.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nms/cpu_read.cc"
#include <hwy/foreach_target.h>  // Compiles this file once for each instruction set. Must precede highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace winnow::suppression::HWY_NAMESPACE {

/// Writes every row's key, and returns whether all rows are valid. The loops are free of branches and go through their
/// arrays number by number, so that they vectorize without shuffles.
bool key_all(const float* corners, const float* scores, size_t rows, uint64_t* keys) {
  uint32_t invalid = 0;
  // Numbers two apart are a box's x1 and x2, or its y1 and y2, if the first is in column 0 or 1 of its four. Other
  // pairs reach into the next box, and are masked out.
  uint32_t column = 0;
  for (size_t at = 2; at < 4 * rows; ++at, ++column) invalid |= is_span(corners[at - 2], corners[at]) ? 0 : ~column & 2;
  for (size_t row = 0; row < rows; ++row) {
    const float score = scores[row];
    invalid |= std::isnan(score) ? 1 : 0;
    keys[row] = sort_key(score, static_cast<uint32_t>(row));
  }
  return invalid == 0;
}

/// The usual frame: upright float32 boxes and scores, whole-number classes, no tiles, one set of thresholds and no
/// invalid row. Returns false for any other.
bool read_plain(const Input& input, bool copies, float* corners, int64_t* labels, ReadRows& out) {
  if (input.boxes.dtype != DType::kFloat32 || input.scores.dtype != DType::kFloat32 || input.thresholds.count != 0)
    return false;
  if (input.shift_count != 0 || input.format == BoxFormat::kCxcywha || input.method == NmsMethod::kMergeWeighted)
    return false;
  if (input.labels.data != nullptr && !is_integer(input.labels.dtype)) return false;
  const auto* given = static_cast<const float*>(input.boxes.data);
  const auto* scores = static_cast<const float*>(input.scores.data);
  const size_t rows = input.rows;
  const bool is_in_place = input.format == BoxFormat::kXyxy && !copies;
  if (input.format == BoxFormat::kXyxy) {
    if (copies) std::copy_n(given, 4 * rows, corners);
  } else {
    for (size_t i = 0; i < 4 * rows; i += 4) {
      const RawBox<float> box = corners_of<float>({given[i], given[i + 1], given[i + 2], given[i + 3]}, input.format);
      std::memcpy(corners + i, &box, sizeof(box));
    }
  }
  if (!key_all(is_in_place ? given : corners, scores, rows, out.keys.data())) return false;
  if (is_in_place) out.candidates.corners = given;

  if (input.labels.data != nullptr) {
    for (size_t row = 0; row < rows; ++row)
      labels[row] = element_as<int64_t>(input.labels.data, input.labels.dtype, static_cast<int64_t>(row));
  }
  if (std::isnan(input.thresholds.usual.score_floor)) return true;
  size_t count = 0;
  for (size_t row = 0; row < rows; ++row) {
    const uint64_t key = out.keys[count] = out.keys[row];
    count += passes(score_in_key(key), input.thresholds.usual) ? 1 : 0;
  }
  out.keys = out.keys.first(count);
  return true;
}

ReadRows read_frame(const Input& input, bool copies, Arena& scratch, const StopCheck& stop) {
  auto* corners = scratch.take<float>(size_t{4} * input.rows);
  auto* labels = scratch.take<int64_t>(input.rows);
  auto* thresholds = scratch.take<float>(input.rows);
  auto* shapes = input.format == BoxFormat::kCxcywha ? scratch.take<Rotated>(input.rows) : nullptr;
  ReadRows out{.candidates = {corners, input.labels.data != nullptr ? labels : nullptr,
                              input.thresholds.count != 0 ? thresholds : nullptr, input.thresholds.usual.iou,
                              input.metric, shapes},
               .keys = {scratch.take<uint64_t>(input.rows), input.rows},
               .dropped = 0};
  if (read_plain(input, copies, corners, labels, out)) return out;

  StopMeter meter(stop);
  size_t count = 0;
  for (uint32_t index = 0; index < input.rows; ++index) {
    meter.spend(kOverlapCost);
    const Row row =
        read_any_row(input, index, read_raw_row(input, index), shapes != nullptr ? shapes + index : nullptr);
    if (row.fate == Fate::kRefused) throw RowError(index, row.fault, input.format);
    if (row.fate == Fate::kDropped) ++out.dropped;
    if (row.fate != Fate::kCandidate) continue;
    out.doubts.count(row);
    std::memcpy(corners + size_t{4} * index, &row.box, sizeof(Box));
    labels[index] = row.label;
    thresholds[index] = row.iou_threshold;
    out.keys[count++] = sort_key(row.score, index);
  }
  out.keys = out.keys.first(count);
  return out;
}

}  // namespace winnow::suppression::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace winnow::suppression {

HWY_EXPORT(read_frame);

size_t read_scratch_bytes(const Input& input) {
  const size_t rows = input.rows;
  return Arena::room_for<Box>(rows) + Arena::room_for<int64_t>(rows) + Arena::room_for<float>(rows) +
         Arena::room_for<uint64_t>(rows) + Arena::room_for<Rotated>(input.format == BoxFormat::kCxcywha ? rows : 0);
}

ReadRows read_rows(const Input& input, bool copies, Arena& scratch, const StopCheck& stop) {
  return HWY_DYNAMIC_DISPATCH(read_frame)(input, copies, scratch, stop);
}

}  // namespace winnow::suppression
#endif
