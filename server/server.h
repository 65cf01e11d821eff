#pragma once

#include <functional>
#include <memory>
#include <string>

#include "config.h"
#include "hardware.h"

namespace winnow::server {

/// The parts of a running server, put together.
class Server {
 public:
  /// Warms up, then listens. Throws if it cannot. If the GPU later fails or hangs, or a listening socket dies, health
  /// fails and `on_fault` is called, on any thread; the process should then `stop` and exit.
  Server(Config config, Hardware& hardware, std::function<void()> on_fault = {});
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  /// Stops, and waits for the lanes: never returns while one is hung.
  ~Server();

  /// The bound addresses, with the real port in place of 0. `address` is the first of --listen.
  const std::string& address() const;
  const std::string& metrics_address() const;
  const std::string& health_address() const;

  /// Fails readiness, so that balancers turn away, and goes on serving.
  void set_not_ready();

  /// Refuses new calls, answers every accepted one, and closes all connections.
  void stop();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

/// All of winnow-server's `main`: flags, logging, signals and the exit code.
int run_server(int argc, const char* const* argv, Hardware& hardware);

}  // namespace winnow::server
