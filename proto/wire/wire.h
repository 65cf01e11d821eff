#pragma once

// Between Winnow's plain structs and its protobuf messages, for both ends of a call.
// Every `from_wire` throws an Error that names the cause if the message is not valid.

#include <vector>

#include "winnow/detect.h"
#include "winnow/fuse.h"
#include "winnow/nms.h"
#include "winnow/reduce.h"
#include "winnow/service.h"
#include "wire/options.h"
#include "wire/tensor.h"

namespace winnow::wire {

/// Throws if a call has too many tiles. A tile takes up to eight times as many bytes in memory as in a message.
void check_tile_count(size_t tiles);

NmsFrame from_wire(const v1::Frame& frame, BoxFormat format, TensorReader& reader);
void to_wire(const NmsFrame& frame, const TensorWriter& writer, v1::Frame& out);

NmsResult from_wire(const v1::FrameResult& result, TensorReader& reader);
void to_wire(const NmsResult& result, const NmsFrame& frame, const NmsOptions& options, const TensorWriter& writer,
             v1::FrameResult& out);

DetectInput from_wire(const v1::DetectRequest& request, TensorReader& reader);
void to_wire(const DetectInput& input, const TensorWriter& writer, v1::DetectRequest& out);

Detections from_wire(const v1::Detections& detections, TensorReader& reader);
void to_wire(const Detections& detections, bool with_extras, bool with_tiles, const TensorWriter& writer,
             v1::Detections& out);

FuseResult from_wire(const v1::FuseResponse& response, TensorReader& reader);
void to_wire(const FuseResult& result, const TensorWriter& writer, v1::FuseResponse& out);

ReduceResult from_wire(const v1::ReduceResponse& response, TensorReader& reader);
void to_wire(const ReduceResult& result, const TensorWriter& writer, v1::ReduceResponse& out);

Execution from_wire(const v1::Execution& execution);
void to_wire(const Execution& execution, v1::Execution& out);

ServerInfo from_wire(const v1::GetServerInfoResponse& response);
void to_wire(const ServerInfo& info, v1::GetServerInfoResponse& out);

/// Whether the status has the details that a Winnow server gives every error.
bool has_details(const v1::Status& status);
/// Recovers the frame and the row from the start of the message, for a server of version 0.1, which sends no details.
Error error_without_details(Code code, const std::string& message);
Error from_wire(const v1::Status& status);
void to_wire(const Error& error, v1::Status& out);

/// The field of a StreamRequest or a StreamResponse that holds a message of this type, or null.
const FieldDescriptor* stream_field(const Message& envelope, const google::protobuf::Descriptor& type);

/// What comes before the content of a field that is a message or bytes.
std::string field_header(int number, size_t content_bytes);

}  // namespace winnow::wire
