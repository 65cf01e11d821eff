#include "edge/codec.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/gzip_stream.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <algorithm>
#include <atomic>
#include <memory>

#include "memory.h"

namespace winnow::server {
namespace {

using google::protobuf::io::CodedInputStream;

/// Below this size a request cannot swell much as it is parsed, and a reply fits in a socket's buffer.
constexpr size_t kSmallMessageBytes = size_t{256} << 10;

std::atomic<size_t> unsent_bytes = 0;

bool is_compressed(const grpc::ByteBuffer& bytes) {
  // gRPC promises that a ByteBuffer is one pointer to its C counterpart, which alone tells this.
  static_assert(sizeof(grpc::ByteBuffer) == sizeof(grpc_byte_buffer*));
  return bytes.Valid() &&
         (*reinterpret_cast<grpc_byte_buffer* const*>(&bytes))->data.raw.compression != GRPC_COMPRESS_NONE;
}

/// Replaces gzip or deflate by what it holds, but stops a little past `most_bytes`. Returns false if it is broken.
bool inflate_within(grpc::ByteBuffer& bytes, size_t most_bytes, Reservation& reservation) {
  std::vector<grpc::Slice> pieces;
  bool is_sound = false;
  {
    grpc::ProtoBufferReader reader(&bytes);
    google::protobuf::io::GzipInputStream inflating(&reader);
    const void* piece = nullptr;
    int length = 0;
    size_t total = 0;
    while (total <= most_bytes && inflating.Next(&piece, &length)) {
      reservation.resize(total += length);
      pieces.emplace_back(piece, length);
    }
    is_sound = total > most_bytes || inflating.ZlibErrorCode() == Z_STREAM_END;
  }
  grpc::ByteBuffer(pieces.data(), pieces.size()).Swap(&bytes);
  return is_sound;
}

void parse_or_throw(grpc::ByteBuffer& bytes, const Limits& limits, google::protobuf::Message& message,
                    TensorBlock& tensors) {
  const auto garbled = [&] { return invalid_argument("the message is not a ", message.GetDescriptor()->full_name()); };
  if (!bytes.Valid()) throw garbled();
  const auto most_bytes = static_cast<size_t>(limits.max_message_bytes);
  const bool inflates = is_compressed(bytes);
  Reservation reservation;
  if (inflates && !inflate_within(bytes, most_bytes, reservation))
    throw invalid_argument("the message cannot be decompressed");
  const size_t length = bytes.Length();
  if (length > most_bytes) {
    throw Error(Code::kResourceExhausted,
                concat(inflates ? "the decompressed" : concat(length),
                       " bytes in the request are more than --max-message-bytes ", most_bytes));
  }
  std::optional<TensorBlock::Survey> survey;
  if (length > kSmallMessageBytes) {
    const int64_t most_parts = 32 * limits.max_frames_per_call + 400'000;  // With room for 100,000 classes' thresholds.
    survey = TensorBlock::survey(bytes, *message.GetDescriptor(), most_parts);
    if (!survey) throw garbled();
    if (survey->parts > most_parts) {
      throw Error(Code::kResourceExhausted,
                  concat("the request has too many frames, classes or axes for --max-frames-per-call ",
                         limits.max_frames_per_call));
    }
  }
  reservation.resize(length * (inflates ? 3 : 2));  // Protobuf grows a long field by doubling it.
  // The call is charged its length, which the padding of many tiny tensors could far exceed.
  if (survey && survey->block_bytes > length / 2 && survey->block_bytes < length + length / 16) {
    if (!message.ParseFromString(tensors.fill(bytes, *message.GetDescriptor(), *survey))) throw garbled();
  } else if (grpc::ProtoBufferReader reader(&bytes); !message.ParseFromZeroCopyStream(&reader)) {
    throw garbled();
  }
  bytes.Clear();
}

/// A reply that gRPC holds until it is sent.
struct Unsent {
  explicit Unsent(size_t bytes)
      : reservation(bytes),
        data(std::make_unique_for_overwrite<uint8_t[]>(bytes)),  // NOLINT(modernize-avoid-c-arrays)
        counted_bytes(bytes > kSmallMessageBytes ? bytes : 0) {
    unsent_bytes += counted_bytes;
  }
  ~Unsent() { unsent_bytes -= counted_bytes; }

  Reservation reservation;
  std::unique_ptr<uint8_t[]> data;  // NOLINT(modernize-avoid-c-arrays): a vector would be zeroed first.
  size_t counted_bytes;
};

}  // namespace

std::optional<Error> parse_message(grpc::ByteBuffer& bytes, const Limits& limits, google::protobuf::Message& message,
                                   TensorBlock& tensors) {
  const Outcome<bool> parsed = attempt([&] {
    parse_or_throw(bytes, limits, message, tensors);
    return true;
  });
  return parsed.ok() ? std::nullopt : std::optional(parsed.error());
}

bool parse_short_message(grpc::ByteBuffer& bytes, google::protobuf::Message& message) {
  Reservation reservation;
  const Outcome<bool> is_sound =
      attempt([&] { return !is_compressed(bytes) || inflate_within(bytes, kSmallMessageBytes, reservation); });
  if (!is_sound.ok() || !is_sound.value() || bytes.Length() > kSmallMessageBytes) return false;
  return grpc::SerializationTraits<google::protobuf::Message>::Deserialize(&bytes, &message).ok();
}

uint64_t peek_id(grpc::ByteBuffer& bytes) {
  if (!bytes.Valid()) return 0;
  grpc::ProtoBufferReader reader(&bytes);
  CodedInputStream in(&reader);
  uint64_t id = 0;
  constexpr uint32_t kIdTag = 1 << 3;  // Field 1, a varint.
  return in.ReadTag() == kIdTag && in.ReadVarint64(&id) ? id : 0;
}

grpc::ByteBuffer serialize(std::string_view envelope, const google::protobuf::Message& response, size_t bytes) {
  auto* unsent = new Unsent(envelope.size() + bytes);
  const uint8_t* end = response.SerializeWithCachedSizesToArray(std::ranges::copy(envelope, unsent->data.get()).out);
  const auto on_sent = [](void* owner) { delete static_cast<Unsent*>(owner); };
  const grpc::Slice slice(unsent->data.get(), end - unsent->data.get(), on_sent, unsent);
  return {&slice, 1};
}

grpc::ByteBuffer serialize_short(const google::protobuf::Message& response) {
  const grpc::Slice slice(response.SerializeAsString());
  return {&slice, 1};
}

size_t unsent_reply_bytes() { return unsent_bytes; }

}  // namespace winnow::server
