#pragma once

// From Python's arrays of boxes, scores and classes to frames.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>

#include "binding.h"

namespace winnow::python {

/// Boxes, scores and classes: of one frame, or with a leading axis of many.
using Arrays = std::tuple<Array, Array, std::optional<Array>>;

/// One frame's part of an array that has `frame_axes` (0 or 1) leading axes, and its row stride.
inline ArrayView slice(const Array& array, size_t frame_axes, size_t frame, int64_t& row_stride) {
  const size_t frames = frame_axes == 1 ? array.shape(0) : 1;
  const int64_t offset = frame_axes == 1 ? static_cast<int64_t>(frame * array.itemsize()) * array.stride(0) : 0;
  row_stride = array.stride(frame_axes);
  return {static_cast<const std::byte*>(array.data()) + offset, array.size() / std::max<size_t>(frames, 1),
          dtype_of(array)};
}

inline void check_shapes(const Arrays& arrays, size_t frame_axes, size_t numbers) {
  const auto& [boxes, scores, classes] = arrays;
  const bool empty_list = frame_axes == 0 && boxes.ndim() == 1 && boxes.size() == 0;
  if (!empty_list && (boxes.ndim() != frame_axes + 2 || boxes.shape(frame_axes + 1) != numbers)) {
    throw invalid_argument("boxes has shape ", to_string(shape_of(boxes)), ", but must be ",
                           frame_axes == 1 ? "[frames, n, " : "[n, ", numbers, "]",
                           numbers == 4 && boxes.ndim() > 1 && boxes.shape(boxes.ndim() - 1) == 5
                               ? "; for rotated boxes set box_format to cxcywha"
                               : "");
  }
  const auto check_column = [&boxes = boxes, frame_axes](const Array& column, const char* name) {
    const bool flat =
        column.ndim() == frame_axes + 1 || (column.ndim() == frame_axes + 2 && column.shape(frame_axes + 1) == 1);
    if (!flat || column.shape(0) != boxes.shape(0) || column.shape(frame_axes) != boxes.shape(frame_axes)) {
      throw invalid_argument(name, " has shape ", to_string(shape_of(column)),
                             ", but must have one number for each of boxes ", to_string(shape_of(boxes)));
    }
    check_beside(column, name, boxes, "boxes");
  };
  check_column(scores, "scores");
  if (classes) check_column(*classes, "classes");
}

inline ResidentNmsTask task_of(const Arrays& arrays, size_t frame_axes, size_t frame, std::span<const Tile> tiles,
                               const NmsOptions& options) {
  const auto& [boxes, scores, classes] = arrays;
  ResidentNmsTask task;
  task.task = {{slice(boxes, frame_axes, frame, task.strides.box.emplace()),
                slice(scores, frame_axes, frame, task.strides.score)},
               &options};
  task.task.frame.tiles = tiles;
  task.strides.coordinate = boxes.stride(boxes.ndim() - 1);
  if (classes) task.task.frame.classes = slice(*classes, frame_axes, frame, task.strides.label);
  return task;
}

template <class T>
NumPyArray rows_to_numpy(std::vector<T>&& rows) {
  const size_t count = rows.size();
  return to_numpy(std::move(rows), {count}, kDTypeOf<T>);
}

}  // namespace winnow::python
