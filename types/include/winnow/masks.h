#pragma once

// Instance masks, for the client and the kernels alike. docs/api.md defines their pixels.

#include <cstdint>
#include <cstdlib>
#include <new>
#include <string>
#include <vector>

#include "winnow/names.h"

namespace winnow {

enum class MaskFormat {
  kRle,    ///< COCO's compressed string, over the whole image.
  kCrops,  ///< The pixels of each box.
  kDense,  ///< The pixels of the whole image, for each detection. Only in process.
};

template <>
inline constexpr auto kNames<MaskFormat> = names("rle", "crops", "dense");

/// The pixels of an image that lie in a box.
struct Window {
  int32_t x = 0, y = 0, width = 0, height = 0;

  bool operator==(const Window&) const = default;
};

/// Dense masks are nearly all zeros. With this, the system provides the pages of those only if they are touched.
template <class T>
struct ZeroedAllocator {
  using value_type = T;

  ZeroedAllocator() = default;
  template <class Other>
  ZeroedAllocator(const ZeroedAllocator<Other>& /*other*/) {}

  T* allocate(size_t count) {
    void* memory = std::calloc(count, sizeof(T));
    return memory != nullptr ? static_cast<T*>(memory) : throw std::bad_alloc();
  }
  void deallocate(T* memory, size_t /*count*/) { std::free(memory); }
  /// So a vector that shrinks and grows again keeps its old elements.
  void construct(T* /*element*/) {}

  bool operator==(const ZeroedAllocator&) const = default;
};

/// Of the detections of one image, in their order.
struct Masks {
  MaskFormat format{};
  int32_t image_width = 0, image_height = 0;
  std::vector<std::string> rle{};  ///< For `kRle`.
  std::vector<Window> windows{};   ///< For `kCrops`.
  /// 0 or 1, row by row, and one mask after another: the pixels of its window, or for `kDense` of the image.
  std::vector<uint8_t, ZeroedAllocator<uint8_t>> pixels{};

  bool operator==(const Masks&) const = default;
};

}  // namespace winnow
