#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "common/arena.h"

namespace winnow {

/// Gives a planner addresses on the device, which it never touches. It must be able to run twice: once to learn the
/// sizes, and again when there is memory.
class MemoryPlan {
 public:
  MemoryPlan() = default;
  /// Tables are written to `host_tables`, and must have been copied to `device_tables` when the kernels start.
  MemoryPlan(std::byte* scratch, std::byte* host_tables, const std::byte* device_tables)
      : scratch_(scratch), host_tables_(host_tables), device_tables_(device_tables) {}

  /// Uninitialised.
  template <class T>
  T* take(size_t count) {
    return at<T>(scratch_, std::exchange(scratch_bytes_, scratch_bytes_ + Arena::room_for<T>(count)));
  }

  /// `make` gives a vector of `count` elements. It is called only if there is memory for them.
  template <class T, class Make>
  const T* table(size_t count, Make make) {
    if (count == 0) return nullptr;
    const size_t offset = std::exchange(table_bytes_, table_bytes_ + Arena::room_for<T>(count));
    if (host_tables_ != nullptr) std::memcpy(host_tables_ + offset, make().data(), count * sizeof(T));
    return at<const T>(device_tables_, offset);
  }

  /// Null for fewer than `least` entries, where a plan carries the first itself.
  template <class T>
  const T* table(const std::vector<T>& entries, size_t least = 1) {
    return table<T>(entries.size() >= least ? entries.size() : 0, [&] { return std::span(entries); });
  }

  size_t scratch_bytes() const { return scratch_bytes_; }
  size_t table_bytes() const { return table_bytes_; }
  /// For both in one buffer of any alignment.
  size_t workspace_bytes() const {
    return scratch_bytes_ + table_bytes_ == 0 ? 0 : scratch_bytes_ + table_bytes_ + Arena::kAlignment;
  }

 private:
  template <class T>
  static T* at(const std::byte* base, size_t offset) {
    return reinterpret_cast<T*>(reinterpret_cast<uintptr_t>(base) + offset);
  }

  std::byte* scratch_ = nullptr;
  std::byte* host_tables_ = nullptr;
  const std::byte* device_tables_ = nullptr;
  size_t scratch_bytes_ = 0;
  size_t table_bytes_ = 0;
};

}  // namespace winnow
