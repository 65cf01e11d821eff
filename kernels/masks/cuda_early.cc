#include "masks/cuda_early.h"

#include <algorithm>

#include "masks/cuda_launch.h"
#include "masks/rle.h"

namespace winnow::masking {
namespace {

/// The room that the images of one trip share: about 50 million pixels in boxes, and 8 MiB on each side of the bus.
constexpr size_t kWordsForATrip = size_t{1} << 21;
constexpr size_t kWordBytes = sizeof(uint32_t);

}  // namespace

EarlyRle::EarlyRle(std::span<const decoding::PartTask> parts) {
  size_t images = 0;
  for (const decoding::PartTask& part : parts) {
    const decoding::Request& request = *part.request;
    if (!request.input().prototypes || request.options().masks.value_or(MaskFormat::kRle) != MaskFormat::kRle) continue;
    rooms_[&part].rows = std::min<size_t>(part.output_rows, Placement::kMostRows);
    images += part.count;
  }
  for (auto& [part, room] : rooms_) {
    for (const auto& [width, height] : part->request->shape().mask_sizes)
      room.words = std::max(room.words, room.rows * usual_rle_words({0, 0, width, height}));
    room.words = std::min(room.words, kWordsForATrip / images);
  }
}

void EarlyRle::Room::take_scratch(size_t images, MemoryPlan& memory) {
  boxes = memory.take<float>(images * rows * 4);
  anchors = memory.take<int64_t>(images * rows);
  offsets = memory.take<int64_t>(images * (rows + 1));
  counts = memory.take<int64_t>(images);
  bands = memory.take<uint32_t>(images * words);
}

void EarlyRle::add_to(cuda::BatchSize& size) {
  for (auto& [part, room] : rooms_) {
    room.take_scratch(part->count, size.plan);
    size.output_bytes +=
        Arena::room_for(part->count * room.words * kWordBytes) + Arena::room_for<int64_t>(part->count * room.rows);
  }
}

void EarlyRle::enqueue(cuda::Batch& batch, MemoryPlan& memory, cuda::Queue& queue) {
  std::vector<Placement> placements;
  std::vector<Job> jobs;
  for (auto& [part, room] : rooms_) {
    room.take_scratch(part->count, memory);
    room.text = batch.output<char>(part->count * room.words * kWordBytes).device;
    room.text_sizes = batch.output<int64_t>(part->count * room.rows).device;
    const decoding::Request& request = *part->request;
    for (size_t image = 0; image < part->count; ++image) {
      const Placement& placement =
          placements.emplace_back(Placement{.image = request.shape().mask_sizes[image],
                                            .kept = &part->outcomes[image].report.kept,
                                            .found_boxes = part->outputs.boxes + image * part->output_rows * 4,
                                            .found_anchors = part->outputs.indices + image * part->output_rows,
                                            .rows = static_cast<uint32_t>(room.rows),
                                            .words = static_cast<uint32_t>(room.words),
                                            .boxes = room.boxes + image * room.rows * 4,
                                            .anchors = room.anchors + image * room.rows,
                                            .offsets = room.offsets + image * (room.rows + 1),
                                            .count = room.counts + image});
      jobs.push_back({.canvas = canvas_of(request, image),
                      .coefficients = request.head_of(image),
                      .anchors = placement.anchors,
                      .boxes = placement.boxes,
                      .count = placement.count,
                      .rows = placement.rows,
                      .bands = room.bands + image * room.words,
                      .offsets = placement.offsets,
                      .text = room.text + image * room.words * kWordBytes,
                      .text_sizes = room.text_sizes + image * room.rows});
    }
  }
  if (jobs.empty()) return;
  masking::enqueue(placements, queue);
  masking::enqueue(jobs, nullptr, cuda::device_traits().earliest_start, queue);
}

/// Repeats lay_out's sums on the host, to find where each mask's text lies and whether an image was left out.
bool EarlyRle::finish(const decoding::PartTask& part, const Unmasked& call) const {
  if (!rooms_.contains(&part)) return false;
  const Room& room = rooms_.at(&part);
  std::vector<Detections>& images = call.outcome->value();
  std::vector<std::string_view> texts;
  for (size_t image = 0; image < images.size(); ++image) {
    const Detections& found = images[image];
    if (found.size() > room.rows) return false;
    size_t offset = 0;
    for (size_t row = 0; row < found.size(); ++row) {
      const size_t words = usual_rle_words(window_in(call.request->shape().mask_sizes[image], &found.boxes[4 * row]));
      const auto size = static_cast<size_t>(room.text_sizes[image * room.rows + row]);
      if (offset + words > room.words || size > words * kWordBytes) return false;
      texts.emplace_back(room.text + (image * room.words + offset) * kWordBytes, size);
      offset += words;
    }
  }
  decoding::failing_alone(*call.outcome,
                          [&] { MaskWriter(*call.request, images, call.task->admit_masks, true).write_rle(texts); });
  return true;
}

}  // namespace winnow::masking
