#pragma once

#include <functional>
#include <list>
#include <string>

#include "sockets.h"

namespace winnow::server {

/// Serves /metrics over HTTP. No connection holds a thread, and a new one pushes the oldest out when there are many, so
/// peers that are idle or slow cannot keep a scrape waiting.
class MetricsPage {
 public:
  static constexpr int kMaxConnections = 32;

  /// `render` gives the page. Throws if the address cannot be had.
  MetricsPage(const std::string& address, std::function<std::string()> render);
  MetricsPage(const MetricsPage&) = delete;
  MetricsPage& operator=(const MetricsPage&) = delete;
  ~MetricsPage();

  /// The bound address, with the real port in place of 0.
  const std::string& address() const { return bound_.address(); }

 private:
  class Daemon;

  BoundAddress bound_;
  const std::function<std::string()> render_;
  std::list<Daemon> daemons_;  ///< One for each listening socket.
};

}  // namespace winnow::server
