#pragma once

#include <sys/socket.h>

#include <string>
#include <vector>

#include "wire/descriptor.h"

namespace winnow::server {

/// The listening sockets of one address: several if its host has several.
class BoundAddress {
 public:
  /// `address` is HOST:PORT, unix:PATH or unix-abstract:NAME, and `flag` is where it came from. Throws if it cannot be
  /// had.
  BoundAddress(const std::string& address, const char* flag, int socket_type = SOCK_STREAM);
  BoundAddress(const BoundAddress&) = delete;
  BoundAddress& operator=(const BoundAddress&) = delete;
  ~BoundAddress();

  /// With the real port in place of 0.
  const std::string& address() const { return address_; }
  /// They do not block.
  std::vector<Descriptor>& sockets() { return sockets_; }

 private:
  void bind_tcp();
  void bind_unix();
  [[noreturn]] void fail(const std::string& cause) const;

  std::string address_;
  const char* flag_;
  int socket_type_;
  std::vector<Descriptor> sockets_;
  std::string socket_file_;
  Descriptor socket_file_lock_;
};

/// Raises the process's limit on open files as far as it may, and returns it.
int raise_descriptor_limit();

}  // namespace winnow::server
