#pragma once

#include <mutex>
#include <span>
#include <string>

#include "winnow/client.h"
#include "wire/descriptor.h"

namespace winnow::remote {

/// Where a server takes shared memory.
struct MemorySocket {
  std::string path;
  std::string token;
};

/// A sealed memfd, its mapping, and the connection that keeps it registered with a server.
class Region {
 public:
  /// Throws if the memory cannot be had, or the server refuses it.
  Region(size_t bytes, MemorySocket socket, Timeout timeout);

  std::span<std::byte> bytes() const { return {mapping_.get(), mapping_.get_deleter().bytes}; }
  const std::string& name() const { return name_; }
  const MemorySocket& socket() const { return socket_; }

  bool is_registered() const;
  /// For a server that has restarted. It changes nothing if the server has the region.
  void register_again(Timeout timeout);

 private:
  struct Unmap {
    size_t bytes;
    void operator()(std::byte* mapping) const;
  };

  Descriptor registration(Timeout timeout) const;

  const MemorySocket socket_;
  const std::string name_;
  const Descriptor file_;
  const std::unique_ptr<std::byte, Unmap> mapping_;
  mutable std::mutex mutex_;  ///< Guards `connection_`.
  Descriptor connection_;
};

}  // namespace winnow::remote
