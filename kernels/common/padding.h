#pragma once

// What the padded calls of NMS and Detect share, on either device.

#include <cstdint>

#include "winnow/host_device.h"
#include "winnow/kernels/padded.h"

namespace winnow {

/// An image's outputs besides its rows.
struct ImageReport {
  ImageStatus status = ImageStatus::kOk;
  int64_t detail = 0;
  uint32_t kept = 0;
  bool truncated = false;
  int64_t dropped = 0;
  WarningSet warnings = 0;
};

/// One thread's share of a loop. The CPU takes the default, which is all of it.
struct Share {
  uint32_t first = 0;
  uint32_t step = 1;

  /// For a second short loop, so that other threads take it than took the first.
  WINNOW_SHARED Share reversed() const { return {step - 1 - first, step}; }
};

/// Sets `array[from, end)`, if there is an array.
template <class T>
WINNOW_SHARED void fill(T* array, size_t from, size_t end, T value, Share share) {
  if (array == nullptr) return;
  for (size_t at = from + share.first; at < end; at += share.step) array[at] = value;
}

/// For one thread.
WINNOW_SHARED void write_report(const PaddedOutputs& out, size_t image, const ImageReport& report) {
  const auto set = [image](auto* array, auto value) {
    if (array != nullptr) array[image] = value;
  };
  set(out.counts, report.kept);
  set(out.status, report.status);
  set(out.details, report.detail);
  set(out.truncated, report.truncated);
  set(out.dropped, report.dropped);
  set(out.warnings, report.warnings);
}

/// Fills an image's rows past those kept.
WINNOW_SHARED void pad_rows(const PaddedOutputs& out, const PaddedShape& shape, size_t image, uint32_t kept,
                            Share share) {
  const size_t from = image * shape.max_output + kept;
  const size_t end = (image + 1) * shape.max_output;
  fill(out.indices, from, end, int64_t{-1}, share);
  fill(out.classes, from, end, int64_t{-1}, share);
  fill(out.scores, from, end, 0.0F, share);
  fill(out.boxes, from * shape.numbers_per_box, end * shape.numbers_per_box, 0.0F, share);
  fill(out.extras, from * shape.extras_per_box, end * shape.extras_per_box, 0.0F, share);
  fill(out.keypoints, from * shape.keypoint_numbers, end * shape.keypoint_numbers, 0.0F, share);
}

/// Each throws an Error that names the cause.
size_t required_max_output(const NmsOptions& options);
void check_capacity(const std::optional<int64_t>& capacity);
void check_outputs(const PaddedOutputs& outputs, const PaddedShape& shape);

}  // namespace winnow
