#include "outputs.h"

#include <cstring>

namespace winnow::python {
namespace {

constexpr std::array<size_t, kElements> kElementBytes{1, 1, 8, 4};
constexpr size_t kPieceAlignment = 256;
constexpr size_t kMostElements = size_t{1} << 56;  ///< So that no sum of a call's bytes overflows.

template <class Item>
nb::tuple tuple_of(size_t size, Item item) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(static_cast<Py_ssize_t>(size)));
  if (!tuple.is_valid()) throw nb::python_error();
  for (size_t i = 0; i < size; ++i) PyTuple_SetItem(tuple.ptr(), static_cast<Py_ssize_t>(i), item(i).release().ptr());
  return tuple;
}

Allocator::Layout layout_of(const Extents& extents) {
  const auto length = [&](size_t axis) { return nb::int_(extents.lengths[axis]); };
  const auto stride = [&](size_t axis) {
    size_t elements = 1;
    while (++axis < extents.axes) elements *= std::max<size_t>(extents.lengths[axis], 1);
    return nb::int_(elements);
  };
  return {extents, tuple_of(extents.axes, length), tuple_of(extents.axes, stride)};
}

}  // namespace

/// Returns a copy: `empty` and `view` may release the GIL, and another call may then replace the entry.
Allocator::Layout Outputs::next_layout(const Extents& extents) {
  Allocator::Layout& recent = allocator_.recent.at(arrays_made_++);
  if (recent.extents != extents) recent = layout_of(extents);
  return recent;
}

uintptr_t Outputs::make(Element element, const Extents& extents, nb::object& array) {
  const Allocator::Layout layout = next_layout(extents);
  array = allocator_.empty(layout.shape, layout.strides, allocator_.dtypes[static_cast<size_t>(element)]);
  return nb::cast<uintptr_t>(allocator_.address(array));
}

void Outputs::add(void* pointer, Element element, std::initializer_list<size_t> shape) {
  Output& output = outputs_.at(count_++);
  output.pointer = pointer;
  if (pointer == nullptr) return;
  output.element = element;
  size_t elements = 1;
  for (const size_t length : shape) {
    output.extents.lengths.at(output.extents.axes++) = length;
    if (__builtin_mul_overflow(elements, length, &elements) || elements > kMostElements)
      throw Error(Code::kResourceExhausted, "an output has too many elements to allocate");
  }
  Buffer& buffer = buffers_[static_cast<size_t>(element)];
  const size_t step = kPieceAlignment / kElementBytes[static_cast<size_t>(element)];
  output.start = buffer.length;
  buffer.length += (elements + step - 1) / step * step;
  ++buffer.pieces;
}

void Outputs::allocate() {
  for (Output& output : std::span(outputs_).first(count_)) {
    if (output.pointer == nullptr) continue;
    Buffer& buffer = buffers_[static_cast<size_t>(output.element)];
    uintptr_t address = 0;
    if (allocator_.view.is_none() || buffer.pieces == 1) {
      address = make(output.element, output.extents, output.alone);
    } else {
      if (!buffer.array.is_valid()) buffer.address = make(output.element, {1, {buffer.length}}, buffer.array);
      address = buffer.address + output.start * kElementBytes[static_cast<size_t>(output.element)];
    }
    std::memcpy(output.pointer, &address, sizeof(address));
  }
}

nb::tuple Outputs::arrays() {
  return tuple_of(count_, [this](size_t index) -> nb::object {
    const Output& output = outputs_[index];
    if (output.pointer == nullptr) return nb::none();
    if (output.alone.is_valid()) return output.alone;
    const Allocator::Layout layout = next_layout(output.extents);
    return allocator_.view(buffers_[static_cast<size_t>(output.element)].array, layout.shape, layout.strides,
                           output.start);
  });
}

void bind_outputs(nb::module_& module) {
  module.attr("OUTPUT_DTYPES") = nb::make_tuple("bool", "uint8", "int64", "float32");
  nb::class_<Allocator>(module, "Allocator")
      .def(nb::init<nb::object, nb::object, nb::object, std::array<nb::object, kElements>, bool>(), nb::arg(),
           nb::arg(), nb::arg().none(), nb::arg(), nb::arg());
}

}  // namespace winnow::python
