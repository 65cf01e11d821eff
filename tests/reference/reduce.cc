#include "reference/reduce.h"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <numeric>

namespace winnow::testing {
namespace {

using Number = long double;
using Line = std::vector<Number>;

Number from_fields(uint16_t bits, int exponent_bits) {
  const int fraction_bits = 15 - exponent_bits;
  const int top = (1 << exponent_bits) - 1;
  const int exponent = bits >> fraction_bits & top;
  const int fraction = bits & ((1 << fraction_bits) - 1);
  Number value = std::ldexp(Number(fraction + (exponent > 0 ? 1 << fraction_bits : 0)),
                            std::max(exponent, 1) - top / 2 - fraction_bits);
  if (exponent == top) value = fraction == 0 ? INFINITY : NAN;
  return bits >> 15 != 0 ? -value : value;
}

struct Answer {
  Line values{};
  std::vector<int64_t> indices{};
  Number slack = 0;  ///< Absolute error allowed, besides `ulps` of the output type.
  Number ulps = 0;
};

/// The `count` best, NaN first.
Answer best(const Line& line, bool least, size_t count) {
  Answer answer{.indices = std::vector<int64_t>(line.size())};
  std::iota(answer.indices.begin(), answer.indices.end(), 0);
  std::stable_sort(answer.indices.begin(), answer.indices.end(), [&](int64_t a, int64_t b) {
    if (std::isnan(line[a]) || std::isnan(line[b])) return !std::isnan(line[b]);
    return least ? line[a] < line[b] : line[a] > line[b];
  });
  answer.indices.resize(count);
  for (const int64_t index : answer.indices) answer.values.push_back(line[index]);
  return answer;
}

Answer sum(const Line& line, bool mean, bool integers) {
  Number total = 0;
  Number magnitude = 0;
  __int128 exact = 0;
  for (const Number value : line) {
    total += value;
    magnitude += std::abs(value);
    if (integers) exact += static_cast<int64_t>(value);
  }
  const Number divisor = mean ? static_cast<Number>(line.size()) : 1;
  if (integers) return {.values = {static_cast<Number>(exact) / divisor}, .ulps = mean ? 1.0L : 0.0L};
  return {.values = {total / divisor}, .slack = magnitude / divisor * 0x1p-45L, .ulps = 0.5L};
}

Answer exponential(Line line, bool softmax, bool single) {
  for (Number& value : line) value = static_cast<double>(value);
  const Number top = line.empty() ? -INFINITY : best(line, false, 1).values[0];
  Number total = 0;
  for (Number& value : line) total += value = std::exp(value - top);
  const Number ulps = single ? 4 : 64;
  if (!softmax)
    return {.values = {std::isfinite(top) ? top + std::log(total) : top},
            .slack = ulps * (single ? 0x1p-23L : 0x1p-52L),
            .ulps = 1};
  for (Number& value : line) value /= total;
  return {.values = line, .slack = single ? 0x1p-148L : 0x1p-1073L, .ulps = ulps};
}

Answer reduce_line(const Line& line, const ReduceOptions& options, DType input, bool single) {
  switch (options.op) {
    case ReduceOp::kSum:
    case ReduceOp::kMean: return sum(line, options.op == ReduceOp::kMean, is_integer(input));
    case ReduceOp::kMin:
    case ReduceOp::kArgMin: return best(line, true, 1);
    case ReduceOp::kMax:
    case ReduceOp::kArgMax:
    case ReduceOp::kTopK: return best(line, false, options.k.value_or(1));
    default: return exponential(line, options.op == ReduceOp::kSoftmax, single);
  }
}

template <class T>
Line converted(const ArrayView& elements) {
  return {static_cast<const T*>(elements.data), static_cast<const T*>(elements.data) + elements.size};
}

}  // namespace

std::vector<long double> numbers_of(const ArrayView& elements) {
  switch (elements.dtype) {
    case DType::kFloat32: return converted<float>(elements);
    case DType::kFloat64: return converted<double>(elements);
    case DType::kInt32: return converted<int32_t>(elements);
    case DType::kInt64: return converted<int64_t>(elements);
    case DType::kUInt8: return converted<uint8_t>(elements);
    case DType::kInt8: return converted<int8_t>(elements);
    default:
      Line numbers = converted<uint16_t>(elements);
      for (Number& bits : numbers)
        bits = from_fields(static_cast<uint16_t>(bits), elements.dtype == DType::kFloat16 ? 5 : 8);
      return numbers;
  }
}

std::string difference_from_reference(const TensorView& input, const ReduceOptions& options,
                                      const ReduceResult& result) {
  const Line all = numbers_of(input.elements);
  const Shape shape = options.axis ? input.shape : Shape{std::ssize(all)};
  const auto axis = shape.begin() + (options.axis.value_or(0) + std::ssize(shape)) % std::ssize(shape);
  const int64_t outer = std::accumulate(shape.begin(), axis, int64_t{1}, std::multiplies());
  const int64_t inner = std::accumulate(axis + 1, shape.end(), int64_t{1}, std::multiplies());
  const Line values = result.values ? numbers_of(result.values->view()) : Line();
  const Line indices = result.indices ? numbers_of(result.indices->view()) : Line();
  const bool single = result.values && result.values->dtype == DType::kFloat32;

  size_t compared = 0;
  for (int64_t line_number = 0; line_number < outer * inner; ++line_number) {
    const auto place = [&](int64_t i, int64_t length) {
      return (line_number / inner * length + i) * inner + line_number % inner;
    };
    Line line;
    for (int64_t i = 0; i < *axis; ++i) line.push_back(all[place(i, *axis)]);
    const Answer answer = reduce_line(line, options, input.elements.dtype, single);
    for (int64_t i = 0; i < std::ssize(answer.values); ++i, ++compared) {
      const int64_t at = place(i, std::ssize(answer.values));
      if (result.indices && indices.at(at) != answer.indices.at(i))
        return concat("index ", at, " is ", indices[at], ", not ", answer.indices[i]);
      if (!result.values) continue;
      const Number expected = answer.values[i];
      const Number got = values.at(at);
      const Number allowed = answer.slack + answer.ulps * std::abs(expected) * (single ? 0x1p-23L : 0x1p-52L);
      if (got == expected || (std::isnan(got) && std::isnan(expected)) ||
          (std::isfinite(expected) && std::abs(got - expected) <= allowed))
        continue;
      return concat(std::setprecision(20), "value ", at, " is ", got, ", not ", expected);
    }
  }
  return compared == std::max(values.size(), indices.size()) ? "" : "the answer has too many elements";
}

}  // namespace winnow::testing
