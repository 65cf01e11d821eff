#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include "sockets.h"

namespace winnow::server {

/// Accepts connections on a thread of its own, up to a limit. gRPC 1.51 has no such limit, and once `accept` has failed
/// for want of a descriptor it never calls it again.
class Acceptor {
 public:
  struct Handlers {
    std::function<void(int listener, int connection)> take;  ///< Takes ownership of the connection.
    std::function<void()> refused;                           ///< A connection was closed for the limit.
    std::function<void(const std::string& why)> died;        ///< Nothing more will be accepted.
  };

  /// The listening sockets must outlive the acceptor.
  Acceptor(const std::vector<int>& listeners, size_t max_connections, Handlers handlers);
  Acceptor(const Acceptor&) = delete;
  Acceptor& operator=(const Acceptor&) = delete;
  ~Acceptor();

 private:
  void run(const std::vector<int>& listeners);
  bool accept_one(int listener);
  bool has_room();

  const size_t max_connections_;
  const Handlers handlers_;
  std::unordered_map<int, ino_t> connections_;  ///< The inode of each accepted descriptor, open or not.
  bool is_starved_ = false;
  const StopEvent stop_event_;
  std::thread thread_;
};

}  // namespace winnow::server
