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
  /// Returns whether `encode` will add the elements as the tensor's data. If so, they must live until then.
  bool defer(const ArrayView& elements, const v1::Tensor& tensor);

  /// Call this once. It may empty the request. Throws if the request is too large for any server.
  grpc::Slice encode(google::protobuf::Message& request);

 private:
  struct Piece {
    std::string fields{};
    ArrayView data{};  ///< Comes after `fields`.
  };

  /// Appends the message to `pieces_`, and returns its size in bytes.
  size_t add_pieces(google::protobuf::Message& message);

  size_t array_bytes_ = 0;  ///< The size of all arrays offered to `defer` so far.
  std::unordered_map<const google::protobuf::Message*, ArrayView> deferred_;
  std::vector<Piece> pieces_;
};

}  // namespace winnow::remote
