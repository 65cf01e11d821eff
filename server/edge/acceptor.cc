#include "edge/acceptor.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <array>
#include <cstring>

#include "log.h"
#include "winnow/error.h"

namespace winnow::server {
namespace {

/// So many unread bytes are a backlog. It is half of HTTP/2's first window.
constexpr int kBacklogBytes = 32 << 10;

/// Returns 0 if the descriptor is not open.
ino_t inode_of(int descriptor) {
  struct stat file {};
  return fstat(descriptor, &file) == 0 ? file.st_ino : 0;
}

}  // namespace

Acceptor::Acceptor(const std::vector<int>& listeners, size_t max_connections, Handlers handlers)
    : max_connections_(max_connections), handlers_(std::move(handlers)) {
  thread_ = std::thread([this, listeners] { run(listeners); });
}

Acceptor::~Acceptor() {
  stop_event_.signal();
  thread_.join();
}

size_t Acceptor::cut_off_backlogs() {
  const std::lock_guard lock(connections_mutex_);
  size_t ended = 0;
  for (const auto& [descriptor, inode] : connections_) {
    // gRPC may close its descriptor at any moment, but a copy goes on naming one file.
    const Descriptor copy(fcntl(descriptor, F_DUPFD_CLOEXEC, 0));
    int unread = 0;
    if (inode_of(copy.get()) != inode || ioctl(copy.get(), FIONREAD, &unread) != 0 || unread < kBacklogBytes) continue;
    // This comes first, so that a message which loses bytes below can get no answer.
    shutdown(copy.get(), SHUT_RDWR);
    std::array<char, kBacklogBytes> dropped{};
    while (recv(copy.get(), dropped.data(), dropped.size(), 0) > 0) continue;
    ++ended;
  }
  return ended;
}

void Acceptor::run(const std::vector<int>& listeners) {
  std::vector<pollfd> watched{{stop_event_.descriptor(), POLLIN, 0}};
  for (const int listener : listeners) watched.push_back({listener, POLLIN, 0});
  while (poll(watched.data(), watched.size(), -1) < 0 || watched[0].revents == 0) {
    for (size_t i = 1; i < watched.size(); ++i) {
      if ((watched[i].revents & (POLLHUP | POLLNVAL)) != 0) return handlers_.died("it was shut down");
      if (watched[i].revents != 0 && !accept_one(watched[i].fd)) return handlers_.died(std::strerror(errno));
    }
  }
}

/// Returns false if the listener is beyond use.
bool Acceptor::accept_one(int listener) {
  Descriptor connection(accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (connection.get() < 0) {
    const int error = errno;
    if (error == EMFILE || error == ENFILE || error == ENOBUFS || error == ENOMEM) {
      if (!std::exchange(is_starved_, true))
        log(LogLevel::kWarning, concat("new connections must wait: ", std::strerror(error)));
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
    // Any other error concerns one connection, or is temporary.
    return error != EBADF && error != EINVAL && error != ENOTSOCK;
  }
  is_starved_ = false;
  if (!admit(connection.get())) {
    handlers_.refused();
    return true;
  }
  const int on = 1;
  setsockopt(connection.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
  handlers_.take(listener, connection.release());
  return true;
}

/// gRPC does not say when it closes a connection, but its descriptor then names another file or none.
bool Acceptor::admit(int connection) {
  const std::lock_guard lock(connections_mutex_);
  if (connections_.size() >= max_connections_)
    std::erase_if(connections_, [](const auto& each) { return inode_of(each.first) != each.second; });
  if (connections_.size() >= max_connections_) return false;
  connections_[connection] = inode_of(connection);
  return true;
}

}  // namespace winnow::server
