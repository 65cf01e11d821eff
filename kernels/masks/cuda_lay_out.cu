// The kernel `lay_out`: a block for each image, and a thread for each detection.

#include "cuda/block.cuh"
#include "masks/cuda_launch.h"
#include "masks/rle.h"

namespace winnow::masking {
namespace {

using namespace cuda;

__global__ void __launch_bounds__(Placement::kMostRows) lay_out(const __grid_constant__ Launch<Placement> launch) {
  __shared__ uint32_t warp_counts[Placement::kMostRows / kWarp];
  let_next_kernel_start();
  const Placement& own = launch.entries[blockIdx.x];
  const uint32_t row = threadIdx.x;
  await_previous_kernel();

  // These reads cross the bus. So they are made at once, and also for rows that turn out not to be in use.
  const uint32_t kept = *own.kept;
  const bool has_row = row < own.rows;
  const float4 box = has_row ? reinterpret_cast<const float4*>(own.found_boxes)[row] : float4{};
  const int64_t anchor = has_row ? own.found_anchors[row] : 0;

  const float corners[4] = {box.x, box.y, box.z, box.w};
  const bool is_used = has_row && row < kept;
  // Capping each share just past the room keeps the sum within 32 bits.
  const size_t words = is_used ? lesser<size_t>(usual_rle_words(window_in(own.image, corners)), own.words + 1) : 0;
  const BlockSum sum = block_sum<Placement::kMostRows / kWarp>(static_cast<uint32_t>(words), warp_counts);
  if (is_used) {
    reinterpret_cast<float4*>(own.boxes)[row] = box;
    own.anchors[row] = anchor;
    own.offsets[row + 1] = sum.before + words;
  }
  if (row != 0) return;
  own.offsets[0] = 0;
  *own.count = kept <= own.rows && sum.total <= own.words ? kept : 0;
}

}  // namespace

cudaError_t launch_lay_out(const Launch<Placement>& launch, uint32_t blocks, cudaStream_t stream, Start start) {
  return launch_kernel(lay_out, blocks, Placement::kMostRows, stream, launch, start);
}

}  // namespace winnow::masking
