#pragma once

// Reductions. Every function here gives the same answer, bit for bit, and leaves its input alone.

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "winnow/kernels/context.h"
#include "winnow/reduce.h"

namespace winnow {

/// The longest axis that can be reduced.
inline constexpr int64_t kMaxReduceLength = INT32_MAX;

/// What a reduction will give.
struct ReduceLayout {
  Shape shape;                  ///< Of both the values and the indices.
  std::optional<DType> values;  ///< Unset for argmin and argmax.
  bool has_indices = false;

  size_t values_bytes() const { return values ? element_count(shape) * size_of(*values) : 0; }
  size_t indices_bytes() const { return has_indices ? element_count(shape) * sizeof(int64_t) : 0; }
};

/// Throws what `reduce` would for anything but an overflow. Reads no elements.
ReduceLayout layout_of(const TensorView& input, const ReduceOptions& options);

/// On the calling thread. Throws on bad input.
ReduceResult reduce(CpuContext& context, const TensorView& input, const ReduceOptions& options,
                    const StopCheck& stop = {});

struct ReduceTask {
  TensorView input;
  ReduceOptions options;
};

/// Tensors in host memory, of any shapes. Those with like operations and types share launches. A task with bad input
/// fails alone.
std::vector<Outcome<ReduceResult>> reduce(CudaContext& context, std::span<const ReduceTask> tasks);

/// In device memory, sized by `layout_of`.
struct ReduceOutputs {
  void* values = nullptr;
  int64_t* indices = nullptr;
  uint32_t* overflowed = nullptr;  ///< Set to 1 if a sum overflows, and otherwise to 0. A sum of int64 needs it.
};

/// That `enqueue` needs. Throws as `layout_of` does, and needs no GPU.
size_t workspace_bytes(const ReduceTask& task);

/// For a tensor in device memory. It only queues kernels on `stream`, and neither allocates nor waits.
void enqueue(const ReduceTask& task, const ReduceOutputs& outputs, const Workspace& workspace, CudaStream stream);

/// The same in the context's memory, or in a graph's own while `stream` is being captured. A sum of int64 is waited
/// for, to throw if it overflows, and so cannot be captured.
void reduce_resident(CudaContext& context, const ReduceTask& task, void* values, int64_t* indices, CudaStream stream);

}  // namespace winnow
