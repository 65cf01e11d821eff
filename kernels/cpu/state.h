#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>

#include "common/arena.h"
#include "cpu/helpers.h"
#include "winnow/kernels/context.h"

namespace winnow {

class CpuContext::State {
 public:
  explicit State(const ContextOptions& options) : options_(options) {}

  const ContextOptions& options() const { return options_; }

  std::unique_ptr<Helpers, Helpers::Delete> helpers;  ///< Null until a call needs more than one thread.

 private:
  friend class CpuScratch;

  ContextOptions options_;
  std::unique_ptr<std::byte, decltype(&std::free)> buffer_{nullptr, &std::free};
  size_t buffer_bytes_ = 0;
};

/// One call's loan of its context's buffer. The contents are whatever earlier calls left.
class CpuScratch : public Arena {
 public:
  CpuScratch(CpuContext& context, size_t bytes);
  CpuScratch(const CpuScratch&) = delete;
  CpuScratch& operator=(const CpuScratch&) = delete;
  ~CpuScratch();

 private:
  static std::span<std::byte> reserve(CpuContext::State& state, size_t bytes);

  CpuContext::State& state_;
};

}  // namespace winnow
