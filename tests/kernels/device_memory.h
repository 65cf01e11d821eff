#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "winnow/array.h"

namespace winnow::testing {

/// Device allocations of exactly the size asked, so that compute-sanitizer sees any step outside them.
class DeviceMemory {
 public:
  /// Filled with a pattern that no answer holds.
  void* allocate(size_t bytes);
  template <class T>
  T* allocate(size_t count) {
    return static_cast<T*>(allocate(count * sizeof(T)));
  }
  ArrayView upload(const ArrayView& host);

  static void overwrite(const void* device, const ArrayView& host);
  static bool holds(const void* device, const ArrayView& host);

  static void download(void* host, const void* device, size_t bytes);
  template <class T>
  static std::vector<T> download(const T* device, size_t count) {
    std::vector<T> host(count);
    download(host.data(), device, count * sizeof(T));
    return host;
  }

 private:
  std::vector<std::shared_ptr<void>> blocks_;
};

}  // namespace winnow::testing
