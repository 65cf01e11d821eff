#include "kernels/padded_calls.h"

#include <algorithm>

#include "support/expect.h"
#include "winnow/internal/layout.h"

namespace winnow::testing {
namespace {

/// The first `used` of an image's `room` elements. The rest must be `padding`.
template <class T>
std::vector<T> unpadded(const std::vector<T>& all, size_t image, size_t room, size_t used,
                        std::type_identity_t<T> padding) {
  const auto first = all.begin() + static_cast<ptrdiff_t>(image * room);
  EXPECT_TRUE(std::all_of(first + used, first + room, [&](T each) { return each == padding; })) << "image " << image;
  return {first, first + used};
}

/// Calls `visit(host, address)` for each output.
template <class Host, class Outputs, class Visit>
void for_each_array(Host& host, Outputs& out, Visit visit) {
  visit(host.counts, out.counts);
  visit(host.status, out.status);
  visit(host.details, out.details);
  visit(host.truncated, out.truncated);
  visit(host.dropped, out.dropped);
  visit(host.indices, out.indices);
  visit(host.boxes, out.boxes);
  visit(host.scores, out.scores);
  visit(host.classes, out.classes);
  visit(host.extras, out.extras);
  visit(host.keypoints, out.keypoints);
  visit(host.masks, out.masks);
  visit(host.warnings, out.warnings);
  visit(host.keeper, out.keeper);
  visit(host.overlap, out.overlap);
}

}  // namespace

Detections Padded::detections(size_t image) const {
  const size_t room = shape.max_output;
  const auto kept = static_cast<size_t>(counts.at(image));
  std::optional<Masks> dense;
  if (const auto [width, height] = shape.mask_size; width > 0) {
    const std::vector<uint8_t> pixels = unpadded(masks, image, room * width * height, kept * width * height, 0);
    dense = {.format = MaskFormat::kDense,
             .image_width = width,
             .image_height = height,
             .pixels = {pixels.begin(), pixels.end()}};
  }
  return {.boxes = unpadded(boxes, image, room * shape.numbers_per_box, kept * shape.numbers_per_box, 0),
          .scores = unpadded(scores, image, room, kept, 0),
          .classes = unpadded(classes, image, room, kept, -1),
          .indices = unpadded(indices, image, room, kept, -1),
          .extras = unpadded(extras, image, room * shape.extras_per_box, kept * shape.extras_per_box, 0),
          .truncated = truncated.at(image) != 0,
          .dropped = dropped.at(image),
          .numbers_per_box = shape.numbers_per_box,
          .extras_per_box = shape.extras_per_box,
          .keypoints = unpadded(keypoints, image, room * shape.keypoint_numbers, kept * shape.keypoint_numbers, 0),
          .keypoint_shape = keypoint_shape,
          .warnings = warnings_in(warnings.at(image)),
          .masks = dense};
}

NmsResult Padded::nms_result(size_t frame, size_t rows, const NmsTask& task) const {
  const Detections all = detections(frame);
  NmsResult result{all.indices, all.truncated, all.dropped};
  result.warnings = all.warnings;
  if (task.options->return_keeper) result.keeper = unpadded(keeper, frame, task.frame.rows(), rows, -1);
  if (task.options->return_overlap) result.overlap = unpadded(overlap, frame, task.frame.rows(), rows, 0);
  if (!gives_boxes(task.frame, *task.options)) return result;
  result.boxes = all.boxes;
  result.scores = all.scores;
  return result;
}

PaddedCall::PaddedCall(CpuContext* cpu, PaddedNmsTask task) : cpu_(cpu) {
  const size_t rows = task.frames * task.first.rows();
  make_outputs(shape_of(task), task.options->return_keeper ? rows : 0, task.options->return_overlap ? rows : 0);
  place(task.first.boxes, task.frames);
  place(task.first.scores, task.frames);
  if (task.first.classes) place(*task.first.classes, task.frames);
  if (task.counts) place(*task.counts);
  nms_ = task;
}

PaddedCall::PaddedCall(CpuContext* cpu, PaddedDetectTask task) : cpu_(cpu), detect_(task), input_(*task.input) {
  make_outputs(shape_of(task), 0, 0);
  host_.keypoint_shape = task.options->keypoint_shape.value_or(KeypointShape{});
  for_each_tensor(input_, [this](TensorView& tensor) { place(tensor.elements); });
  if (detect_.image_sizes) place(*detect_.image_sizes);
  detect_.input = &input_;
}

void PaddedCall::place(ArrayView& array, size_t copies) {
  if (cpu_ != nullptr) return;
  const ArrayView all(array.data, array.size * copies, array.dtype);
  array.data = placed_.emplace_back(all, memory_.upload(all).data).second;
}

void PaddedCall::refresh_inputs() {
  for (const auto& [host, device] : placed_) DeviceMemory::overwrite(device, host);
}

void PaddedCall::make_outputs(const PaddedShape& shape, size_t keeper_rows, size_t overlap_rows) {
  const size_t rows = shape.images * shape.max_output;
  host_.shape = shape;
  host_.counts = host_.details = host_.dropped = std::vector<int64_t>(shape.images, 77);
  host_.status.assign(shape.images, ImageStatus::kTooFar);
  host_.truncated.assign(shape.images, 1);
  host_.indices = host_.classes = std::vector<int64_t>(rows, 77);
  host_.boxes.assign(rows * shape.numbers_per_box, 77);
  host_.scores.assign(rows, 77);
  host_.extras.assign(rows * shape.extras_per_box, 77);
  host_.keypoints.assign(rows * shape.keypoint_numbers, 77);
  host_.masks.assign(rows * shape.mask_size.width * shape.mask_size.height, 77);
  host_.warnings.assign(shape.images, 77);
  host_.keeper.assign(keeper_rows, 77);
  host_.overlap.assign(overlap_rows, 77);
  for_each_array(host_, outputs_, [this]<class T>(auto& host, T*& address) {
    address = cpu_ != nullptr ? reinterpret_cast<T*>(host.data()) : memory_.allocate<T>(host.size());
  });
  if (cpu_ == nullptr) workspace = {memory_.allocate(shape.workspace_bytes), shape.workspace_bytes};
}

void PaddedCall::start(CudaStream stream, const StopCheck& stop) {
  if (cpu_ != nullptr)
    return nms_ ? nms_padded(*cpu_, *nms_, outputs_, stop) : detect_padded(*cpu_, detect_, outputs_, stop);
  nms_ ? enqueue(*nms_, outputs_, workspace, stream) : enqueue(detect_, outputs_, workspace, stream);
}

Padded PaddedCall::read() const {
  Padded copy = host_;
  if (cpu_ != nullptr) return copy;
  for_each_array(copy, outputs_, [](auto& host, const auto* address) {
    DeviceMemory::download(host.data(), address, host.size() * sizeof(*address));
  });
  for (const auto& [host, device] : placed_) EXPECT_TRUE(DeviceMemory::holds(device, host)) << "the input was changed";
  return copy;
}

NmsResult nms_through_padded(CpuContext* cpu, const NmsTask& task, const StopCheck& stop) {
  NmsOptions options = *task.options;
  options.max_output = std::min<int64_t>(options.max_output.value_or(INT64_MAX), task.frame.rows());
  const Padded padded = PaddedCall(cpu, PaddedNmsTask{task.frame, 1, &options}).run(stop);
  check_nms_status(padded.status, padded.details);
  return padded.nms_result(0, task.frame.rows(), task);
}

bool has_padded_form(const DetectTask& task) {
  const DetectInput& input = *task.input;
  return !is_scene(input, *task.options) &&
         (!input.prototypes || (task.options->masks == MaskFormat::kDense && input.image_sizes.size() < 2));
}

std::vector<Detections> detect_through_padded(CpuContext* cpu, const DetectTask& task) {
  const DetectShape shape = shape_of(*task.input, *task.options);
  DetectOptions options = *task.options;
  const DetectOptions resolved = decoding::resolved(options);
  options.nms.max_output = std::min<int64_t>(resolved.nms.max_output.value_or(INT64_MAX),
                                             shape.anchors * (resolved.multi_label ? shape.classes : 1));
  const Padded padded = PaddedCall(cpu, PaddedDetectTask{task.input, &options, INT64_MAX}).run();
  check_detect_status(padded.status, padded.details);
  std::vector<Detections> images;
  while (images.size() < shape.images) images.push_back(padded.detections(images.size()));
  return images;
}

}  // namespace winnow::testing
