// The kernel `encode`, from bands to RLE: a block for a detection, and a thread for each column. A thread goes down its
// column three times: to pass its last runs on to the next columns, to measure its characters, and to write them.

#include "cuda/atomics.cuh"
#include "cuda/block.cuh"
#include "masks/cuda_launch.h"
#include "masks/rle.h"

namespace winnow::masking {
namespace {

using namespace cuda;

constexpr uint32_t kThreads = 256;
constexpr uint32_t kBandsPerStopCheck = 256;
constexpr uint32_t kEnds = RunEnds::kCount;
constexpr uint32_t kStagedBytes = 8192;

struct Shared {
  /// The last ends of the columns before these, and then of each of these. Any three in a row are a `RunEnds`.
  int64_t ends[kEnds * (1 + kThreads)];
  uint32_t warp_counts[2][kThreads / kWarp];
  /// Text is gathered here first, since it usually goes to host memory, and scattered bytes cross the bus slowly.
  char staged[kStagedBytes];
};

/// For the whole block. Returns false if the host wants it to stop.
__device__ bool encode_mask(const Job& job, uint32_t row, uint32_t* stop, size_t& unchecked_bands, Shared& shared) {
  const Window window = job.canvas.window_of(job.boxes + size_t{4} * row);
  const int64_t offset = job.offsets[row];
  const int64_t room = (job.offsets[row + 1] - offset) * sizeof(uint32_t);
  char* const text = job.text + offset * sizeof(uint32_t);

  int64_t size = 0;
  int64_t carried = RunEnds::kNone;
  for (int32_t first = 0; first < rle_columns(window); first += kThreads) {
    const auto for_each_own = [&, column = first + static_cast<int32_t>(threadIdx.x)](auto visit) {
      if (column < rle_columns(window)) for_each_run_end(job.bands + offset, window, job.canvas, column, visit);
    };
    RunEnds own;
    uint32_t own_count = 0;
    for_each_own([&](int64_t place) { own.add(place), own_count = lesser(own_count + 1, kEnds); });
    const BlockSum listed = block_sum<kThreads / kWarp>(own_count, shared.warp_counts[0]);
    int64_t* const own_last = shared.ends + kEnds + listed.before + own_count - 1;
    if (own_count > 0) own_last[0] = own.last;
    if (own_count > 1) own_last[-1] = own.second;
    if (own_count > 2) own_last[-2] = own.third;
    if (threadIdx.x < kEnds) shared.ends[threadIdx.x] = carried;
    __syncthreads();
    const RunEnds before{shared.ends[listed.before], shared.ends[listed.before + 1], shared.ends[listed.before + 2]};
    if (threadIdx.x < kEnds) carried = shared.ends[listed.total + threadIdx.x];

    const auto for_each_character = [&](auto put) {
      own = before;
      for_each_own([&](int64_t place) { own.write(place, put); });
    };
    uint32_t length = 0;
    for_each_character([&](char) { ++length; });
    const BlockSum written = block_sum<kThreads / kWarp>(length, shared.warp_counts[1]);
    char* const start = text + size;
    size += written.total;
    if (size <= room) {
      const bool is_staged = written.total <= kStagedBytes;  // Only noise has more text than that.
      char* next = (is_staged ? shared.staged : start) + written.before;
      for_each_character([&](char each) { *next++ = each; });
      __syncthreads();
      for (uint32_t at = threadIdx.x; is_staged && at < written.total; at += kThreads) start[at] = shared.staged[at];
    }

    if ((unchecked_bands += bands_of(window) + 1) < kBandsPerStopCheck || stop == nullptr) continue;
    unchecked_bands = 0;
    if (__syncthreads_or(threadIdx.x == 0 && host_wants_stop(stop)) != 0) return false;
  }
  if (threadIdx.x == 0) job.text_sizes[row] = size;
  return true;
}

__global__ void __launch_bounds__(kThreads) encode(const __grid_constant__ Launch<Job> launch) {
  __shared__ Shared shared;
  const Job& job = launch.entries[blockIdx.x / launch.blocks_each];
  await_previous_kernel();
  const uint32_t rows = job.text != nullptr ? job.rows_in_use() : 0;
  size_t unchecked_bands = 0;
  for (uint32_t row = blockIdx.x % launch.blocks_each; row < rows; row += launch.blocks_each) {
    if (!encode_mask(job, row, launch.stop, unchecked_bands, shared)) return;
  }
}

}  // namespace

cudaError_t launch_encode(const Launch<Job>& launch, uint32_t blocks, cudaStream_t stream, Start start) {
  return launch_kernel(encode, blocks, kThreads, stream, launch, start);
}

}  // namespace winnow::masking
