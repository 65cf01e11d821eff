#pragma once

// Who may connect and call.

#include <grpcpp/grpcpp.h>

#include <memory>
#include <optional>
#include <string>

#include "config.h"
#include "winnow/error.h"

namespace winnow::server {

/// Plain text, TLS or mutual TLS, as the flags say. Throws if they disagree or a file cannot be read or used.
std::shared_ptr<grpc::ServerCredentials> credentials_for(const Config& config);

class TokenCheck {
 public:
  /// Lets every call through if `path` is empty.
  explicit TokenCheck(const std::string& path);

  std::optional<Error> refusal(const grpc::ServerContextBase& context) const;
  std::optional<Error> refusal(std::string_view token) const;

 private:
  std::string token_;
};

}  // namespace winnow::server
