#pragma once

// A real server in this process, on a port of its own.

#include <grpcpp/grpcpp.h>
#include <unistd.h>

#include "log.h"
#include "server.h"
#include "winnow/client.h"
#include "winnow/v1/winnow.grpc.pb.h"

namespace winnow::testing {

inline server::Config test_config(server::BackendChoice backend) {
  server::start_logging(server::LogFormat::kText, server::LogLevel::kError);
  return {
      .listen = {"127.0.0.1:0"}, .metrics_listen = "127.0.0.1:0", .backend = backend, .streams = 1, .cpu_threads = 2};
}

/// A path for a socket that no other test uses.
inline std::string socket_path(std::string_view name) { return concat("/tmp/winnow-test-", getpid(), "-", name); }

inline std::shared_ptr<grpc::Channel> channel_to(const server::Server& server) {
  return grpc::CreateChannel(server.address(), grpc::InsecureChannelCredentials());
}

/// The value of one series, such as `winnow_queued_bytes`, in a real scrape. Throws if it is not there.
double scraped(const server::Server& server, const std::string& series);

}  // namespace winnow::testing
