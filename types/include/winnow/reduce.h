#pragma once

// What goes into and comes out of a reduction, for the client and the kernels alike.
// docs/api.md defines the answer.

#include <cstdint>
#include <optional>

#include "winnow/array.h"
#include "winnow/fields.h"
#include "winnow/names.h"

namespace winnow {

enum class ReduceOp { kSum = 1, kMean, kMin, kMax, kArgMin, kArgMax, kTopK, kSoftmax, kLogSumExp };

template <>
inline constexpr auto kNames<ReduceOp> = names("", "sum", "mean", "min", "max", "argmin", "argmax", "topk", "softmax",
                                               "logsumexp");

struct ReduceOptions {
  ReduceOp op = ReduceOp::kSum;
  std::optional<int64_t> axis{};  ///< Negative counts from the end. Unset, the whole tensor is one row.
  std::optional<int64_t> k{};     ///< For `kTopK` alone, which needs it.
};

template <>
inline constexpr auto kFields<ReduceOptions> = std::tuple{
    field(&ReduceOptions::op, "op", "The operation"),
    field(&ReduceOptions::axis, "axis", "Negative counts from the end; the whole tensor unless set"),
    field(&ReduceOptions::k, "k", "How many topk gives", "-k,--k"),
};

struct ReduceResult {
  std::optional<Tensor> values;   ///< From every operation but argmin and argmax.
  std::optional<Tensor> indices;  ///< int64, from argmin, argmax and topk.

  bool operator==(const ReduceResult&) const = default;
};

}  // namespace winnow
