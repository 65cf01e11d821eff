#include "edge/listener.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>

#include <climits>

#include "wire/grpc_lifetime.h"

namespace winnow::server {
namespace {

void configure(grpc::ServerBuilder& builder, const Config& config) {
  builder.SetMaxReceiveMessageSize(longest_received_message(config));
  // gRPC would inflate a message whole before anything could refuse it. The codec does it within the limits.
  builder.AddChannelArgument(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0);

  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, config.max_calls_per_connection);
  // A connection that never speaks gives its place up.
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, 10'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5000);
  if (config.max_connection_age_seconds > 0) {
    // No grace period is set, so calls and streams that are open at that age go on for as long as they like.
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS,
                               std::max(1, static_cast<int>(config.max_connection_age_seconds * 1000)));
  }
}

}  // namespace

int longest_received_message(const Config& config) {
  return static_cast<int>(std::min<int64_t>(INT_MAX, config.limits.max_message_bytes * 5 / 4 + (16 << 20)));
}

Listener::Listener(const Config& config, const ListenerOptions& options) {
  std::vector<int> sockets;
  for (const std::string& address : options.addresses) {
    BoundAddress& bound = bound_.emplace_back(address, options.flag);
    addresses_.push_back(bound.address());
    for (const Descriptor& each : bound.sockets()) sockets.push_back(each.get());
  }

  wire::keep_grpc_running();
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  configure(builder, config);
  builder.SetResourceQuota(quota_.Resize(options.max_incoming_bytes));
  builder.RegisterService(&health_);
  if (options.service != nullptr) builder.RegisterService(options.service);
  queue_ = builder.AddCompletionQueue();
  intake_ = builder.experimental().AddExternalConnectionAcceptor(
      grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD, options.credentials);
  server_ = builder.BuildAndStart();
  if (!server_) throw Error(Code::kInternal, "cannot start gRPC");
  pollers_.emplace(*server_, *queue_, options.max_threads);
  health_.serve(*pollers_);
  if (options.service != nullptr) options.service->serve(*pollers_);

  const auto take = [this](int listener, int connection) {
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters parameters;
    parameters.listener_fd = listener;
    parameters.fd = connection;
    intake_->HandleNewConnection(&parameters);
  };
  acceptor_.emplace(sockets, options.max_connections, Acceptor::Handlers{take, options.on_refusal, options.on_death});
}

}  // namespace winnow::server
