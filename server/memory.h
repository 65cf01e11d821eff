#pragma once

// Living within a cap on this process's memory. A cgroup enforces its cap by killing the process, and gRPC crashes when
// an allocation fails, so memory is counted before it is spent. Without a cap nothing here refuses anything.

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <new>
#include <optional>
#include <string>

#include "winnow/error.h"

namespace winnow::server {

/// What the tightest cap leaves beyond what the process held when that cap was first seen.
struct MemoryBudget {
  size_t bytes;
  std::string source;  ///< Such as "its cgroup".

  /// What gRPC usually takes beyond its share before it resets a call, with the stacks of the threads that it then
  /// starts.
  static constexpr size_t kOvershootBytes = size_t{64} << 20;

  /// The share for messages that gRPC is still receiving.
  size_t incoming_bytes() const { return (bytes - std::min(bytes, kOvershootBytes)) / 3; }
  /// The share for reservations. What both shares leave is for threads, connections and the allocator.
  size_t call_bytes() const { return bytes / 2; }
};

/// Reads the caps anew, since they can change while the server runs. If memory is short, it also has the allocator give
/// back what is free.
std::optional<MemoryBudget> review_memory();

/// For all threads that start later. Under load gRPC starts more of them the more cores there are, and a cap on the
/// address space counts their whole stacks, usually 8 MiB each.
void shrink_thread_stacks();

/// Whether the last review found so much of the budget in use that no buffer should be kept for later.
bool is_memory_short();

/// Whether the last review found the cap so near that slowing gRPC's reading has not been enough.
bool is_memory_nearly_gone();

/// The lowest limit of the process's cgroup and those above it, in either version. `root` is "/" but in tests.
std::optional<size_t> cgroup_memory_limit(const std::filesystem::path& root);

/// A share of `MemoryBudget::call_bytes`, for memory that is about to be allocated.
class Reservation {
 public:
  Reservation() = default;
  explicit Reservation(size_t bytes) { resize(bytes); }
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation();

  /// Throws Code::kResourceExhausted if so much can never be had, and Code::kUnavailable if other calls hold it.
  void resize(size_t bytes);

 private:
  size_t bytes_ = 0;
};

/// The exception that is being handled, as the Error that its call ends with.
inline Error caught_error() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {Code::kResourceExhausted, "the server is out of memory"};
  } catch (const std::exception& error) {
    return {Code::kInternal, error.what()};
  }
}

/// What `make` returns, or what it throws as an Error, so that a call's failure stays that call's.
template <class Make>
auto attempt(Make make) -> Outcome<decltype(make())> {
  try {
    return make();
  } catch (const std::exception&) {
    return caught_error();
  }
}

}  // namespace winnow::server
