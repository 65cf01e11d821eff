#pragma once

// What the server asks of jemalloc. Under a sanitizer, which brings its own allocator, these do nothing.

#include <cstddef>
#include <cstdint>
#include <optional>

namespace winnow::server {

void give_back_free_memory();

/// Whether the allocator holds freed memory for reuse, or gives it back at once.
void hold_freed_memory(bool holds);

/// Once the allocator has grown by `bytes` more, which may be negative, each further small mapping takes a millisecond.
/// Without `bytes`, none does.
///
/// gRPC reads on past its share of memory until another of its threads has reset a call, and on a busy machine hundreds
/// of megabytes can arrive meanwhile. It reads into small blocks, so this slows it to tens of megabytes a second.
void slow_growth_after(std::optional<int64_t> bytes);

/// Whether so much more can be mapped before that point.
bool can_grow_quickly(size_t bytes);

}  // namespace winnow::server
