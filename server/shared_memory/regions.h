#pragma once

#include <shared_mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "metrics.h"
#include "shared_memory/region.h"

namespace winnow::server {

/// The regions of shared memory, by their secret names. `find` is safe from any thread. The rest belongs to one
/// thread, which thereby does all the pinning and unpinning, so that no call waits for either.
class Regions {
 public:
  /// If `max_bytes` is 0, shared memory is off. `device` is the GPU to pin for.
  Regions(size_t max_bytes, std::optional<int> device, Metrics& metrics)
      : max_bytes_(max_bytes), device_(device), metrics_(metrics) {}

  /// Throws if there is no such region.
  std::shared_ptr<const Region> find(const std::string& name) const;

  /// Maps and pins the file. Throws if the name is taken, the file is no sealed memfd, or there is no room.
  void add(const std::string& name, int file);

  /// The name is free at once. The memory stays until the calls that use it have ended.
  void remove(const std::string& name);

  /// Frees the removed regions that no call uses. Returns whether some are still in use.
  bool free_unused();

 private:
  struct EqualInConstantTime {
    bool operator()(const std::string& a, const std::string& b) const;
  };

  void report() const { metrics_.set_shared_memory(named_.size() + removed_.size(), held_bytes_); }

  const size_t max_bytes_;
  const std::optional<int> device_;
  Metrics& metrics_;

  mutable std::shared_mutex mutex_;  ///< Guards changes to `named_`.
  std::unordered_map<std::string, std::shared_ptr<const Region>, std::hash<std::string>, EqualInConstantTime> named_;
  std::vector<std::shared_ptr<const Region>> removed_;
  size_t held_bytes_ = 0;
};

}  // namespace winnow::server
