#include <cmath>

#include "files/formats.h"
#include "files/numbers.h"
#include "files/table.h"
#include "files/text.h"

namespace winnow::files {
namespace {

/// From this magnitude on, float64 has gaps between integers.
constexpr double kExactBelow = 0x1p53;

template <class T>
Tensor matrix_of(const std::vector<T>& elements, size_t width) {
  const auto bytes = std::as_bytes(std::span(elements));
  return {kDTypeOf<T>,
          {static_cast<int64_t>(elements.size() / width), static_cast<int64_t>(width)},
          {bytes.begin(), bytes.end()}};
}

double number_at(NumberReader& reader, const Record& record, size_t column) {
  try {
    return reader.read(trimmed(record.cells[column]), record.line);
  } catch (const Error& error) {
    throw error.within(concat("column ", column + 1));
  }
}

}  // namespace

Tensor tensor_in_csv(std::string_view text, const ReadOptions& options) {
  if (options.dtype && options.dtype != DType::kFloat64)
    throw invalid_argument("text is read as float64; for a raw tensor give --shape as well as --dtype");
  const Table table = find_table(
      text, [](auto) { return false; }, options);
  for (size_t column = 0; column < table.header.size(); ++column) {
    if (!trimmed(table.header[column]).empty()) continue;
    throw invalid_argument("line ", table.first_line, ": column ", column + 1,
                           " has no name; if it is an index, save the table without it");
  }

  NumberReader reader(options.decimal, table.separator);
  std::vector<double> numbers;
  std::vector<int64_t> integers;  // Filled for as long as every number is an integer.
  double magnitudes = 0;
  std::optional<Error> rounded;
  for_each_row(table, options, [&](const Record& record) {
    for (const std::string& cell : record.cells.first(table.width)) {
      const std::string_view written = trimmed(cell);
      const double number = number_at(reader, record, &cell - record.cells.data());
      const std::optional<int64_t> integer = number_in<int64_t>(written);
      if (integer && integers.size() == numbers.size()) integers.push_back(*integer);
      numbers.push_back(number);
      magnitudes += std::abs(number);
      if (rounded || std::abs(number) < kExactBelow || written.find_first_of("eEnN") != std::string_view::npos)
        continue;
      rounded = invalid_argument("line ", record.line, ": float64 would round ", quote(written),
                                 ", and not all the numbers fit int64; --dtype float64 accepts the rounding");
    }
  });
  reader.finish();
  if (table.begins_by_counting && integers.size() < numbers.size())
    options.note(concat("line ", table.first_line, " is read as a row, though it may be the numbers of the columns"));
  if (options.dtype) return matrix_of(numbers, table.width);
  if (magnitudes >= kExactBelow && integers.size() == numbers.size()) return matrix_of(integers, table.width);
  if (rounded) throw Error(*rounded);
  return matrix_of(numbers, table.width);
}

}  // namespace winnow::files
