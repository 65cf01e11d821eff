#pragma once

#include <optional>
#include <span>

#include "memory.h"
#include "winnow/kernels/context.h"
#include "wire/mapping.h"

namespace winnow::server {

/// A client's memfd, mapped into the server, and pinned if there is a GPU.
class Region {
 public:
  /// The size of `file`. Throws unless it is a file whose pages can never fault, whatever its owner does later.
  static size_t checked_size(int file);

  /// `bytes` is from `checked_size`. The file may be closed afterwards.
  Region(int file, size_t bytes, std::optional<int> device);

  std::span<std::byte> bytes() const { return mapping_.bytes(); }
  bool is_pinned() const { return pinned_.has_value(); }

 private:
  /// The pages that the client has not allocated, or gives back later, are charged to the server when it touches them.
  Reservation reservation_;
  Mapping mapping_;
  std::optional<PinnedMemory> pinned_;
};

}  // namespace winnow::server
