#pragma once

#include <google/protobuf/descriptor.h>
#include <grpcpp/support/byte_buffer.h>

#include <memory>
#include <optional>
#include <span>
#include <string>

namespace winnow::server {

/// The `data` of all a large request's tensors, in one allocation. Protobuf would allocate a string for each, which for
/// frames of some kilobytes costs as much as copying them. It parses the request's outline instead: the same message,
/// but with each `data` replaced by its place in the block.
class TensorBlock {
 public:
  struct Survey {
    int64_t parts = 0;       ///< Fields and packed integers. Once parsed, each can take 80 bytes for two on the wire.
    size_t block_bytes = 0;  ///< With the padding that aligns each tensor.
  };

  /// Gives up once it is past `most_parts`. Returns nothing for bytes that are no such message.
  static std::optional<Survey> survey(grpc::ByteBuffer& bytes, const google::protobuf::Descriptor& type,
                                      int64_t most_parts);

  /// Fills the block from bytes whose survey is complete, and returns their outline.
  std::string fill(grpc::ByteBuffer& bytes, const google::protobuf::Descriptor& type, const Survey& survey);

  /// What a tensor's `data` stands for. Unless the block was filled, that is the data itself.
  std::span<const std::byte> bytes_of(const std::string& data) const;

  /// The size of the whole request, if the block was filled from one.
  std::optional<size_t> request_bytes() const { return request_bytes_; }

 private:
  class Walk;

  std::unique_ptr<std::byte[]> block_;  // NOLINT(modernize-avoid-c-arrays): a vector would be zeroed.
  std::optional<size_t> request_bytes_;
};

}  // namespace winnow::server
