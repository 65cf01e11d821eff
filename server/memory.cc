#include "memory.h"

#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <fstream>
#include <mutex>
#include <utility>

#include "allocator.h"

namespace winnow::server {
namespace {

/// A limit of this size or more is none.
constexpr size_t kUnlimited = size_t{1} << 60;

/// Reservations above this size leave a quarter of the budget to smaller ones, such as a camera's.
constexpr size_t kLargeReservationBytes = size_t{16} << 20;

/// Under a smaller budget, what a few reset messages leave behind can fill the cap between two reviews.
constexpr size_t kTightBudgetBytes = size_t{512} << 20;

/// The last quarter of a budget fills slowly, or this much of a large one.
constexpr size_t kMostSlowBytes = size_t{256} << 20;

/// What glibc gives a thread where `ulimit -s` is unlimited.
constexpr size_t kThreadStackBytes = size_t{2} << 20;

std::atomic<size_t> reserved_bytes = 0;
std::atomic<size_t> reservable_bytes = SIZE_MAX;
std::atomic<bool> memory_is_short = false;
std::atomic<bool> memory_is_nearly_gone = false;

struct Cap {
  const char* source;
  size_t statm_column;  ///< Where /proc/self/statm gives the pages that count against it.
  std::optional<size_t> limit{};
  size_t held_at_first = 0;
};

std::optional<size_t> resource_limit(int resource) {
  rlimit limit{};
  getrlimit(resource, &limit);
  return limit.rlim_cur >= kUnlimited ? std::nullopt : std::optional<size_t>(limit.rlim_cur);
}

size_t bytes_held(const Cap& cap) {
  std::ifstream statm("/proc/self/statm");
  size_t pages = 0;
  for (size_t column = 0; column <= cap.statm_column; ++column) statm >> pages;
  return pages * static_cast<size_t>(sysconf(_SC_PAGESIZE));
}

}  // namespace

std::optional<size_t> cgroup_memory_limit(const std::filesystem::path& root) {
  size_t lowest = kUnlimited;  // Version 1 spells "none" as a huge number, and version 2 as "max".
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool is_version_2 = line.starts_with("0::");
    if (!is_version_2 && line.find(":memory:") == std::string::npos) continue;
    const std::filesystem::path mount = root / (is_version_2 ? "sys/fs/cgroup" : "sys/fs/cgroup/memory");
    // A container may see its own group at the top of the mount, under another name than this.
    for (std::filesystem::path group = line.substr(line.find('/') + 1);; group = group.parent_path()) {
      size_t limit = 0;
      if (std::ifstream(mount / group / (is_version_2 ? "memory.max" : "memory.limit_in_bytes")) >> limit)
        lowest = std::min(lowest, limit);
      if (!group.has_relative_path()) break;
    }
  }
  return lowest < kUnlimited ? std::optional(lowest) : std::nullopt;
}

std::optional<MemoryBudget> review_memory() {
  static std::mutex mutex;
  static std::array caps{Cap{"its cgroup", 1}, Cap{"RLIMIT_AS", 0}, Cap{"RLIMIT_DATA", 5}};
  static bool was_tight = false;
  static std::optional<size_t> cgroup_limit;
  static std::chrono::steady_clock::time_point cgroup_due;
  const std::lock_guard lock(mutex);
  // Finding the cgroup's limit takes several files, so it is read only once a second.
  if (const auto now = std::chrono::steady_clock::now(); now >= cgroup_due) {
    cgroup_limit = cgroup_memory_limit("/");
    cgroup_due = now + std::chrono::seconds(1);
  }
  const std::array limits{cgroup_limit, resource_limit(RLIMIT_AS), resource_limit(RLIMIT_DATA)};

  std::optional<MemoryBudget> tightest;
  bool is_short = false;
  bool is_nearly_gone = false;
  std::optional<int64_t> quick_bytes;
  for (size_t i = 0; i < caps.size(); ++i) {
    Cap& cap = caps[i];
    if (cap.limit != limits[i]) {
      give_back_free_memory();
      cap.limit = limits[i];
      cap.held_at_first = bytes_held(cap);
    }
    if (!cap.limit) continue;
    const size_t budget = *cap.limit - std::min(*cap.limit, cap.held_at_first);
    if (!tightest || budget < tightest->bytes) tightest = {budget, cap.source};
    const size_t held = bytes_held(cap);
    is_short |= held > cap.held_at_first + budget / 4;
    const size_t slow_bytes = std::min(budget / 4, kMostSlowBytes);
    quick_bytes = std::min(quick_bytes.value_or(INT64_MAX), static_cast<int64_t>(*cap.limit - slow_bytes - held));
    is_nearly_gone |= held > *cap.limit - slow_bytes / 2;
  }
  slow_growth_after(quick_bytes);
  const bool is_tight = tightest && tightest->bytes < kTightBudgetBytes;
  if (std::exchange(was_tight, is_tight) != is_tight) hold_freed_memory(!is_tight);
  if (is_short) give_back_free_memory();
  memory_is_short = is_short;
  memory_is_nearly_gone = is_nearly_gone;
  reservable_bytes = tightest ? tightest->call_bytes() : SIZE_MAX;
  return tightest;
}

void shrink_thread_stacks() {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kThreadStackBytes);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
}

bool is_memory_short() { return memory_is_short; }

bool is_memory_nearly_gone() { return memory_is_nearly_gone; }

Reservation::~Reservation() { reserved_bytes -= bytes_; }

void Reservation::resize(size_t bytes) {
  if (bytes <= bytes_) {
    reserved_bytes -= bytes_ - bytes;
    bytes_ = bytes;
    return;
  }
  const size_t growth = bytes - bytes_;
  if (growth > kLargeReservationBytes) review_memory();
  const size_t most = bytes > kLargeReservationBytes ? reservable_bytes / 4 * 3 : reservable_bytes.load();
  if (bytes > most) {
    throw Error(Code::kResourceExhausted, concat("the server is out of memory: the call needs ", bytes,
                                                 " bytes, and the cap on its memory leaves a call ", most));
  }
  if ((reserved_bytes += growth) > most || (bytes > kLargeReservationBytes && !can_grow_quickly(growth))) {
    reserved_bytes -= growth;
    throw Error(Code::kUnavailable, "the server is busy: other calls hold all that the cap on its memory allows");
  }
  bytes_ = bytes;
}

}  // namespace winnow::server
