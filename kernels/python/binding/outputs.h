#pragma once

// Making a call's outputs as arrays of the caller's library. Python's loops would cost as much as the kernels.

#include <initializer_list>

#include "binding.h"

namespace winnow::python {

/// The types that an output can have. `_core.OUTPUT_DTYPES` names them.
enum class Element : uint8_t { kBool, kUInt8, kInt64, kFloat32 };
inline constexpr size_t kElements = 4;
inline constexpr size_t kMostOutputs = 11;

template <class T>
constexpr Element element_of() {
  static_assert(sizeof(T) == 1 || sizeof(T) == sizeof(int64_t) || std::is_same_v<T, float>);
  if constexpr (std::is_same_v<T, bool>) return Element::kBool;
  if constexpr (std::is_same_v<T, uint8_t>) return Element::kUInt8;
  if constexpr (std::is_same_v<T, float>) return Element::kFloat32;
  return Element::kInt64;
}

/// An array's shape.
struct Extents {
  size_t axes = 0;
  std::array<size_t, 4> lengths{};

  bool operator==(const Extents&) const = default;
};

/// One library's functions, for one device.
struct Allocator {
  /// A contiguous array's shape and strides, as Python takes them.
  struct Layout {
    Extents extents;
    nb::tuple shape, strides;
  };

  static constexpr size_t kMostArrays = kMostOutputs + kElements + 1;  ///< With buffers and a workspace.

  nb::object empty;    ///< `empty(shape, strides, dtype)` makes a contiguous array.
  nb::object address;  ///< Of an array's first element.
  /// `view(buffer, shape, strides, start)` is a piece of a flat array. If it is None, each array is allocated alone.
  nb::object view;
  std::array<nb::object, kElements> dtypes;
  /// The library may reuse a dropped array while the stream has work, so a call must wait before it lets go of its
  /// workspace and of inputs that were converted for it.
  bool needs_wait;
  /// Those of the last call's arrays, in the order of their making. The next call's are most often the same.
  mutable std::array<Layout, kMostArrays> recent{};
};

/// The outputs of one call: `add` each, `allocate` them, start the kernels, and take the `arrays`. Where the allocator
/// has views, outputs of one type are pieces of one buffer, and so are made while the GPU works. It needs the GIL.
class Outputs {
 public:
  explicit Outputs(const Allocator& allocator) : allocator_(allocator) {}

  /// `allocate` will set `address`. An output that is not wanted is None.
  template <class T>
  void add(T*& address, std::initializer_list<size_t> shape, bool is_wanted = true) {
    add(is_wanted ? static_cast<void*>(&address) : nullptr, element_of<T>(), shape);
  }

  void allocate();
  /// For an array that is no output. Sets `array`, and returns its address.
  uintptr_t make(Element element, const Extents& extents, nb::object& array);
  nb::tuple arrays();

 private:
  struct Output {
    void* pointer;  ///< Where its address goes. Null if it is not wanted.
    Element element;
    Extents extents;
    size_t start;      ///< Within its buffer.
    nb::object alone;  ///< Unless it is a piece.
  };

  struct Buffer {
    size_t pieces = 0;
    size_t length = 0;
    nb::object array;
    uintptr_t address = 0;
  };

  void add(void* pointer, Element element, std::initializer_list<size_t> shape);
  Allocator::Layout next_layout(const Extents& extents);

  const Allocator& allocator_;
  std::array<Output, kMostOutputs> outputs_;
  size_t count_ = 0;
  size_t arrays_made_ = 0;
  std::array<Buffer, kElements> buffers_;
};

}  // namespace winnow::python
