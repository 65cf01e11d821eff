#pragma once

// The one list of the server's operations. The unary methods, the stream, the warm-up and the metrics all follow it.

#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "winnow/kernels/context.h"
#include "winnow/service.h"

namespace google::protobuf {
class Message;
}

namespace winnow::server {

class Call;
class Exchange;

struct Operation {
  std::string_view name;    ///< In metrics and traces.
  std::string_view method;  ///< In winnow.proto.
  const google::protobuf::Message* empty_request;
  const google::protobuf::Message* empty_response;

  /// CUDA loads a kernel when it is first launched, which takes milliseconds. So does growing a buffer.
  void (*warm_up)(CudaContext&);
  /// Throws if the request is not valid.
  std::function<std::shared_ptr<Call>(Exchange&)> decode;
  /// For a call from `decode` that has run.
  std::function<void(Call&, const Execution&, Exchange&, google::protobuf::Message& response)> encode;
};

/// An operation's place here is its `Terms::operation`.
std::span<const Operation> operations();

/// Calls are counted under the methods of the operations, on a stream too, and under these.
inline constexpr std::string_view kInfoMethod = "GetServerInfo";
inline constexpr std::string_view kStreamMethod = "Stream";

}  // namespace winnow::server
