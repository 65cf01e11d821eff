#include "edge/access.h"

#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/sha.h>
#include <openssl/ssl.h>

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

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

/// The first object of its kind in a PEM file's text, or null. An encrypted key is null too.
template <class T>
Owned<T> first_in(const std::string& pem, T* (*read)(BIO*, T**, pem_password_cb*, void*), void (*release)(T*)) {
  const Owned<BIO> text(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_vfree);
  return {read(text.get(), nullptr, nullptr, const_cast<char*>("")), release};
}

/// gRPC would start with credentials that cannot work, and then answer nobody.
void check_usable(const grpc::SslServerCredentialsOptions& options, const Config& config) {
  const auto certificate_in = [](const std::string& pem, const std::string& path) {
    Owned<X509> certificate = first_in(pem, PEM_read_bio_X509, X509_free);
    if (!certificate) throw invalid_argument(path, " holds no certificate");
    return certificate;
  };
  if (!config.tls_client_ca.empty()) certificate_in(options.pem_root_certs, config.tls_client_ca);
  const auto& [key_text, chain_text] = options.pem_key_cert_pairs.at(0);
  const Owned<X509> certificate = certificate_in(chain_text, config.tls_cert);
  const Owned<EVP_PKEY> key = first_in(key_text, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  if (!key) throw invalid_argument(config.tls_key, " holds no private key, or an encrypted one");
  if (X509_check_private_key(certificate.get(), key.get()) != 1)
    throw invalid_argument("--tls-key is not the key of --tls-cert");
  const Owned<SSL_CTX> trial(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  if (SSL_CTX_use_certificate(trial.get(), certificate.get()) != 1)
    throw invalid_argument(config.tls_cert, " cannot be used: ", ERR_error_string(ERR_peek_last_error(), nullptr));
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
  check_usable(options, config);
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
