#pragma once

#include <array>

#include "cuda/runtime.h"
#include "cuda/signals.h"
#include "winnow/kernels/context.h"

namespace winnow {

/// What a CudaContext keeps between calls. cuda::Batch is its only user.
class CudaContext::State {
 public:
  State(int device_index, const ContextOptions& context_options);

  const int device;
  const ContextOptions options;
  cuda::Stream stream;
  std::array<cuda::Event, 4> stage_marks;  ///< Before the upload, the kernels and the download, and after it.
  cuda::Buffer pinned{cuda::Buffer::Kind::kPinned};
  cuda::Buffer memory{cuda::Buffer::Kind::kDevice};
  cuda::Signals signals{};
  BatchReport report;

  /// Follows a batch that was left running on a caller's stream while it still needs `memory`.
  cuda::Event scratch_free;
  bool scratch_busy = false;

 private:
  cuda::Buffer progress_{cuda::Buffer::Kind::kDevice};
  cuda::Buffer stop_{cuda::Buffer::Kind::kPinned};
};

}  // namespace winnow
