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

  /// The bound address, with the real port in place of 0.
  const std::string& address() const { return address_; }
  /// The listening sockets, which are non-blocking.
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

/// Tells a thread that waits in `poll` to stop.
class StopEvent {
 public:
  /// Throws if the process has no descriptor to spare.
  StopEvent();

  /// Becomes readable once `signal` has been called.
  int descriptor() const { return event_.get(); }
  void signal() const;

 private:
  Descriptor event_;
};

/// Raises the process's limit on open files as far as it may, and returns it.
int raise_descriptor_limit();

}  // namespace winnow::server
