#include "wire/wire.h"

namespace winnow::wire {
namespace {

Tensor answer_from_wire(const v1::Tensor& tensor, TensorReader& reader) {
  const ArrayView elements = reader.read(tensor).elements;
  const auto* bytes = static_cast<const std::byte*>(elements.data);
  return {elements.dtype, {tensor.shape().begin(), tensor.shape().end()}, {bytes, bytes + elements.bytes()}};
}

}  // namespace

ReduceResult from_wire(const v1::ReduceResponse& response, TensorReader& reader) {
  ReduceResult result;
  if (response.has_values()) result.values = answer_from_wire(response.values(), reader);
  if (response.has_indices()) result.indices = answer_from_wire(response.indices(), reader);
  return result;
}

void to_wire(const ReduceResult& result, const TensorWriter& writer, v1::ReduceResponse& out) {
  if (result.values) writer.write(*result.values, *out.mutable_values());
  if (result.indices) writer.write(*result.indices, *out.mutable_indices());
}

}  // namespace winnow::wire
