#include <algorithm>
#include <cmath>

#include "files/collector.h"
#include "files/formats.h"
#include "files/text.h"
#include "winnow/element.h"

namespace winnow::files {
namespace {

struct ArrayFile final : Source {
  ArrayFile(Tensor matrix, Columns chosen, bool is_raw)
      : array(std::move(matrix)), columns(std::move(chosen)), raw(is_raw) {}

  std::string place_of(size_t row) const override { return concat("row ", row); }

  void write(std::ostream& out, std::span<const KeptRow> rows) const override {
    const bool changed =
        std::any_of(rows.begin(), rows.end(), [](const KeptRow& kept) { return kept.box || kept.score; });
    const Tensor kept = !changed                         ? copied(rows)
                        : array.dtype == DType::kFloat32 ? rewritten<float>(rows)
                                                         : rewritten<double>(rows);
    if (!raw) return write_npy(out, kept);
    if (kept.dtype != array.dtype)
      throw invalid_argument("raw ", to_string(array.dtype), " cannot hold the changed boxes and scores");
    out.write(reinterpret_cast<const char*>(kept.data.data()), static_cast<std::streamsize>(kept.data.size()));
  }

  std::string_view extension() const override { return raw ? ".raw" : ".npy"; }

  size_t width() const { return array.shape[1]; }

  double number(size_t row, size_t column) const {
    return element_as<double>(array.data.data(), array.dtype, static_cast<int64_t>(row * width() + column));
  }

  /// The element as text, which is exact even for an int64 that a double would round.
  std::string text(size_t row, size_t column) const {
    return array.dtype == DType::kInt64 ? text_of(array.as<int64_t>()[row * width() + column])
                                        : text_of(number(row, column));
  }

  Tensor copied(std::span<const KeptRow> rows) const {
    Tensor out{array.dtype, {static_cast<int64_t>(rows.size()), array.shape[1]}, {}};
    const size_t bytes = width() * size_of(array.dtype);
    for (const KeptRow& kept : rows)
      out.data.insert(out.data.end(), &array.data[kept.row * bytes], &array.data[kept.row * bytes] + bytes);
    return out;
  }

  template <class T>
  Tensor rewritten(std::span<const KeptRow> rows) const {
    std::vector<T> numbers;
    for (const KeptRow& kept : rows) {
      const size_t first = numbers.size();
      for (size_t column = 0; column < width(); ++column) {
        numbers.push_back(static_cast<T>(number(kept.row, column)));
        if (array.dtype != DType::kInt64 || std::abs(numbers.back()) < 0x1p53) continue;
        throw invalid_argument("row ", kept.row, ": the changed boxes and scores need float64, which would round ",
                               text(kept.row, column));
      }
      for (const auto& [column, changed] : columns.changes(kept)) numbers[first + column] = changed;
    }
    const auto bytes = std::as_bytes(std::span(numbers));
    return {kDTypeOf<T>, {static_cast<int64_t>(rows.size()), array.shape[1]}, {bytes.begin(), bytes.end()}};
  }

  const Tensor array;
  const Columns columns;
  const bool raw;
};

}  // namespace

Boxes boxes_in_array(Tensor array, const ReadOptions& options) {
  // numpy.array([]) has the shape [0], and stands for no rows.
  if (array.shape == Shape{0})
    array.shape.push_back(static_cast<int64_t>(numbers_per_box(options.box_format.value_or(BoxFormat::kXyxy))) + 1);
  if (array.shape.size() != 2) {
    throw invalid_argument("the shape is ", to_string(array.shape),
                           ", but must be [rows, columns]; for a detector's raw output use winnow detect");
  }
  Columns columns = columns_in_order(array.shape[1], options);
  const auto file = std::make_shared<const ArrayFile>(std::move(array), std::move(columns), options.shape.has_value());
  Collector collector(file->columns, options);
  for (size_t row = 0; row < static_cast<size_t>(file->array.shape[0]); ++row) {
    collector.add([&](size_t column) { return file->number(row, column); },
                  [&](size_t column) { return file->text(row, column); });
  }
  return std::move(collector).finish(file);
}

}  // namespace winnow::files
