#pragma once

#include <list>
#include <thread>

#include "edge/access.h"
#include "shared_memory/regions.h"
#include "sockets.h"

namespace winnow::server {

/// Serves the socket of --shared-memory-listen on a thread of its own. A connection registers one region, which lasts
/// until that connection closes; RegisterRegionRequest in winnow.proto has the protocol.
class Registrar {
 public:
  /// Throws if the path cannot be had.
  Registrar(const Config& config, size_t max_regions, Regions& regions);
  Registrar(const Registrar&) = delete;
  Registrar& operator=(const Registrar&) = delete;
  ~Registrar();

 private:
  struct Connection {
    Descriptor socket;
    TimePoint opened_at;
    std::optional<std::string> region{};
  };

  void run();
  /// Returns whether the connection stays open.
  bool answer(Connection& connection);
  std::string add_region(int socket);
  void accept_one();

  const TokenCheck token_;
  const size_t max_regions_;
  Regions& regions_;
  BoundAddress address_;
  std::list<Connection> connections_;
  size_t registered_ = 0;
  const StopEvent stop_event_;
  std::thread thread_{[this] { run(); }};
};

}  // namespace winnow::server
