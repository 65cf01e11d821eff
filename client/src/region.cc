#include "region.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "wire/wire.h"

namespace winnow::remote {
namespace {

constexpr double kLongestRegistrationSeconds = 30;

Error no_memory(size_t bytes, int cause) {
  return {Code::kResourceExhausted, concat("cannot make ", bytes, " bytes of shared memory: ", std::strerror(cause))};
}

std::string secret_name() {
  std::string name(wire::kRegionNameBytes, '\0');
  if (getentropy(name.data(), name.size()) != 0)
    throw Error(Code::kInternal, concat("cannot name a region of shared memory: ", std::strerror(errno)));
  return name;
}

Descriptor sealed_file(size_t bytes) {
  // A memfd has no limit of its own: filling one that is too large would end with a process being killed.
  if (bytes / getpagesize() > static_cast<size_t>(sysconf(_SC_PHYS_PAGES))) throw no_memory(bytes, ENOMEM);
  Descriptor file(memfd_create("winnow", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (file.get() < 0) throw no_memory(bytes, errno);
  // The pages are taken now, so that a lack of memory is an error here and not a SIGBUS later.
  if (const int cause = posix_fallocate(file.get(), 0, static_cast<off_t>(bytes))) throw no_memory(bytes, cause);
  if (fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK) != 0) throw no_memory(bytes, errno);
  return file;
}

Mapping map_file(const Descriptor& file, size_t bytes) {
  void* mapping = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (mapping == MAP_FAILED) throw no_memory(bytes, errno);
  return {mapping, bytes};
}

Error not_registered(const std::string& path, int cause) {
  const std::string failed = concat("cannot register shared memory at ", path, ": ");
  if (cause == EAGAIN) return {Code::kDeadlineExceeded, failed + "the server did not answer in time"};
  if (cause == EACCES) return {Code::kPermissionDenied, failed + "this user may not write to the socket"};
  return {Code::kUnavailable,
          concat(failed, std::strerror(cause), "; is that the --shared-memory-listen of a running winnow-server?")};
}

/// Connects to the server's socket. The timeout holds for later sends and receives too.
Descriptor connect_to(const std::string& path, Timeout timeout) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  if (path.size() >= sizeof(address.sun_path)) throw not_registered(path, ENAMETOOLONG);
  path.copy(address.sun_path, path.size());
  // A socket takes 0 to mean no limit.
  const double seconds = std::clamp(timeout ? timeout->count() : INFINITY, 1e-3, kLongestRegistrationSeconds);
  const timeval patience{static_cast<time_t>(seconds), static_cast<suseconds_t>(std::fmod(seconds, 1) * 1e6)};

  Descriptor connection(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  for (const int direction : {SO_SNDTIMEO, SO_RCVTIMEO}) {
    if (connection.get() < 0 || setsockopt(connection.get(), SOL_SOCKET, direction, &patience, sizeof(patience)) != 0)
      throw not_registered(path, errno);
  }
  if (TEMP_FAILURE_RETRY(connect(connection.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address))) != 0)
    throw not_registered(path, errno);
  return connection;
}

bool send_with_file(const Descriptor& connection, std::string packet, int file) {
  iovec data{packet.data(), packet.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(file))> control{};
  msghdr header{};
  header.msg_iov = &data;
  header.msg_iovlen = 1;
  header.msg_control = control.data();
  header.msg_controllen = control.size();
  cmsghdr* rights = CMSG_FIRSTHDR(&header);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(sizeof(file));
  std::memcpy(CMSG_DATA(rights), &file, sizeof(file));
  return TEMP_FAILURE_RETRY(sendmsg(connection.get(), &header, MSG_NOSIGNAL)) >= 0;
}

}  // namespace

Region::Region(size_t bytes, MemorySocket socket, Timeout timeout)
    : socket_(std::move(socket)),
      name_(secret_name()),
      file_(sealed_file(bytes)),
      mapping_(map_file(file_, bytes)),
      connection_(registration(timeout)) {}

Descriptor Region::registration(Timeout timeout) const {
  v1::RegisterRegionRequest request;
  request.set_region(name_);
  request.set_token(socket_.token);
  Descriptor connection = connect_to(socket_.path, timeout);
  if (!send_with_file(connection, request.SerializeAsString(), file_.get())) throw not_registered(socket_.path, errno);

  std::string packet(size_t{16} << 10, '\0');
  const ssize_t length = TEMP_FAILURE_RETRY(recv(connection.get(), packet.data(), packet.size(), 0));
  if (length < 0) throw not_registered(socket_.path, errno);
  v1::RegisterRegionResponse response;
  if (!response.ParseFromArray(packet.data(), static_cast<int>(length)) || !response.has_status())
    throw not_registered(socket_.path, ECONNRESET);
  if (response.status().code() != 0) throw wire::from_wire(response.status());
  return connection;
}

bool Region::is_registered() const {
  // A server sends nothing after its answer, so any event is the end of the connection.
  const std::lock_guard lock(mutex_);
  pollfd watched{connection_.get(), POLLIN, 0};
  return poll(&watched, 1, 0) == 0;
}

void Region::register_again(Timeout timeout) {
  try {
    const std::lock_guard lock(mutex_);
    connection_ = registration(timeout);
  } catch (const Error& error) {
    if (error.code() != Code::kAlreadyExists && !is_registered()) throw;
  }
}

}  // namespace winnow::remote
