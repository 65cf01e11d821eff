#pragma once

#include <grpcpp/support/slice.h>

#include <string>
#include <unordered_map>
#include <vector>

#include "wire/wire.h"

namespace winnow::remote {

/// Turns one request into bytes. Its large arrays are copied once, from where the caller has them, and never into the
/// message.
class Encoder {
 public:
  /// Gives whether `encode` will add the elements as the tensor's data. They must then last until it has.
  bool defer(const ArrayView& elements, const v1::Tensor& tensor);

  /// Once. It may empty the request. Throws if that is too large for any server.
  grpc::Slice encode(google::protobuf::Message& request);

 private:
  struct Piece {
    std::string fields{};
    ArrayView data{};  ///< Follows them.
  };

  /// Gives how many bytes it added.
  size_t add_pieces(google::protobuf::Message& message);

  size_t array_bytes_ = 0;  ///< So far, deferred or not.
  std::unordered_map<const google::protobuf::Message*, ArrayView> deferred_;
  std::vector<Piece> pieces_;
};

/// What comes before the content of a field that is a message or bytes.
std::string field_header(int number, size_t content_bytes);

}  // namespace winnow::remote
