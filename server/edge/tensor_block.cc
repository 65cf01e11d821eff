#include "edge/tensor_block.h"

#include <google/protobuf/io/coded_stream.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <array>
#include <cstring>
#include <utility>

#include "winnow/v1/winnow.pb.h"

namespace winnow::server {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::io::CodedInputStream, google::protobuf::io::CodedOutputStream;

enum WireType { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

constexpr size_t kAlignment = alignof(std::max_align_t);
/// The longest tag or length that protobuf parses. An inner message's length is written once its end is reached, so it
/// always gets this room.
constexpr size_t kLengthBytes = 5;

struct Place {
  size_t offset, length;
};

}  // namespace

/// Goes through a message's fields. Given a block, it also fills that and writes the outline.
class TensorBlock::Walk {
 public:
  Walk(grpc::ByteBuffer& bytes, int64_t most_parts, TensorBlock* target)
      : reader_(&bytes), in_(&reader_), most_parts_(most_parts), target_(target) {
    in_.PushLimit(static_cast<int>(bytes.Length()));
  }

  /// Reads up to the stream's limit. Returns false if that is no such message.
  bool read_message(const google::protobuf::Descriptor& type) {
    for (; in_.BytesUntilLimit() > 0 && found.parts <= most_parts_; ++found.parts) {
      uint64_t tag = 0;
      if (!read_tag_or_length(tag) || tag == 0) return false;
      write_number(tag);
      if (!read_value(static_cast<uint32_t>(tag), type)) return false;
    }
    return true;
  }

  Survey found;
  std::string outline;

 private:
  bool read_tag_or_length(uint64_t& number) {
    const int start = in_.CurrentPosition();
    return in_.ReadVarint64(&number) && std::cmp_less_equal(in_.CurrentPosition() - start, kLengthBytes);
  }

  bool read_value(uint32_t tag, const google::protobuf::Descriptor& type) {
    const uint32_t wire_type = tag % 8;
    if (wire_type == kFixed64 || wire_type == kFixed32) return copy(wire_type == kFixed64 ? 8 : 4);
    uint64_t number = 0;
    if (wire_type == kVarint && in_.ReadVarint64(&number)) return write_number(number), true;
    if (wire_type != kDelimited || !read_tag_or_length(number)) return false;
    if (number > static_cast<uint64_t>(in_.BytesUntilLimit())) return false;

    const auto length = static_cast<int>(number);
    const auto field_number = static_cast<int>(tag / 8);
    if (&type == tensor_ && field_number == v1::Tensor::kDataFieldNumber && length > 0) return move_to_block(length);
    if (const FieldDescriptor* field = type.FindFieldByNumber(field_number)) {
      const FieldDescriptor::Type kind = field->type();
      if (kind == FieldDescriptor::TYPE_MESSAGE) return read_inner(*field->message_type(), length);
      if (kind == FieldDescriptor::TYPE_INT64 || kind == FieldDescriptor::TYPE_INT32) found.parts += length;
    }
    write_number(length);
    return copy(length);
  }

  bool read_inner(const google::protobuf::Descriptor& type, int length) {
    const size_t start = outline.size();
    if (target_ != nullptr) outline.append(kLengthBytes, '\0');
    const CodedInputStream::Limit outer = in_.PushLimit(length);
    if (!read_message(type)) return false;
    in_.PopLimit(outer);
    size_t left = outline.size() - start - kLengthBytes;
    for (size_t i = 0; i < kLengthBytes && target_ != nullptr; ++i, left >>= 7)
      outline[start + i] = static_cast<char>(left % 128 + (i + 1 < kLengthBytes ? 128 : 0));
    return true;
  }

  bool move_to_block(int length) {
    const Place place{found.block_bytes, static_cast<size_t>(length)};
    found.block_bytes += (place.length + kAlignment - 1) / kAlignment * kAlignment;
    if (target_ == nullptr) return in_.Skip(length);
    write_number(sizeof(place));
    outline.append(reinterpret_cast<const char*>(&place), sizeof(place));
    return in_.ReadRaw(&target_->block_[place.offset], length);
  }

  bool copy(int length) {
    if (target_ == nullptr) return in_.Skip(length);
    outline.resize(outline.size() + length);
    return in_.ReadRaw(outline.data() + outline.size() - length, length);
  }

  void write_number(uint64_t number) {
    if (target_ == nullptr) return;
    std::array<uint8_t, 10> text{};
    outline.append(reinterpret_cast<const char*>(text.data()),
                   CodedOutputStream::WriteVarint64ToArray(number, text.data()) - text.data());
  }

  grpc::ProtoBufferReader reader_;
  CodedInputStream in_;
  const int64_t most_parts_;
  TensorBlock* const target_;
  const google::protobuf::Descriptor* const tensor_ = v1::Tensor::descriptor();
};

std::optional<TensorBlock::Survey> TensorBlock::survey(grpc::ByteBuffer& bytes,
                                                       const google::protobuf::Descriptor& type, int64_t most_parts) {
  Walk walk(bytes, most_parts, nullptr);
  return walk.read_message(type) ? std::optional(walk.found) : std::nullopt;
}

std::string TensorBlock::fill(grpc::ByteBuffer& bytes, const google::protobuf::Descriptor& type, const Survey& survey) {
  block_ = std::make_unique_for_overwrite<std::byte[]>(survey.block_bytes);  // NOLINT(modernize-avoid-c-arrays)
  Walk walk(bytes, survey.parts, this);
  walk.read_message(type);
  request_bytes_ = bytes.Length();
  return std::move(walk.outline);
}

std::span<const std::byte> TensorBlock::bytes_of(const std::string& data) const {
  if (!block_ || data.empty()) return std::as_bytes(std::span(data));
  Place place{};
  std::memcpy(&place, data.data(), sizeof(place));
  return {&block_[place.offset], place.length};
}

}  // namespace winnow::server
