#pragma once

// From the addresses that a caller names to the way that gRPC reaches them.

#include <optional>
#include <string>
#include <vector>

namespace winnow {

/// The HOST:PORT addresses of a target that has several, and none for any other.
std::vector<std::string> addresses_in_list(const std::string& target);

/// The target to give gRPC. gRPC takes a list only of IP addresses, so the names in a list are looked up here, once.
std::string resolved(const std::string& target);

struct Proxy {
  std::string address;  ///< Without the user and password.
  std::string variable;
};

/// The HTTP proxy that the environment names for `target`, by gRPC's rules. But a proxy cannot reach this machine's
/// loopback or sockets, and a tunnel leads to one address, so those and lists have none.
std::optional<Proxy> proxy_for(const std::string& target);

}  // namespace winnow
