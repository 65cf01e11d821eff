#include "edge/registrar.h"

#include <poll.h>

#include <array>
#include <cstring>

#include "log.h"
#include "wire/wire.h"

namespace winnow::server {
namespace {

/// Further connections wait to be accepted while this many have yet to register their region.
constexpr size_t kMostUnregistered = 16;
/// A connection that has sent nothing for this long is closed.
constexpr auto kRegistrationTime = std::chrono::seconds(2);
/// How often to look again while a removed region is in use, or a connection has yet to speak.
constexpr auto kRecheckInterval = std::chrono::milliseconds(20);

struct Packet {
  std::string bytes;
  std::vector<Descriptor> files;
};

Packet receive_packet(int socket) {
  Packet packet{std::string(size_t{16} << 10, '\0'), {}};
  iovec data{packet.bytes.data(), packet.bytes.size()};
  // Room for two descriptors is enough to see that there are too many. The kernel closes those that do not fit.
  alignas(cmsghdr) std::array<char, CMSG_SPACE(2 * sizeof(int))> control{};
  msghdr header{};
  header.msg_iov = &data;
  header.msg_iovlen = 1;
  header.msg_control = control.data();
  header.msg_controllen = control.size();
  const ssize_t length = recvmsg(socket, &header, MSG_CMSG_CLOEXEC);
  if (length < 0) throw Error(Code::kUnavailable, concat("cannot read the request: ", std::strerror(errno)));
  packet.bytes.resize(length);
  if (const cmsghdr* part = CMSG_FIRSTHDR(&header); part != nullptr && part->cmsg_type == SCM_RIGHTS) {
    const auto* numbers = reinterpret_cast<const int*>(CMSG_DATA(part));
    for (const int number : std::span(numbers, (part->cmsg_len - CMSG_LEN(0)) / sizeof(int)))
      packet.files.emplace_back(number);
  }
  if ((header.msg_flags & MSG_TRUNC) != 0) throw invalid_argument("the packet is too long");
  return packet;
}

}  // namespace

Registrar::Registrar(const Config& config, size_t max_regions, Regions& regions)
    : token_(config.token_file),
      max_regions_(max_regions),
      regions_(regions),
      address_("unix:" + config.shared_memory_listen, "--shared-memory-listen", SOCK_SEQPACKET) {}

Registrar::~Registrar() {
  stop_event_.signal();
  thread_.join();
}

void Registrar::run() {
  std::vector<pollfd> watched;
  while (true) {
    const size_t unregistered = connections_.size() - registered_;
    watched = {{stop_event_.descriptor(), POLLIN, 0},
               {unregistered < kMostUnregistered ? address_.sockets()[0].get() : -1, POLLIN, 0}};
    for (const Connection& connection : connections_) watched.push_back({connection.socket.get(), POLLIN, 0});
    const bool must_recheck = regions_.free_unused() || unregistered > 0;
    poll(watched.data(), watched.size(), must_recheck ? static_cast<int>(kRecheckInterval.count()) : -1);
    if (watched[0].revents != 0) return;

    // Closed connections go first, so that a client which gives up one region finds room for its next.
    const TimePoint now = std::chrono::steady_clock::now();
    std::vector<std::list<Connection>::iterator> asking;
    auto event = watched.begin() + 2;
    for (auto next = connections_.begin(); next != connections_.end(); ++event) {
      const auto connection = next++;
      if (connection->region && event->revents != 0) {
        regions_.remove(*connection->region);
        --registered_;
        connections_.erase(connection);
      } else if (event->revents != 0) {
        asking.push_back(connection);
      } else if (!connection->region && now - connection->opened_at > kRegistrationTime) {
        connections_.erase(connection);
      }
    }
    for (const auto& connection : asking) {
      if (!answer(*connection)) connections_.erase(connection);
    }
    if (watched[1].revents != 0) accept_one();
  }
}

void Registrar::accept_one() {
  Descriptor socket(accept4(address_.sockets()[0].get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (socket.get() < 0) return std::this_thread::sleep_for(kRecheckInterval);  // There may be no descriptor to spare.
  connections_.push_back({std::move(socket), std::chrono::steady_clock::now()});
}

bool Registrar::answer(Connection& connection) {
  const Outcome<std::string> name = attempt([&] { return add_region(connection.socket.get()); });
  v1::RegisterRegionResponse response;
  v1::Status& status = *response.mutable_status();
  if (name.ok()) {
    connection.region = name.value();
    ++registered_;
  } else {
    wire::to_wire(name.error(), status);
    log(LogLevel::kDebug, concat("a region was refused: ", name.error().what()));
  }
  const std::string bytes = response.SerializeAsString();
  send(connection.socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);  // If the client has left, poll will say so.
  return name.ok();
}

std::string Registrar::add_region(int socket) {
  const Packet packet = receive_packet(socket);
  v1::RegisterRegionRequest request;
  if (!request.ParseFromString(packet.bytes)) throw invalid_argument("the packet is not a RegisterRegionRequest");
  if (const std::optional<Error> refusal = token_.refusal(request.token())) throw Error(*refusal);
  wire::refuse_unknown_fields(request);
  if (request.region().size() != wire::kRegionNameBytes) {
    throw invalid_argument("a region's name must be ", wire::kRegionNameBytes, " random bytes, but this has ",
                           request.region().size());
  }
  if (packet.files.size() != 1) throw invalid_argument("the packet must carry exactly one descriptor");
  if (registered_ >= max_regions_) {
    throw Error(Code::kResourceExhausted,
                concat("the server has its most of ", max_regions_, " regions; put many arrays in one"));
  }
  regions_.add(request.region(), packet.files[0].get());
  return request.region();
}

}  // namespace winnow::server
