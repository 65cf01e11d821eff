#pragma once

// The one list of the server's operations. The unary methods, the stream, the warm-up and the metrics all follow it.

#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "winnow/kernels/context.h"
#include "winnow/service.h"

namespace google::protobuf {
class FieldDescriptor;
class Message;
}  // namespace google::protobuf

namespace winnow::server {

class Call;
class Exchange;

struct Operation {
  std::string_view name;    ///< What metrics and traces call the operation.
  std::string_view method;  ///< The name of its RPC in winnow.proto.
  const google::protobuf::Message* empty_request;
  const google::protobuf::Message* empty_response;
  /// The fields of a stream's messages that hold its request and its response.
  const google::protobuf::FieldDescriptor* request_field;
  const google::protobuf::FieldDescriptor* response_field;

  /// Runs the operation's GPU kernels once, since loading a kernel and growing a buffer each take milliseconds.
  void (*warm_up)(CudaContext&);
  /// Throws if the request is not valid.
  std::function<std::shared_ptr<Call>(Exchange&)> decode;
  /// Writes the response of a call that `decode` made and that has run.
  std::function<void(Call&, const Execution&, Exchange&, google::protobuf::Message& response)> encode;
};

/// An operation's index in this list is its `JobSpec::operation`.
std::span<const Operation> operations();

/// The metrics' `method` label is one of these two, or an operation's method, even for a message on a stream.
inline constexpr std::string_view kInfoMethod = "GetServerInfo";
inline constexpr std::string_view kStreamMethod = "Stream";

}  // namespace winnow::server
