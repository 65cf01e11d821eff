#pragma once

#include <sys/types.h>

#include <functional>
#include <mutex>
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

  /// Ends each connection whose peer sends faster than it is read, drops what it has sent, and returns how many it
  /// ended. It needs none of gRPC's threads, which can be too busy reading such a connection to reset a call.
  size_t cut_off_backlogs();

 private:
  void run(const std::vector<int>& listeners);
  bool accept_one(int listener);
  bool admit(int connection);

  const size_t max_connections_;
  const Handlers handlers_;
  std::mutex connections_mutex_;
  std::unordered_map<int, ino_t> connections_;  ///< The inode of each accepted descriptor, open or not.
  bool is_starved_ = false;
  const StopEvent stop_event_;
  std::thread thread_;
};

}  // namespace winnow::server
