#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "winnow/element.h"
#include "wire/wire.h"

static_assert(std::endian::native == std::endian::little,
              "tensors are used in place, and are little-endian on the wire");

namespace winnow::wire {
namespace {

template <class T>
void convert(const google::protobuf::RepeatedField<double>& values, std::vector<std::byte>& bytes) {
  bytes.resize(values.size() * sizeof(T));
  std::transform(values.begin(), values.end(), reinterpret_cast<T*>(bytes.data()), [](double value) {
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

ArrayView elements_of(const v1::Tensor& tensor, Converted& converted) {
  const auto& values = tensor.values();
  if (!tensor.data().empty()) {
    if (!values.empty()) throw invalid_argument("both data and values are set");
    if (tensor.dtype() == v1::DTYPE_UNSPECIFIED) throw invalid_argument("data needs a dtype");
  }
  const DType dtype =
      tensor.dtype() == v1::DTYPE_UNSPECIFIED ? DType::kFloat64 : checked(static_cast<DType>(tensor.dtype()), "dtype");
  if (values.empty()) {
    const size_t bytes = tensor.data().size();
    if (bytes % size_of(dtype) != 0)
      throw invalid_argument(bytes, " bytes are not a whole number of ", to_string(dtype), " elements");
    return {tensor.data().data(), bytes / size_of(dtype), dtype};
  }
  if (dtype == DType::kFloat64) return values;
  std::vector<std::byte>& bytes = converted.emplace_back();
  switch (dtype) {
    case DType::kFloat32: convert<float>(values, bytes); break;
    case DType::kInt32: convert<int32_t>(values, bytes); break;
    case DType::kInt64: convert<int64_t>(values, bytes); break;
    case DType::kUInt8: convert<uint8_t>(values, bytes); break;
    case DType::kFloat64: break;
    case DType::kFloat16:
    case DType::kBFloat16: throw invalid_argument(to_string(dtype), " must be sent as data, not as values");
  }
  return {bytes.data(), static_cast<size_t>(values.size()), dtype};
}

bool doubles_hold(const ArrayView& elements) {
  if (elements.dtype != DType::kInt64) return true;
  constexpr int64_t kMost = int64_t{1} << 53;
  const auto* first = static_cast<const int64_t*>(elements.data);
  return std::all_of(first, first + elements.size, [](int64_t value) { return value >= -kMost && value <= kMost; });
}

}  // namespace

void refuse_unknown_fields(const google::protobuf::Message& message) {
  const google::protobuf::UnknownFieldSet& unknown = message.GetReflection()->GetUnknownFields(message);
  if (unknown.empty()) return;
  throw invalid_argument(message.GetDescriptor()->name(), " has field ", unknown.field(0).number(),
                         ", which this version of Winnow does not know");
}

TensorView from_wire(const v1::Tensor& tensor, Converted& converted) {
  const ArrayView elements = elements_of(tensor, converted);
  if (tensor.shape().empty()) return TensorView(elements);
  TensorView view(elements, {tensor.shape().begin(), tensor.shape().end()});
  check(view);
  return view;
}

TensorView from_wire(const v1::Tensor& tensor, const char* name, Converted& converted) {
  try {
    refuse_unknown_fields(tensor);
    return from_wire(tensor, converted);
  } catch (const Error& error) {
    throw error.within(name);
  }
}

void to_wire(const TensorView& tensor, Form form, v1::Tensor& out) {
  const ArrayView& elements = tensor.elements;
  out.set_dtype(static_cast<v1::DType>(elements.dtype));
  out.mutable_shape()->Add(tensor.shape.begin(), tensor.shape.end());
  if (form == Form::kValues && doubles_hold(elements)) {
    for (size_t i = 0; i < elements.size; ++i) {
      out.add_values(element_as<double>(elements.data, elements.dtype, static_cast<int64_t>(i)));
    }
  } else if (elements.size > 0) {
    out.mutable_data()->assign(static_cast<const char*>(elements.data), elements.bytes());
  }
}

template <class T>
std::vector<T> numbers_from_wire(const v1::Tensor& tensor) {
  Converted converted;
  const ArrayView elements = from_wire(tensor, converted).elements;
  std::vector<T> numbers(elements.size);
  with_elements(elements.data, elements.dtype, [&numbers](const auto* given) {
    for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = static_cast<T>(widen(given[i]));
  });
  return numbers;
}
template std::vector<float> numbers_from_wire(const v1::Tensor&);
template std::vector<int64_t> numbers_from_wire(const v1::Tensor&);

void whole_numbers_to_wire(const std::vector<int64_t>& numbers, Form form, v1::Tensor& out) {
  const std::vector<int32_t> narrow(numbers.begin(), numbers.end());
  to_wire(TensorView(narrow), form, out);
}

void rows_to_wire(const std::vector<float>& numbers, size_t rows, size_t columns, Form form, v1::Tensor& out) {
  to_wire({numbers, {static_cast<int64_t>(rows), static_cast<int64_t>(columns)}}, form, out);
}

}  // namespace winnow::wire
