#pragma once

// The reader of each kind of file.

#include <string_view>

#include "files/files.h"
#include "files/input.h"

namespace winnow::files {

bool is_npy(std::string_view bytes);
/// Reads either byte order, and C or Fortran order. Integer types that Winnow lacks are widened.
Tensor parse_npy(std::string_view bytes, bool keeps_int8);
void write_npy(std::ostream& out, const Tensor& matrix);

/// Reads a file that holds little-endian elements and nothing else.
Tensor parse_raw(std::string_view bytes, Shape shape, DType dtype);

/// The result is float64, or int64 if all numbers are integers and float64 would round one of them or their sum.
Tensor tensor_in_csv(std::string_view text, const ReadOptions& options);

Boxes boxes_in_array(Tensor array, const ReadOptions& options);
Boxes boxes_in_csv(Text text, const ReadOptions& options);

bool is_json(std::string_view text);
Boxes boxes_in_coco(Text text, const ReadOptions& options);

}  // namespace winnow::files
