#include "metrics_page.h"

#include <microhttpd.h>
#include <sys/socket.h>

#include <deque>

#include "winnow/error.h"

namespace winnow::server {

/// The libmicrohttpd server of one socket. All but its constructor and destructor run on the library's one thread.
class MetricsPage::Daemon {
 public:
  Daemon(Descriptor listener, const std::function<std::string()>& render) : render_(render) {
    constexpr unsigned kIdleSeconds = 120;
    constexpr unsigned kHardLimit = 2 * kMaxConnections;  // Evicted connections take a moment to close.
    daemon_ = MHD_start_daemon(MHD_USE_EPOLL_INTERNAL_THREAD | MHD_USE_ITC, 0, nullptr, nullptr, &answer, this,
                               MHD_OPTION_LISTEN_SOCKET, listener.release(), MHD_OPTION_CONNECTION_TIMEOUT,
                               kIdleSeconds, MHD_OPTION_CONNECTION_LIMIT, kHardLimit, MHD_OPTION_NOTIFY_CONNECTION,
                               &track, this, MHD_OPTION_END);
    if (daemon_ == nullptr) throw Error(Code::kUnavailable, "cannot start serving metrics");
  }
  Daemon(const Daemon&) = delete;
  Daemon& operator=(const Daemon&) = delete;
  ~Daemon() { MHD_stop_daemon(daemon_); }

 private:
  static MHD_Result answer(void* self, MHD_Connection* connection, const char* path, const char* /*method*/,
                           const char* /*version*/, const char* /*body*/, size_t* /*body_size*/, void** /*state*/) try {
    const bool found = std::string_view(path).starts_with("/metrics");
    std::string page = found ? static_cast<Daemon*>(self)->render_() : "The metrics are at /metrics.\n";
    MHD_Response* response = MHD_create_response_from_buffer(page.size(), page.data(), MHD_RESPMEM_MUST_COPY);
    if (response == nullptr) return MHD_NO;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8");
    const MHD_Result queued = MHD_queue_response(connection, found ? MHD_HTTP_OK : MHD_HTTP_NOT_FOUND, response);
    MHD_destroy_response(response);
    return queued;
  } catch (const std::bad_alloc&) {
    return MHD_NO;
  }

  static void track(void* self, MHD_Connection* connection, void** /*state*/, MHD_ConnectionNotificationCode event) {
    std::deque<MHD_Connection*>& open = static_cast<Daemon*>(self)->open_;
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) return void(std::erase(open, connection));
    open.push_back(connection);
    if (open.size() <= kMaxConnections) return;
    shutdown(MHD_get_connection_info(open.front(), MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd, SHUT_RDWR);
    open.pop_front();
  }

  const std::function<std::string()>& render_;
  std::deque<MHD_Connection*> open_;  ///< Oldest first.
  MHD_Daemon* daemon_;
};

MetricsPage::MetricsPage(const std::string& address, std::function<std::string()> render)
    // A port alone is on every interface.
    : bound_(address.find_first_not_of("0123456789") == std::string::npos ? "0.0.0.0:" + address : address,
             "--metrics-listen"),
      render_(std::move(render)) {
  for (Descriptor& listener : bound_.sockets()) daemons_.emplace_back(std::move(listener), render_);
}

MetricsPage::~MetricsPage() = default;

}  // namespace winnow::server
