#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "region.h"

namespace winnow::remote {

/// A client's shared memory: the regions of shared arrays, and a pool of scratch regions for other arrays and results.
class SharedMemory {
 public:
  explicit SharedMemory(MemorySocket socket) : socket_(std::move(socket)) {}

  const std::string& path() const { return socket_.path; }

  /// Makes and registers the memory of a shared array.
  std::shared_ptr<void> allocate(size_t bytes, Timeout timeout);
  /// The region of the shared array that holds these elements, if there is one.
  std::shared_ptr<Region> region_holding(const ArrayView& elements) const;

  /// A registered region of at least this size that no other call is using, or null if none can be had.
  std::shared_ptr<Region> borrow_scratch(size_t bytes, Timeout timeout);
  /// Takes back borrowed scratch. `is_reusable` is false if the server may still be using it.
  void return_scratch(std::shared_ptr<Region> region, bool is_reusable);

 private:
  /// Frees all idle scratch, to make room on the server. Returns whether there was any.
  bool drop_idle();

  const MemorySocket socket_;
  std::mutex mutex_;                           ///< Guards everything below.
  std::vector<std::shared_ptr<Region>> idle_;  ///< The longest idle comes first.
  size_t lent_ = 0;
  std::chrono::steady_clock::time_point no_new_scratch_until_;
};

}  // namespace winnow::remote
