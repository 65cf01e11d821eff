#include "wire/tensor.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "winnow/element.h"
#include "wire/options.h"

static_assert(std::endian::native == std::endian::little,
              "tensors are used in place, and are little-endian on the wire");

namespace winnow::wire {
namespace {

template <class T>
void convert(const google::protobuf::RepeatedField<double>& values, std::byte* bytes) {
  std::transform(values.begin(), values.end(), reinterpret_cast<T*>(bytes), [](double value) {
    if constexpr (std::is_integral_v<T>) {
      const double past_most = std::ldexp(1.0, std::numeric_limits<T>::digits);
      if (value != std::floor(value) || value < static_cast<double>(std::numeric_limits<T>::min()) ||
          value >= past_most) {
        throw invalid_argument("the value ", value, " is not of dtype ", to_string(kDTypeOf<T>));
      }
    }
    return static_cast<T>(value);
  });
}

ArrayView as_elements(std::span<const std::byte> bytes, DType dtype) {
  if (bytes.size() % size_of(dtype) != 0)
    throw invalid_argument(bytes.size(), " bytes are not a whole number of ", to_string(dtype), " elements");
  return {bytes.data(), bytes.size() / size_of(dtype), dtype};
}

bool doubles_hold(const ArrayView& elements) {
  if (elements.dtype != DType::kInt64) return true;
  constexpr int64_t kMost = int64_t{1} << 53;
  const auto* first = static_cast<const int64_t*>(elements.data);
  return std::all_of(first, first + elements.size, [](int64_t value) { return value >= -kMost && value <= kMost; });
}

}  // namespace

ArrayView TensorReader::elements_of(const v1::Tensor& tensor) {
  const auto& values = tensor.values();
  const bool has_data = !tensor.data().empty();
  if (tensor.has_shared() && (has_data || !values.empty()))
    throw invalid_argument("both shared and ", has_data ? "data" : "values", " are set");
  if (has_data && !values.empty()) throw invalid_argument("both data and values are set");
  const bool has_dtype = tensor.dtype() != v1::DTYPE_UNSPECIFIED;
  if ((has_data || tensor.has_shared()) && !has_dtype)
    throw invalid_argument(has_data ? "data" : "shared", " needs a dtype");
  const DType dtype = has_dtype ? checked(static_cast<DType>(tensor.dtype()), "dtype") : DType::kFloat64;

  if (tensor.has_shared()) {
    if (!resolve_) throw invalid_argument("shared memory is not in use");
    if (tensor.shared().offset() % size_of(dtype) != 0) {
      throw invalid_argument("the offset ", tensor.shared().offset(), " is not a multiple of ", size_of(dtype),
                             ", the size of ", to_string(dtype));
    }
    return as_elements(resolve_(tensor.shared()), dtype);
  }
  if (values.empty())
    return as_elements(locate_ ? locate_(tensor.data()) : std::as_bytes(std::span(tensor.data())), dtype);
  if (dtype == DType::kFloat64) return values;
  std::byte* bytes = allocate(values.size() * size_of(dtype));
  switch (dtype) {
    case DType::kFloat32: convert<float>(values, bytes); break;
    case DType::kInt32: convert<int32_t>(values, bytes); break;
    case DType::kInt64: convert<int64_t>(values, bytes); break;
    case DType::kUInt8: convert<uint8_t>(values, bytes); break;
    case DType::kInt8: convert<int8_t>(values, bytes); break;
    case DType::kFloat64: break;
    case DType::kFloat16:
    case DType::kBFloat16: throw invalid_argument(to_string(dtype), " must be sent as data, not as values");
  }
  return {bytes, static_cast<size_t>(values.size()), dtype};
}

TensorView TensorReader::read(const v1::Tensor& tensor) {
  const ArrayView elements = elements_of(tensor);
  if (tensor.shape().empty()) return TensorView(elements);
  TensorView view(elements, {tensor.shape().begin(), tensor.shape().end()});
  check(view);
  return view;
}

TensorView TensorReader::read(const v1::Tensor& tensor, const char* name) {
  try {
    refuse_unknown_fields(tensor);
    return read(tensor);
  } catch (const Error& error) {
    throw error.within(name);
  }
}

template <class T>
std::vector<T> TensorReader::numbers(const v1::Tensor& tensor) {
  const ArrayView elements = read(tensor).elements;
  std::vector<T> numbers(elements.size);
  with_elements(elements.data, elements.dtype, [&numbers](const auto* given) {
    for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = static_cast<T>(widen(given[i]));
  });
  return numbers;
}
template std::vector<float> TensorReader::numbers(const v1::Tensor&);
template std::vector<int64_t> TensorReader::numbers(const v1::Tensor&);

void TensorWriter::write(const TensorView& tensor, v1::Tensor& out) const {
  const ArrayView& elements = tensor.elements;
  out.set_dtype(static_cast<v1::DType>(elements.dtype));
  out.mutable_shape()->Add(tensor.shape.begin(), tensor.shape.end());
  if (elements.size == 0 || (place && place(elements, out))) return;
  if (as_values && doubles_hold(elements)) {
    for (size_t i = 0; i < elements.size; ++i)
      out.add_values(element_as<double>(elements.data, elements.dtype, static_cast<int64_t>(i)));
  } else {
    out.mutable_data()->assign(static_cast<const char*>(elements.data), elements.bytes());
  }
}

void TensorWriter::write_whole_numbers(const std::vector<int64_t>& numbers, v1::Tensor& out) const {
  const std::vector<int32_t> narrow(numbers.begin(), numbers.end());
  write(TensorView(narrow), out);
}

void TensorWriter::write_matrix(const std::vector<float>& numbers, size_t rows, size_t columns, v1::Tensor& out) const {
  write({numbers, {static_cast<int64_t>(rows), static_cast<int64_t>(columns)}}, out);
}

}  // namespace winnow::wire
