#include "shared_memory.h"

#include <algorithm>
#include <bit>
#include <map>
#include <shared_mutex>

namespace winnow::remote {
namespace {

constexpr size_t kLeastScratchBytes = size_t{1} << 20;
constexpr size_t kMostIdleBytes = size_t{256} << 20;
constexpr size_t kMostScratchRegions = 64;  // Each takes two descriptors, and a process may have as few as 1,024.
constexpr auto kPauseAfterRefusal = std::chrono::seconds(1);

/// The regions of all the shared arrays of this process, by address.
struct ArrayRegions {
  std::shared_mutex mutex;
  std::map<const std::byte*, std::shared_ptr<Region>> by_address;
};

const std::shared_ptr<ArrayRegions>& array_regions() {
  static const auto kRegions = std::make_shared<ArrayRegions>();
  return kRegions;
}

}  // namespace

std::shared_ptr<void> SharedMemory::allocate(size_t bytes, Timeout timeout) {
  const auto make_region = [&] { return std::make_shared<Region>(std::max<size_t>(bytes, 1), socket_, timeout); };
  std::shared_ptr<Region> region;
  try {
    region = make_region();
  } catch (const Error& error) {
    if (error.code() != Code::kResourceExhausted || !drop_idle()) throw;
    region = make_region();
  }
  std::byte* address = region->bytes().data();
  // A static array may be destroyed after array_regions()'s own pointer, so the deleter holds a copy of that pointer.
  std::shared_ptr<void> memory(address, [regions = array_regions()](const std::byte* ended) {
    const std::lock_guard lock(regions->mutex);
    regions->by_address.erase(ended);
  });
  const std::lock_guard lock(array_regions()->mutex);
  array_regions()->by_address.emplace(address, region);
  return memory;
}

std::shared_ptr<Region> SharedMemory::region_holding(const ArrayView& elements) const {
  const auto* first = static_cast<const std::byte*>(elements.data);
  ArrayRegions& regions = *array_regions();
  const std::shared_lock lock(regions.mutex);
  const auto after = regions.by_address.upper_bound(first);
  if (after == regions.by_address.begin()) return nullptr;
  const std::shared_ptr<Region>& region = std::prev(after)->second;
  const bool holds = std::less_equal()(first + elements.bytes(), std::to_address(region->bytes().end()));
  return holds && region->socket().path == socket_.path ? region : nullptr;
}

std::shared_ptr<Region> SharedMemory::borrow_scratch(size_t bytes, Timeout timeout) {
  std::unique_lock lock(mutex_);
  const auto waste = [bytes](const std::shared_ptr<Region>& region) {
    return region->bytes().size() < bytes ? SIZE_MAX : region->bytes().size() - bytes;
  };
  while (!idle_.empty()) {
    const auto best = std::ranges::min_element(idle_.rbegin(), idle_.rend(), {}, waste);
    if (waste(*best) == SIZE_MAX) break;
    std::shared_ptr<Region> region = std::move(*best);
    idle_.erase(std::prev(best.base()));
    if (!region->is_registered()) continue;
    ++lent_;
    return region;
  }
  if (lent_ >= kMostScratchRegions || std::chrono::steady_clock::now() < no_new_scratch_until_) return nullptr;
  if (++lent_ + idle_.size() > kMostScratchRegions) idle_.erase(idle_.begin());
  lock.unlock();
  try {
    // A region too large to be kept serves only this call, and so is not rounded up.
    const size_t size = bytes > kMostIdleBytes ? bytes : std::max(std::bit_ceil(bytes), kLeastScratchBytes);
    return std::make_shared<Region>(size, socket_, timeout);
  } catch (const Error&) {  // The call goes by value.
    lock.lock();
    --lent_;
    no_new_scratch_until_ = std::chrono::steady_clock::now() + kPauseAfterRefusal;
    return nullptr;
  }
}

bool SharedMemory::drop_idle() {
  const std::lock_guard lock(mutex_);
  return !std::exchange(idle_, {}).empty();
}

void SharedMemory::return_scratch(std::shared_ptr<Region> region, bool is_reusable) {
  const std::lock_guard lock(mutex_);
  --lent_;
  if (!is_reusable || region->bytes().size() > kMostIdleBytes) return;
  idle_.push_back(std::move(region));
  size_t idle_bytes = 0;
  for (const std::shared_ptr<Region>& each : idle_) idle_bytes += each->bytes().size();
  for (; idle_bytes > kMostIdleBytes; idle_.erase(idle_.begin())) idle_bytes -= idle_.front()->bytes().size();
}

}  // namespace winnow::remote
