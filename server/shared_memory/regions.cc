#include "shared_memory/regions.h"

#include <openssl/crypto.h>

#include <mutex>
#include <thread>

namespace winnow::server {
namespace {

/// How long a new region waits for removed ones to be freed. A call lets go of its regions just after its answer, by
/// when its client may be asking for their room.
constexpr auto kLingerTime = std::chrono::milliseconds(250);

}  // namespace

bool Regions::EqualInConstantTime::operator()(const std::string& a, const std::string& b) const {
  return a.size() == b.size() && CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

std::shared_ptr<const Region> Regions::find(const std::string& name) const {
  if (max_bytes_ == 0)
    throw Error(Code::kFailedPrecondition, "this server takes no shared memory; start it with --shared-memory-listen");
  const std::shared_lock lock(mutex_);
  const auto found = named_.find(name);
  if (found == named_.end()) throw Error(Code::kNotFound, "no region of shared memory is registered under that name");
  return found->second;
}

void Regions::add(const std::string& name, int file) {
  if (named_.contains(name)) throw Error(Code::kAlreadyExists, "another connection holds a region of that name");
  const size_t bytes = Region::checked_size(file);
  size_t named_bytes = held_bytes_;
  for (const std::shared_ptr<const Region>& region : removed_) named_bytes -= region->bytes().size();
  const bool may_fit = bytes <= max_bytes_ - named_bytes;
  const auto give_up_at = std::chrono::steady_clock::now() + kLingerTime;
  while (free_unused() && may_fit && bytes > max_bytes_ - held_bytes_ && std::chrono::steady_clock::now() < give_up_at)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  if (bytes > max_bytes_ - held_bytes_) {
    throw Error(Code::kResourceExhausted, concat("a region of ", bytes, " bytes does not fit beside the ", held_bytes_,
                                                 " that are registered, in --max-shared-bytes ", max_bytes_));
  }
  auto region = std::make_shared<const Region>(file, bytes, device_);
  const std::lock_guard lock(mutex_);
  named_.emplace(name, std::move(region));
  held_bytes_ += bytes;
  report();
}

void Regions::remove(const std::string& name) {
  removed_.push_back(named_.at(name));
  const std::lock_guard lock(mutex_);
  named_.erase(name);
}

bool Regions::free_unused() {
  // Nothing can find a removed region, so its count of users only falls.
  for (std::shared_ptr<const Region>& region : removed_) {
    if (region.use_count() > 1) continue;
    held_bytes_ -= region->bytes().size();
    region.reset();
  }
  if (std::erase(removed_, nullptr) > 0) report();
  return !removed_.empty();
}

}  // namespace winnow::server
