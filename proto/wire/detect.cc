#include "wire/wire.h"

namespace winnow::wire {
namespace {

size_t column_count(const v1::Tensor& matrix) { return matrix.shape_size() == 2 ? matrix.shape(1) : 0; }

Masks masks_from_wire(const v1::Masks& masks, TensorReader& reader) {
  Masks out{static_cast<MaskFormat>(masks.format()),
            masks.image_size().width(),
            masks.image_size().height(),
            {masks.rle().begin(), masks.rle().end()}};
  const std::vector<int64_t> numbers = reader.numbers<int64_t>(masks.windows());
  const auto at = [&numbers](size_t i) { return static_cast<int32_t>(numbers[i]); };
  for (size_t i = 0; i + 4 <= numbers.size(); i += 4) out.windows.push_back({at(i), at(i + 1), at(i + 2), at(i + 3)});
  const ArrayView pixels = reader.read(masks.pixels()).elements;
  out.pixels.resize(pixels.bytes());
  if (pixels.size > 0) std::memcpy(out.pixels.data(), pixels.data, pixels.bytes());
  return out;
}

void masks_to_wire(const Masks& masks, const TensorWriter& writer, v1::Masks& out) {
  static_assert(sizeof(Window) == 4 * sizeof(int32_t));
  out.set_format(static_cast<v1::MaskFormat>(masks.format));
  write_fields(ImageSize{masks.image_width, masks.image_height}, *out.mutable_image_size());
  for (const std::string& counts : masks.rle) out.add_rle(counts);
  if (masks.format == MaskFormat::kRle) return;
  writer.write({{masks.windows.data(), 4 * masks.windows.size(), DType::kInt32}, {std::ssize(masks.windows), 4}},
               *out.mutable_windows());
  // Pixels always go as bytes: as plain numbers they would take eight times the memory that the call reserved.
  TensorWriter as_bytes = writer;
  as_bytes.as_values = false;
  as_bytes.write(TensorView(masks.pixels), *out.mutable_pixels());
}

}  // namespace

DetectInput from_wire(const v1::DetectRequest& request, TensorReader& reader) {
  DetectInput out;
  if (request.has_head() || request.maps().empty()) out.head = reader.read(request.head(), "head");
  if (request.has_scores()) out.scores = reader.read(request.scores(), "scores");
  if (request.has_priors()) out.priors = reader.read(request.priors(), "priors");
  if (request.has_prototypes()) out.prototypes = reader.read(request.prototypes(), "prototypes");
  for (const v1::StrideMaps& maps : request.maps()) {
    refuse_unknown_fields(maps);
    out.maps.push_back({reader.read(maps.boxes(), "a map of boxes"), reader.read(maps.scores(), "a map of scores")});
  }
  for (const v1::ImageSize& size : request.image_sizes()) read_fields(size, out.image_sizes.emplace_back());
  for (const v1::Transform& transform : request.transforms()) read_fields(transform, out.transforms.emplace_back());
  for (const v1::TileOffset& offset : request.tile_offsets()) read_fields(offset, out.tile_offsets.emplace_back());
  return out;
}

void to_wire(const DetectInput& input, const TensorWriter& writer, v1::DetectRequest& out) {
  if (input.maps.empty() || !input.head.shape.empty()) writer.write(input.head, *out.mutable_head());
  if (input.scores) writer.write(*input.scores, *out.mutable_scores());
  if (input.priors) writer.write(*input.priors, *out.mutable_priors());
  if (input.prototypes) writer.write(*input.prototypes, *out.mutable_prototypes());
  for (const auto& [boxes, scores] : input.maps) {
    v1::StrideMaps& maps = *out.add_maps();
    writer.write(boxes, *maps.mutable_boxes());
    writer.write(scores, *maps.mutable_scores());
  }
  for (const ImageSize& size : input.image_sizes) write_fields(size, *out.add_image_sizes());
  for (const Transform& transform : input.transforms) write_fields(transform, *out.add_transforms());
  for (const TileOffset& offset : input.tile_offsets) write_fields(offset, *out.add_tile_offsets());
}

Detections from_wire(const v1::Detections& detections, TensorReader& reader) {
  Detections out{.boxes = reader.numbers<float>(detections.boxes()),
                 .scores = reader.numbers<float>(detections.scores()),
                 .classes = reader.numbers<int64_t>(detections.classes()),
                 .indices = reader.numbers<int64_t>(detections.indices()),
                 .extras = reader.numbers<float>(detections.extras()),
                 .truncated = detections.truncated(),
                 .dropped = detections.dropped(),
                 .numbers_per_box = column_count(detections.boxes()),
                 .extras_per_box = column_count(detections.extras())};
  if (const v1::Tensor& keypoints = detections.keypoints(); keypoints.shape_size() == 3) {
    out.keypoints = reader.numbers<float>(keypoints);
    out.keypoint_shape = {keypoints.shape(1), keypoints.shape(2)};
  }
  if (detections.has_masks()) out.masks = masks_from_wire(detections.masks(), reader);
  if (detections.has_tiles()) out.tiles = reader.numbers<int64_t>(detections.tiles());
  for (const v1::Warning& warning : detections.warnings()) read_known_fields(warning, out.warnings.emplace_back());
  return out;
}

void to_wire(const Detections& detections, bool with_extras, bool with_tiles, const TensorWriter& writer,
             v1::Detections& out) {
  writer.write_matrix(detections.boxes, detections.size(), detections.numbers_per_box, *out.mutable_boxes());
  writer.write(TensorView(detections.scores), *out.mutable_scores());
  writer.write_whole_numbers(detections.classes, *out.mutable_classes());
  writer.write_whole_numbers(detections.indices, *out.mutable_indices());
  if (with_extras)
    writer.write_matrix(detections.extras, detections.size(), detections.extras_per_box, *out.mutable_extras());
  if (const auto [count, numbers] = detections.keypoint_shape; count > 0)
    writer.write({detections.keypoints, {std::ssize(detections.scores), count, numbers}}, *out.mutable_keypoints());
  if (detections.masks) masks_to_wire(*detections.masks, writer, *out.mutable_masks());
  if (with_tiles) writer.write_whole_numbers(detections.tiles, *out.mutable_tiles());
  out.set_truncated(detections.truncated);
  out.set_dropped(static_cast<uint32_t>(detections.dropped));
  for (const Warning& warning : detections.warnings) write_fields(warning, *out.add_warnings());
}

}  // namespace winnow::wire
