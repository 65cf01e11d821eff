#include "wire/wire.h"

namespace winnow::wire {
namespace {

size_t column_count(const v1::Tensor& matrix) { return matrix.shape_size() == 2 ? matrix.shape(1) : 0; }

}  // namespace

DetectInput from_wire(const v1::DetectRequest& request, TensorReader& reader) {
  DetectInput out{reader.read(request.head(), "head")};
  if (request.has_scores()) out.scores = reader.read(request.scores(), "scores");
  for (const v1::ImageSize& size : request.image_sizes()) read_fields(size, out.image_sizes.emplace_back());
  return out;
}

void to_wire(const DetectInput& input, const TensorWriter& writer, v1::DetectRequest& out) {
  writer.write(input.head, *out.mutable_head());
  if (input.scores) writer.write(*input.scores, *out.mutable_scores());
  for (const ImageSize& size : input.image_sizes) write_fields(size, *out.add_image_sizes());
}

Detections from_wire(const v1::Detections& detections, TensorReader& reader) {
  return {.boxes = reader.numbers<float>(detections.boxes()),
          .scores = reader.numbers<float>(detections.scores()),
          .classes = reader.numbers<int64_t>(detections.classes()),
          .indices = reader.numbers<int64_t>(detections.indices()),
          .extras = reader.numbers<float>(detections.extras()),
          .truncated = detections.truncated(),
          .dropped = detections.dropped(),
          .numbers_per_box = column_count(detections.boxes()),
          .extras_per_box = column_count(detections.extras())};
}

void to_wire(const Detections& detections, bool with_extras, const TensorWriter& writer, v1::Detections& out) {
  writer.write_matrix(detections.boxes, detections.size(), detections.numbers_per_box, *out.mutable_boxes());
  writer.write(TensorView(detections.scores), *out.mutable_scores());
  writer.write_whole_numbers(detections.classes, *out.mutable_classes());
  writer.write_whole_numbers(detections.indices, *out.mutable_indices());
  if (with_extras)
    writer.write_matrix(detections.extras, detections.size(), detections.extras_per_box, *out.mutable_extras());
  out.set_truncated(detections.truncated);
  out.set_dropped(static_cast<uint32_t>(detections.dropped));
}

}  // namespace winnow::wire
