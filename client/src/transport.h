#pragma once

// One call of any operation, and what sends it.

#include <grpcpp/support/slice.h>

#include "connection.h"
#include "loan.h"
#include "wire/wire.h"

namespace winnow {
namespace remote {

using google::protobuf::Message;

struct Method {
  std::string path;
  const Message& empty_response;
  /// The fields of a stream's messages that hold its request and its response. Null if a stream cannot carry them.
  const google::protobuf::FieldDescriptor* request_field;
  const google::protobuf::FieldDescriptor* response_field;
};

/// The RPC that takes the request and gives the response.
Method find_method(const Message& empty_request, const Message& empty_response);

struct Call {
  const Method* method = nullptr;
  grpc::Slice request;  ///< Every attempt shares these bytes.
  Timeout timeout;      ///< Already `Connection::effective`.
  std::shared_ptr<Loan> loan;
  std::function<void(const Outcome<const Message*>& response)> done;
};

}  // namespace remote

class Transport {
 public:
  explicit Transport(std::shared_ptr<Connection> connection) : connection_(std::move(connection)) {}
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  /// Waits for every call to end.
  virtual ~Transport() = default;

  /// If `caller_waits` for the call to end, the transport may use its thread for the call.
  virtual void send(remote::Call call, bool caller_waits) = 0;

  const std::shared_ptr<Connection>& connection() const { return connection_; }

 private:
  const std::shared_ptr<Connection> connection_;
};

namespace remote {

/// Sends each call as an RPC of its own.
std::unique_ptr<Transport> make_unary_transport(std::shared_ptr<Connection> connection);

}  // namespace remote
}  // namespace winnow
