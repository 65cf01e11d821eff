#pragma once

// Masks on the GPU.

#include "cuda/queue.h"
#include "masks/writer.h"

namespace winnow::masking {

/// A call that has its detections on the host, and lacks their masks.
struct Unmasked {
  const decoding::Request* request;
  const DetectTask* task;
  DetectOutcome* outcome;
};

/// One trip for all the calls, and one more for those whose RLE outgrew its room. With a stream, their tensors are on
/// the device. A call that is refused fails alone.
void add_masks(CudaContext& context, std::span<const Unmasked> calls, std::optional<CudaStream> stream,
               const StopCheck& stop);

/// Queues the writing of dense masks, for tensors and `outputs` on the device. Image i has `rows[i]` rows of them. If
/// `outputs` has counts, those say how many are in use.
void enqueue_dense(const decoding::Request& request, const PaddedOutputs& outputs, std::span<const size_t> rows,
                   cuda::Queue& queue);

}  // namespace winnow::masking
