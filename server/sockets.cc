#include "sockets.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <cstring>
#include <memory>
#include <set>

#include "winnow/error.h"

namespace winnow::server {
namespace {

/// Returns a listening socket. On failure the descriptor is -1, and `errno` says why.
Descriptor listen_at(const sockaddr* address, socklen_t length, int type) {
  Descriptor listener(socket(address->sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (listener.get() < 0) return listener;
  const int on = 1;
  const int off = 0;
  setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  if (address->sa_family == AF_INET6) setsockopt(listener.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof(off));
  if (bind(listener.get(), address, length) != 0 || listen(listener.get(), INT_MAX) != 0) return Descriptor();
  return listener;
}

/// The port lies at the same offset in IPv4 and IPv6 addresses.
in_port_t& port_of(sockaddr* address) { return reinterpret_cast<sockaddr_in*>(address)->sin_port; }

}  // namespace

BoundAddress::BoundAddress(const std::string& address, const char* flag, int socket_type)
    : address_(address), flag_(flag), socket_type_(socket_type) {
  address.starts_with("unix:") || address.starts_with("unix-abstract:") ? bind_unix() : bind_tcp();
}

BoundAddress::~BoundAddress() {
  if (!socket_file_.empty()) unlink(socket_file_.c_str());
}

void BoundAddress::fail(const std::string& cause) const {
  throw Error(Code::kUnavailable, concat("cannot listen on ", address_, " (", flag_, "): ", cause));
}

void BoundAddress::bind_tcp() {
  const size_t colon = address_.rfind(':');
  const char* end = address_.data() + address_.size();
  uint16_t port = 0;
  const auto [stop, problem] = std::from_chars(address_.data() + (colon + 1), end, port);
  if (colon == std::string::npos || problem != std::errc() || stop != end) fail("expected HOST:PORT or unix:PATH");
  std::string host = address_.substr(0, colon);
  if (host.starts_with("dns:")) host.erase(0, host.find_first_not_of('/', 4));  // gRPC's spelling of a name.
  std::erase_if(host, [](char c) { return c == '[' || c == ']'; });

  // As in gRPC, either wildcard stands for both families, where the machine has both.
  if (host == "0.0.0.0" || host == "::")
    host = Descriptor(socket(AF_INET6, SOCK_STREAM, 0)).get() < 0 ? "0.0.0.0" : "::";
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &found); error != 0) fail(gai_strerror(error));
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, &freeaddrinfo);

  std::set<std::string> seen;  // /etc/hosts may list an address twice.
  for (; found != nullptr; found = found->ai_next) {
    if (!seen.emplace(reinterpret_cast<const char*>(found->ai_addr), found->ai_addrlen).second) continue;
    port_of(found->ai_addr) = htons(port);
    Descriptor listener = listen_at(found->ai_addr, found->ai_addrlen, socket_type_);
    if (listener.get() < 0 && (errno == EADDRNOTAVAIL || errno == EAFNOSUPPORT)) continue;
    if (listener.get() < 0) fail(std::strerror(errno));
    getsockname(listener.get(), found->ai_addr, &found->ai_addrlen);
    port = ntohs(port_of(found->ai_addr));
    sockets_.push_back(std::move(listener));
  }
  if (sockets_.empty()) fail("it is not an address of this machine");
  address_ = concat(address_.substr(0, colon + 1), port);
}

void BoundAddress::bind_unix() {
  const bool is_abstract = address_.starts_with("unix-abstract:");
  const std::string name = address_.substr(address_.starts_with("unix://") ? 7 : address_.find(':') + 1);
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  if (name.size() >= sizeof(address.sun_path))
    fail(concat("a socket's path has at most ", sizeof(address.sun_path) - 1, " bytes"));
  name.copy(address.sun_path + (is_abstract ? 1 : 0), name.size());
  if (!is_abstract) {
    // A server that was killed leaves its socket's file behind. Only the lock tells that from a live server's.
    socket_file_lock_ = Descriptor(open((name + ".lock").c_str(), O_CREAT | O_RDWR | O_CLOEXEC | O_NOFOLLOW, 0600));
    if (socket_file_lock_.get() < 0) fail(std::strerror(errno));
    if (flock(socket_file_lock_.get(), LOCK_EX | LOCK_NB) != 0) fail("it is in use");
    struct stat file {};
    if (stat(name.c_str(), &file) == 0 && S_ISSOCK(file.st_mode)) unlink(name.c_str());
  }
  const auto length = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + name.size() + 1);
  Descriptor listener = listen_at(reinterpret_cast<const sockaddr*>(&address), length, socket_type_);
  if (listener.get() < 0) fail(std::strerror(errno));
  sockets_.push_back(std::move(listener));
  if (!is_abstract) socket_file_ = name;
}

StopEvent::StopEvent() : event_(eventfd(0, EFD_CLOEXEC)) {
  if (event_.get() < 0) throw Error(Code::kUnavailable, concat("cannot listen: ", std::strerror(errno)));
}

void StopEvent::signal() const { eventfd_write(event_.get(), 1); }

int raise_descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised{limit.rlim_max, limit.rlim_max};
  if (setrlimit(RLIMIT_NOFILE, &raised) == 0) limit = raised;
  return static_cast<int>(std::min<rlim_t>(limit.rlim_cur, INT_MAX));
}

}  // namespace winnow::server
