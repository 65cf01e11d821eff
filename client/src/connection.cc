#include "connection.h"

#include <algorithm>
#include <climits>

#include "wire/grpc_lifetime.h"
#include "wire/secrets.h"
#include "wire/wire.h"

namespace winnow {
namespace {

std::string service_config(const std::string& target) {
  // Where there are others to turn to, leave a server as soon as it says that it is stopping.
  const bool watches_health = !addresses_in_list(target).empty() || target.starts_with("dns:");
  return watches_health ? R"({"loadBalancingConfig": [{"round_robin": {}}], "healthCheckConfig": {"serviceName": ""}})"
                        : R"({"loadBalancingConfig": [{"round_robin": {}}]})";
}

std::shared_ptr<grpc::ChannelCredentials> credentials_for(const ClientOptions& options) {
  if (options.tls_cert_file.empty() != options.tls_key_file.empty())
    throw invalid_argument("a client certificate needs its key, and a key its certificate");
  if (!options.tls && options.tls_ca_file.empty() && options.tls_cert_file.empty() && options.tls_server_name.empty())
    return grpc::InsecureChannelCredentials();
  const auto read = [](const std::string& path) { return path.empty() ? "" : wire::read_pem(path); };
  return grpc::SslCredentials({read(options.tls_ca_file), read(options.tls_key_file), read(options.tls_cert_file)});
}

std::shared_ptr<grpc::Channel> make_channel(const std::string& target, const ClientOptions& options, bool uses_proxy) {
  if (options.max_attempts < 1 || options.max_attempts > 5)
    throw invalid_argument("max_attempts is ", options.max_attempts, ", but must be 1 to 5");
  wire::keep_grpc_running();
  grpc::ChannelArguments arguments;
  arguments.SetServiceConfigJSON(service_config(target));
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, uses_proxy ? 1 : 0);
  // gRPC would call the servers of a list by the whole list, in requests and in their certificates.
  const std::vector<std::string> list = addresses_in_list(target);
  const std::string authority = options.tls_server_name.empty() && !list.empty() ? list[0] : options.tls_server_name;
  if (!authority.empty()) arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, authority);
  // The client sets no limit on messages, since the server's are the ones that count.
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetMaxSendMessageSize(-1);
  // gRPC repeats a request that never reached a server, but by default only up to 256 KiB.
  arguments.SetInt(GRPC_ARG_PER_RPC_RETRY_BUFFER_SIZE, INT_MAX);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 2000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 20'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 10'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  return grpc::CreateCustomChannel(resolved(target), credentials_for(options), arguments);
}

}  // namespace

std::optional<Error> refusal_in(const grpc::Status& status) {
  v1::Status full;  // A proxy may send details of its own.
  if (!full.ParseFromString(status.error_details()) || full.code() != status.error_code() || !wire::has_details(full))
    return std::nullopt;
  return wire::from_wire(full);
}

Connection::Connection(const std::string& target, const ClientOptions& options)
    : target_(target),
      options_(options),
      proxy_(proxy_for(target)),
      token_(options.token_file.empty() ? "" : wire::read_token(options.token_file)),
      channel_(make_channel(target, options, proxy_.has_value())),
      shared_memory_(options.shared_memory.empty() ? nullptr
                                                   : std::make_unique<remote::SharedMemory>(
                                                         remote::MemorySocket{options.shared_memory, token_})) {}

void Connection::add_token(grpc::ClientContext& context) const {
  if (!token_.empty()) context.AddMetadata("authorization", "Bearer " + token_);
}

Timeout Connection::effective(Timeout timeout) const {
  if (!timeout) timeout = options_.timeout;
  if (!timeout || !(timeout->count() < 1e8)) return std::nullopt;
  return std::max(*timeout, Timeout::value_type::zero());
}

void Connection::prepare(grpc::ClientContext& context, Deadline deadline) const {
  add_token(context);
  context.set_deadline(deadline);
}

std::string Connection::proxy_note() const {
  if (!proxy_) return "";
  return concat("; calls go through the proxy at ", proxy_->address, ", which ", proxy_->variable,
                " names, unless no_proxy lists the server");
}

Error Connection::error_of(const grpc::Status& status) const {
  if (std::optional<Error> refusal = refusal_in(status)) return *std::move(refusal);
  const auto code = static_cast<Code>(status.error_code());
  std::string message = status.error_message();
  if (code == Code::kDeadlineExceeded) return {code, message + proxy_note()};
  if (!is_transient(status)) return wire::error_without_details(code, message);
  if (code == Code::kResourceExhausted) {
    return {code,
            "the server dropped the call while too many bytes were on their way in: the request is past "
            "--max-message-bytes, or callers together are past --max-incoming-bytes"};
  }
  if (code == Code::kCancelled) message = "the server closed as the call arrived";
  if (code == Code::kUnavailable && channel_->GetState(false) == GRPC_CHANNEL_TRANSIENT_FAILURE) {
    message = concat("no Winnow server answers at ", target_,
                     "; start one with winnow-server, or check the address and the TLS settings (", message, ")");
  }
  return {Code::kUnavailable, message + proxy_note()};
}

}  // namespace winnow
