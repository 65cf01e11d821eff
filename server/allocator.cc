#include "allocator.h"

#if WINNOW_JEMALLOC

#include <jemalloc/jemalloc.h>
#include <sys/types.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

#include "winnow/error.h"

// glibc either unmaps each large message, whose pages then fault in anew, or keeps them for ever. This reuses free
// memory for half a minute and then unmaps it, so that it also leaves a cap on the address space.
const char* malloc_conf =
    "background_thread:true,max_background_threads:1,dirty_decay_ms:30000,retain:false,dss:disabled,"
    // Large blocks are as reusable as others, and may be split for the next message's pieces.
    "oversize_threshold:0,lg_extent_max_active_fit:20,"
    // A thread keeps a few blocks of the size that gRPC reads into, and does not tidy its cache after every one.
    "tcache_max:131072,tcache_nslots_large:4,tcache_gc_incr_bytes:4194304,"
    // Each arena maps megabytes of its own when first used, which no budget counts. The default is four for each core.
    "narenas:8";

namespace winnow::server {
namespace {

constexpr size_t kSmallMappingBytes = size_t{128} << 10;
constexpr int64_t kNeverSlow = INT64_MAX / 2;  // With room for what unmapping adds.

std::atomic<int64_t> bytes_until_slow = kNeverSlow;
extent_hooks_t* usual_hooks = nullptr;

template <class T>
T setting(const char* name) {
  T value{};
  size_t size = sizeof(T);  // NOLINT(bugprone-sizeof-expression): a setting may be a pointer.
  mallctl(name, &value, &size, nullptr, 0);
  return value;
}

template <class T>
void set_for_each_arena(const char* name, T value) {
  for (unsigned i = 0; i < setting<unsigned>("arenas.narenas"); ++i) {
    const std::string path = concat("arena.", i, ".", name);
    mallctl(path.c_str(), nullptr, nullptr, &value, sizeof(T));  // NOLINT(bugprone-sizeof-expression)
  }
}

void* map_counted(extent_hooks_t* /*ours*/, void* address, size_t bytes, size_t alignment, bool* zero, bool* commit,
                  unsigned arena) {
  if (bytes <= kSmallMappingBytes && bytes_until_slow < 0) {
    static std::mutex one_at_a_time;
    const std::lock_guard lock(one_at_a_time);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  void* mapped = usual_hooks->alloc(usual_hooks, address, bytes, alignment, zero, commit, arena);
  if (mapped != nullptr) bytes_until_slow -= static_cast<int64_t>(bytes);
  return mapped;
}

bool unmap_counted(extent_hooks_t* /*ours*/, void* address, size_t bytes, bool committed, unsigned arena) {
  const bool declined = usual_hooks->dalloc(usual_hooks, address, bytes, committed, arena);
  if (!declined) bytes_until_slow += static_cast<int64_t>(bytes);
  return declined;
}

/// Agrees, as the usual hook does with dss disabled. That one also sets up a thread which has only freed so far, and in
/// jemalloc 5.3.0 this takes a lock that the thread already holds.
bool allow_merge(extent_hooks_t* /*ours*/, void* /*first*/, size_t /*first_bytes*/, void* /*second*/,
                 size_t /*second_bytes*/, bool /*committed*/, unsigned /*arena*/) {
  return false;  // No error.
}

void count_mappings() {
  usual_hooks = setting<extent_hooks_t*>("arena.0.extent_hooks");
  static extent_hooks_t hooks = *usual_hooks;
  hooks.alloc = map_counted;
  hooks.dalloc = unmap_counted;
  hooks.merge = allow_merge;
  set_for_each_arena("extent_hooks", &hooks);
}

}  // namespace

void give_back_free_memory() {
  mallctl(concat("arena.", MALLCTL_ARENAS_ALL, ".purge").c_str(), nullptr, nullptr, nullptr, 0);
}

void hold_freed_memory(bool holds) {
  ssize_t milliseconds = holds ? setting<ssize_t>("opt.dirty_decay_ms") : 0;
  // The default for arenas that are not yet in use.
  mallctl("arenas.dirty_decay_ms", nullptr, nullptr, &milliseconds, sizeof(milliseconds));
  set_for_each_arena("dirty_decay_ms", milliseconds);
}

void slow_growth_after(std::optional<int64_t> bytes) {
  bytes_until_slow = bytes.value_or(kNeverSlow);
  static std::once_flag counting;
  if (bytes) std::call_once(counting, count_mappings);
}

bool can_grow_quickly(size_t bytes) { return std::cmp_less_equal(bytes, bytes_until_slow.load()); }

}  // namespace winnow::server

#else

void winnow::server::give_back_free_memory() {}
void winnow::server::hold_freed_memory(bool /*holds*/) {}
void winnow::server::slow_growth_after(std::optional<int64_t> /*bytes*/) {}
bool winnow::server::can_grow_quickly(size_t /*bytes*/) { return true; }

#endif
