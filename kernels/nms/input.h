#pragma once

// A frame's arrays and thresholds, as the kernels of both devices are given them.

#include <cstdint>

#include "winnow/host_device.h"
#include "winnow/nms.h"

namespace winnow::suppression {

struct Column {
  const void* data;
  int64_t stride;
  DType dtype;
};

struct Thresholds {
  int64_t label;
  float iou;
  float score_floor;  ///< NaN for none.
};

struct ThresholdTable {
  Thresholds usual;
  const Thresholds* per_class;  ///< Sorted by label.
  uint32_t count;

  WINNOW_SHARED Thresholds of(int64_t label) const {
    uint32_t low = 0;
    for (uint32_t high = count; low < high;) {
      const uint32_t middle = (low + high) / 2;
      if (per_class[middle].label == label) return per_class[middle];
      if (per_class[middle].label < label) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return usual;
  }
};

/// A tile's offset. Its rows run from the previous tile's `end` to its own.
struct Shift {
  double x, y;
  uint32_t end;
};

/// One frame as a kernel reads it.
struct Input {
  Column boxes, scores, labels;  ///< `labels.data` is null without classes.
  int64_t coordinate_stride;
  ThresholdTable thresholds;
  const Shift* shifts;
  uint32_t shift_count;
  uint32_t rows;
  BoxFormat format;
  InvalidRows invalid;
  Metric metric;
  NmsMethod method;
  float sigma;
};

}  // namespace winnow::suppression
