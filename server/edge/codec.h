#pragma once

// Between gRPC's bytes and protobuf's messages, with bounded memory.

#include <google/protobuf/message.h>
#include <grpcpp/support/byte_buffer.h>

#include <optional>
#include <string_view>

#include "edge/tensor_block.h"
#include "winnow/error.h"
#include "winnow/service.h"

namespace winnow::server {

/// Inflates and parses `bytes`, which it empties. Returns why not, if they are past a limit or are no such message.
/// The data of the message's tensors must be read through `tensors`.
std::optional<Error> parse_message(grpc::ByteBuffer& bytes, const Limits& limits, google::protobuf::Message& message,
                                   TensorBlock& tensors);

/// Returns false if the message is long or broken. Unless it is compressed, the cap on memory never refuses it.
bool parse_short_message(grpc::ByteBuffer& bytes, google::protobuf::Message& message);

/// The id of a StreamRequest, without parsing the rest. 0 unless it comes first, where protobuf writes it.
uint64_t peek_id(grpc::ByteBuffer& bytes);

/// Gives `envelope` and then the response, for which `ByteSizeLong()` has just returned `bytes`.
/// Throws if the cap on memory leaves no room for them.
grpc::ByteBuffer serialize(std::string_view envelope, const google::protobuf::Message& response, size_t bytes);

/// For a reply that must go out even while memory is short. It counts against no budget.
grpc::ByteBuffer serialize_short(const google::protobuf::Message& response);

/// The total size of the large messages from `serialize` that gRPC has yet to send.
size_t unsent_reply_bytes();

}  // namespace winnow::server
