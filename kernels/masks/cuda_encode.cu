// The kernel `encode`, from bands to RLE: a block for each detection, and a thread for each column. A thread goes down
// its column three times: to pass its last runs on to the next columns, to measure its characters, and to write them.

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

__global__ void __launch_bounds__(kThreads) encode(const __grid_constant__ Launch launch) {
  // The last ends of the columns before these, and then of each of these. Any three in a row are a `RunEnds`.
  __shared__ int64_t ends[kEnds * (1 + kThreads)];
  __shared__ uint32_t warp_counts[2][kThreads / kWarp];
  const Job& job = launch.job_of(blockIdx.x);
  if (job.text == nullptr) return;
  const uint32_t row = blockIdx.x - job.first_row;
  const Window window = job.canvas.window_of(job.boxes + size_t{4} * row);
  const uint32_t* bands = job.bands + job.offsets[row];
  char* const text = job.text + job.text_offsets[row];
  const int64_t room = job.text_offsets[row + 1] - job.text_offsets[row];

  int64_t size = 0;
  int64_t carried = RunEnds::kNone;
  size_t unchecked_bands = 0;
  for (int32_t first = 0; first < rle_columns(window); first += kThreads) {
    const auto for_each_own = [&, column = first + static_cast<int32_t>(threadIdx.x)](auto visit) {
      if (column < rle_columns(window)) for_each_run_end(bands, window, job.canvas, column, visit);
    };
    RunEnds own;
    uint32_t own_count = 0;
    for_each_own([&](int64_t place) { own.add(place), own_count = lesser(own_count + 1, kEnds); });
    const BlockSum listed = block_sum<kThreads / kWarp>(own_count, warp_counts[0]);
    int64_t* const own_last = ends + kEnds + listed.before + own_count - 1;
    if (own_count > 0) own_last[0] = own.last;
    if (own_count > 1) own_last[-1] = own.second;
    if (own_count > 2) own_last[-2] = own.third;
    if (threadIdx.x < kEnds) ends[threadIdx.x] = carried;
    __syncthreads();
    const RunEnds before{ends[listed.before], ends[listed.before + 1], ends[listed.before + 2]};
    if (threadIdx.x < kEnds) carried = ends[listed.total + threadIdx.x];

    uint32_t length = 0;
    own = before;
    for_each_own([&](int64_t place) { own.write(place, [&](char) { ++length; }); });
    const BlockSum written = block_sum<kThreads / kWarp>(length, warp_counts[1]);
    char* next = text + size + written.before;
    size += written.total;
    own = before;
    if (size <= room) for_each_own([&](int64_t place) { own.write(place, [&](char each) { *next++ = each; }); });

    if ((unchecked_bands += bands_of(window)) < kBandsPerStopCheck || launch.stop == nullptr) continue;
    unchecked_bands = 0;
    if (__syncthreads_or(threadIdx.x == 0 && host_wants_stop(launch.stop)) != 0) return;
  }
  if (threadIdx.x == 0) job.text_sizes[row] = size;
}

}  // namespace

cudaError_t launch_encode(const Launch& launch, uint32_t rows, cudaStream_t stream) {
  return launch_kernel(encode, rows, kThreads, stream, launch);
}

}  // namespace winnow::masking
