#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <span>

namespace winnow {

/// Owns the memory that a successful `mmap` returned.
class Mapping {
 public:
  Mapping(void* address, size_t bytes) : bytes_(static_cast<std::byte*>(address), bytes) {}
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() { munmap(bytes_.data(), bytes_.size()); }

  std::span<std::byte> bytes() const { return bytes_; }

 private:
  const std::span<std::byte> bytes_;
};

}  // namespace winnow
