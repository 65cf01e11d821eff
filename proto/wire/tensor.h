#pragma once

// Between tensors and their messages, whether the elements travel as bytes, as numbers or in shared memory.

#include <functional>
#include <span>
#include <vector>

#include "winnow/array.h"
#include "winnow/v1/winnow.pb.h"

namespace winnow::wire {

inline constexpr size_t kRegionNameBytes = 16;

/// A smaller tensor of a reply comes in the message, even if there is room for it in shared memory.
inline constexpr size_t kLeastSharedResultBytes = size_t{64} << 10;

/// Reads the tensors of one message. Its views point into the message, into shared memory or into the reader.
class TensorReader {
 public:
  /// Gives the bytes that a reference names, or throws.
  using Resolve = std::function<std::span<const std::byte>(const v1::SharedBytes&)>;

  /// Gives the bytes that a tensor's `data` stands for.
  using Locate = std::function<std::span<const std::byte>(const std::string&)>;

  /// Without `resolve`, references are refused. Without `locate`, data stands for itself.
  explicit TensorReader(Resolve resolve = {}, Locate locate = {})
      : resolve_(std::move(resolve)), locate_(std::move(locate)) {}

  /// A tensor without a shape is flat.
  TensorView read(const v1::Tensor& tensor);
  /// Reads a request's tensor: refuses unknown fields, and puts `name` in front of any error.
  TensorView read(const v1::Tensor& tensor, const char* name);

  /// A copy of a reply's tensor, flat. For float and int64_t.
  template <class T>
  std::vector<T> numbers(const v1::Tensor& tensor);

  /// Memory that lasts as long as the reader.
  std::byte* allocate(size_t bytes) { return converted_.emplace_back(bytes).data(); }

 private:
  ArrayView elements_of(const v1::Tensor& tensor);

  Resolve resolve_;
  Locate locate_;
  std::vector<std::vector<std::byte>> converted_;
};

/// Writes the tensors of one message.
struct TensorWriter {
  /// Offered each tensor's elements first. Returns true if it took them, as into shared memory; if not, they go in the
  /// message.
  std::function<bool(const ArrayView&, v1::Tensor&)> place{};
  bool as_values = false;  ///< Write plain numbers where doubles hold them.

  void write(const TensorView& tensor, v1::Tensor& out) const;
  /// Writes the numbers as int32, which holds every row, anchor and class of a reply.
  void write_whole_numbers(const std::vector<int64_t>& numbers, v1::Tensor& out) const;
  void write_matrix(const std::vector<float>& numbers, size_t rows, size_t columns, v1::Tensor& out) const;
};

}  // namespace winnow::wire
