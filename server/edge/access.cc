#include "edge/access.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <array>

#include "wire/secrets.h"

namespace winnow::server {
namespace {

constexpr const char* kWrongToken = "the bearer token is wrong";

std::array<unsigned char, SHA256_DIGEST_LENGTH> digest(std::string_view text) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> bytes{};
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), bytes.data());
  return bytes;
}

/// Comparing digests tells a caller nothing of the token, not even its length.
bool equal_in_constant_time(std::string_view a, std::string_view b) {
  return CRYPTO_memcmp(digest(a).data(), digest(b).data(), SHA256_DIGEST_LENGTH) == 0;
}

}  // namespace

std::shared_ptr<grpc::ServerCredentials> credentials_for(const Config& config) {
  if (config.tls_cert.empty() && config.tls_key.empty() && config.tls_client_ca.empty())
    return grpc::InsecureServerCredentials();
  if (config.tls_cert.empty() || config.tls_key.empty())
    throw invalid_argument("TLS needs both --tls-cert and --tls-key");
  grpc::SslServerCredentialsOptions options(config.tls_client_ca.empty()
                                                ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                                                : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_key_cert_pairs.push_back({wire::read_pem(config.tls_key), wire::read_pem(config.tls_cert)});
  if (!config.tls_client_ca.empty()) options.pem_root_certs = wire::read_pem(config.tls_client_ca);
  return grpc::SslServerCredentials(options);
}

TokenCheck::TokenCheck(const std::string& path) : token_(path.empty() ? "" : wire::read_token(path)) {}

std::optional<Error> TokenCheck::refusal(const grpc::ServerContextBase& context) const {
  if (token_.empty()) return std::nullopt;
  const auto header = context.client_metadata().find("authorization");
  if (header == context.client_metadata().end()) return refusal("");
  constexpr std::string_view kScheme = "bearer ";
  const std::string_view value(header->second.data(), header->second.size());
  const bool is_bearer =
      value.size() > kScheme.size() && strncasecmp(value.data(), kScheme.data(), kScheme.size()) == 0;
  return is_bearer ? refusal(value.substr(kScheme.size())) : Error(Code::kUnauthenticated, kWrongToken);
}

std::optional<Error> TokenCheck::refusal(std::string_view token) const {
  if (token_.empty() || equal_in_constant_time(token, token_)) return std::nullopt;
  return Error(Code::kUnauthenticated, token.empty() ? "this server needs a bearer token" : kWrongToken);
}

}  // namespace winnow::server
