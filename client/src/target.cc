#include "target.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cstdlib>
#include <sstream>

#include "winnow/error.h"

namespace winnow {
namespace {

bool has_ip_scheme(const std::string& target) { return target.starts_with("ipv4:") || target.starts_with("ipv6:"); }

std::string lower_case(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

/// Splits at commas, trims each part, and leaves out empty parts.
std::vector<std::string> between_commas(const std::string& text) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream >> std::ws, part, ',');) {
    if (!part.empty()) parts.push_back(part.substr(0, part.find_last_not_of(" \t") + 1));
  }
  return parts;
}

/// The host in HOST, HOST:PORT, [IPV6]:PORT or a bare IPv6 address.
std::string host_in(const std::string& address) {
  if (address.starts_with('[')) return address.substr(1, address.find(']') - 1);
  return std::ranges::count(address, ':') == 1 ? address.substr(0, address.find(':')) : address;
}

/// The host's numeric addresses. A host that has none is no error: it is skipped like a replica that is down.
std::vector<std::string> ip_addresses_of(const std::string& host) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), nullptr, &hints, &found) != 0) return {};
  std::vector<std::string> addresses;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    std::array<char, NI_MAXHOST> text{};
    if (getnameinfo(each->ai_addr, each->ai_addrlen, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST) == 0)
      addresses.emplace_back(text.data());
  }
  freeaddrinfo(found);
  return addresses;
}

bool is_ipv6(const std::string& ip) { return ip.find(':') != std::string::npos; }
std::string as_ipv6(const std::string& ip) { return is_ipv6(ip) ? ip : "::ffff:" + ip; }

/// Whether `host` is an IP address within `network`, which is like 10.0.0.0/8.
bool is_in_network(const std::string& host, const std::string& network) {
  const size_t slash = network.find('/');
  if (slash == std::string::npos) return false;
  const std::string base = network.substr(0, slash);
  std::array<uint8_t, 16> ours{};
  std::array<uint8_t, 16> theirs{};
  uint8_t prefix = 0;
  if (inet_pton(AF_INET6, as_ipv6(host).c_str(), ours.data()) != 1 ||
      inet_pton(AF_INET6, as_ipv6(base).c_str(), theirs.data()) != 1 ||
      std::from_chars(&network[slash + 1], network.data() + network.size(), prefix).ec != std::errc())
    return false;
  const int bits = std::min(prefix + (is_ipv6(base) ? 0 : 96), 128);
  for (int bit = 0; bit < bits; ++bit) {
    if (((ours[bit / 8] ^ theirs[bit / 8]) & (0x80 >> bit % 8)) != 0) return false;
  }
  return true;
}

bool is_this_machine(const std::string& host) {
  const std::string name = concat('.', host, host.ends_with('.') ? "" : ".");
  return name.ends_with(".localhost.") ||
         std::ranges::any_of(std::array{"127.0.0.0/8", "0.0.0.0/32", "::/127"},
                             [&](const char* network) { return is_in_network(host, network); });
}

/// The name and the value of the first of these environment variables that is set, even to nothing.
std::pair<std::string, std::string> first_variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const char* value = std::getenv(name)) return {name, value};
  }
  return {};
}

bool is_exempt_from_proxy(const std::string& host) {
  const std::string exemptions = lower_case(first_variable({"no_grpc_proxy", "no_proxy"}).second);
  return std::ranges::any_of(between_commas(exemptions), [&](const std::string& exemption) {
    return host.ends_with(exemption) || is_in_network(host, exemption);
  });
}

/// HOST:PORT of http://USER:PASSWORD@HOST:PORT/, or nothing if gRPC cannot use the URL. Left to itself, it would take a
/// password with a slash for an address, and put that in its messages.
std::string proxy_address_in(const std::string& url) {
  const std::string scheme = "http://";
  if (!url.starts_with(scheme)) return "";
  const size_t at = url.find('@');
  const size_t end = std::min(url.find_first_of("/?#", scheme.size()), url.size());
  if (at != std::string::npos && (at > end || at != url.rfind('@'))) return "";
  const size_t begin = at == std::string::npos ? scheme.size() : at + 1;
  return url.substr(begin, end - begin);
}

}  // namespace

std::vector<std::string> addresses_in_list(const std::string& target) {
  if (target.find(',') == std::string::npos) return {};
  return between_commas(has_ip_scheme(target) ? target.substr(target.find(':') + 1) : target);
}

std::string resolved(const std::string& target) {
  const std::vector<std::string> list = addresses_in_list(target);
  if (list.empty() || has_ip_scheme(target)) return target;
  std::vector<std::pair<std::string, std::string>> found;
  for (const std::string& address : list) {
    const std::string host = host_in(address);
    if (host == address || address.ends_with(']'))
      throw invalid_argument("the target lists several addresses, so each must be HOST:PORT, but one is '", address,
                             "'");
    for (const std::string& ip : ip_addresses_of(host)) {
      const std::pair endpoint(ip, address.substr(address.rfind(':')));
      if (std::ranges::find(found, endpoint) == found.end()) found.push_back(endpoint);
    }
  }
  if (found.empty()) throw invalid_argument("no name in ", target, " has an address");
  const bool needs_ipv6 = std::ranges::any_of(found, [](const auto& endpoint) { return is_ipv6(endpoint.first); });
  std::string joined;
  for (const auto& [ip, port] : found)
    joined += concat(joined.empty() ? "" : ",", needs_ipv6 ? concat('[', as_ipv6(ip), ']') : ip, port);
  return (needs_ipv6 ? "ipv6:" : "ipv4:") + joined;
}

std::optional<Proxy> proxy_for(const std::string& target) {
  const std::string scheme = target.substr(0, target.find(':'));
  if (scheme == "unix" || scheme == "unix-abstract" || scheme == "vsock" || !addresses_in_list(target).empty())
    return std::nullopt;
  const std::string path = scheme == "dns" || has_ip_scheme(target) ? target.substr(target.find(':') + 1) : target;
  const std::string host = lower_case(host_in(path.substr(path.rfind('/') + 1)));
  const auto [variable, url] = first_variable({"grpc_proxy", "https_proxy", "http_proxy"});
  const std::string address = proxy_address_in(url);
  if (address.empty() || is_this_machine(host) || is_exempt_from_proxy(host)) return std::nullopt;
  return Proxy{address, variable};
}

}  // namespace winnow
