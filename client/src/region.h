#pragma once

#include <mutex>
#include <span>
#include <string>

#include "winnow/client.h"
#include "wire/descriptor.h"
#include "wire/mapping.h"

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

  std::span<std::byte> bytes() const { return mapping_.bytes(); }
  const std::string& name() const { return name_; }
  const MemorySocket& socket() const { return socket_; }

  bool is_registered() const;
  /// Registers the region with a server that has restarted. Nothing changes if the server still has it.
  void register_again(Timeout timeout);

 private:
  Descriptor registration(Timeout timeout) const;

  const MemorySocket socket_;
  const std::string name_;
  const Descriptor file_;
  const Mapping mapping_;
  mutable std::mutex mutex_;  ///< Guards `connection_`.
  Descriptor connection_;
};

}  // namespace winnow::remote
