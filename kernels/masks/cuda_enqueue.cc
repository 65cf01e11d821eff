// The device core of masks, from the host's side. Nothing here allocates on the device or waits.

#include <algorithm>

#include "masks/cuda.h"
#include "masks/cuda_launch.h"

namespace winnow::masking {
namespace {

/// Calls `visit(launch, entries)` for as many entries at a time as a launch holds.
template <class Entry, class Visit>
void for_each_launch(std::span<const Entry> all, uint32_t* stop, Visit visit) {
  while (!all.empty()) {
    const std::span entries = all.first(std::min(all.size(), Launch<Entry>::kMostEntries));
    Launch<Entry> launch{stop, 1, {}};
    std::ranges::copy(entries, launch.entries);
    visit(launch, entries);
    all = all.subspan(entries.size());
  }
}

}  // namespace

void enqueue(std::span<const Placement> placements, cuda::Queue& queue) {
  for_each_launch(placements, nullptr, [&](const Launch<Placement>& launch, std::span<const Placement> entries) {
    queue.launched(launch_lay_out(launch, static_cast<uint32_t>(entries.size()), queue.stream(),
                                  cuda::device_traits().earliest_start));
  });
}

void enqueue(std::span<const Job> jobs, uint32_t* stop, cuda::Start start, cuda::Queue& queue) {
  const cuda::DeviceTraits device = cuda::device_traits();
  for_each_launch(jobs, stop, [&](Launch<Job>& launch, std::span<const Job> entries) {
    const auto count = static_cast<uint32_t>(entries.size());
    const uint32_t most_rows = std::ranges::max(entries, {}, &Job::rows).rows;
    if (most_rows == 0) return;
    launch.blocks_each = std::max(device.multiprocessors * kPaintBlocksPerMultiprocessor / count, 1U);
    queue.launched(launch_paint(launch, count * launch.blocks_each, queue.stream(), start));
    if (std::ranges::none_of(entries, [](const Job& job) { return job.text != nullptr; })) return;
    launch.blocks_each = std::min(launch.blocks_each, most_rows);
    queue.launched(launch_encode(launch, count * launch.blocks_each, queue.stream(), device.earliest_start));
  });
}

void enqueue_dense(const decoding::Request& request, const PaddedOutputs& outputs, std::span<const size_t> rows,
                   cuda::Queue& queue) {
  std::vector<Job> jobs;
  size_t first = 0;
  size_t bytes = 0;
  for (size_t image = 0; image < rows.size(); first += rows[image++]) {
    const Canvas canvas = canvas_of(request, image);
    jobs.push_back({.canvas = canvas,
                    .coefficients = request.head_of(image),
                    .anchors = outputs.indices + first,
                    .boxes = outputs.boxes + 4 * first,
                    .count = outputs.counts != nullptr ? outputs.counts + image : nullptr,
                    .rows = static_cast<uint32_t>(rows[image]),
                    .dense = outputs.masks + bytes});
    bytes += rows[image] * canvas.area();
  }
  if (bytes == 0) return;
  cuda::check(cudaMemsetAsync(outputs.masks, 0, bytes, queue.stream()));
  enqueue(jobs, nullptr, cuda::Start::kInOrder, queue);
}

}  // namespace winnow::masking
