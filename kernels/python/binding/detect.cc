#include "winnow/kernels/detect.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "padded.h"

namespace winnow::python {
namespace {

/// Boxes and scores: one array or none each, unless the flag after them says that they are maps. Then priors,
/// prototypes, image sizes, transforms and tile offsets.
using PythonInput = std::tuple<std::vector<Array>, std::vector<Array>, bool, std::optional<Array>, std::optional<Array>,
                               std::vector<std::array<int32_t, 2>>, std::vector<std::array<double, 4>>,
                               std::vector<std::array<double, 2>>>;

const Array& head_of(const PythonInput& given) { return std::get<0>(given).at(0); }

DetectInput input_of(const PythonInput& given) {
  const auto& [boxes, scores, are_maps, priors, prototypes, sizes, transforms, offsets] = given;
  for (size_t i = 1; i < boxes.size(); ++i) check_beside(boxes[i], "a map", boxes[0], "the first");
  for (const Array& each : scores) check_beside(each, "scores", head_of(given), "head");
  check_beside(priors, "priors", head_of(given), "head");
  check_beside(prototypes, "prototypes", head_of(given), "head");
  DetectInput input;
  if (prototypes) input.prototypes = view_of(*prototypes);
  for (size_t i = 0; are_maps && i < boxes.size(); ++i)
    input.maps.push_back({view_of(boxes[i]), view_of(scores.at(i))});
  if (!are_maps) input.head = view_of(head_of(given));
  if (!are_maps && !scores.empty()) input.scores = view_of(scores[0]);
  if (priors) input.priors = view_of(*priors);
  for (const auto& [width, height] : sizes) input.image_sizes.push_back({width, height});
  for (const auto& [gain_x, gain_y, pad_x, pad_y] : transforms)
    input.transforms.push_back({gain_x, gain_y, pad_x, pad_y});
  for (const auto& [x, y] : offsets) input.tile_offsets.push_back({x, y});
  return input;
}

/// The last two axes of the keypoints, or zeros.
std::array<size_t, 2> extents_of(const std::optional<KeypointShape>& shape) {
  if (!shape) return {};
  return {static_cast<size_t>(shape->count), static_cast<size_t>(shape->numbers)};
}

/// One field of all images, end to end. `shape` is that of one detection's part.
template <class T>
NumPyArray joined(const std::vector<Detections>& images, std::vector<T> Detections::*field,
                  std::vector<size_t> shape = {}) {
  std::vector<T> all;
  shape.insert(shape.begin(), 0);
  for (const Detections& image : images) {
    all.insert(all.end(), (image.*field).begin(), (image.*field).end());
    shape[0] += image.size();
  }
  return to_numpy(std::move(all), shape, kDTypeOf<T>);
}

/// For RLE, COCO's dicts. For crops, the x, y, width and height of each, and all their pixels. For dense, [k, height,
/// width].
nb::object masks_to_python(Masks masks, size_t count) {
  const size_t height = masks.image_height;
  const size_t width = masks.image_width;
  if (masks.format == MaskFormat::kDense)
    return nb::cast(to_numpy(std::move(masks.pixels), {count, height, width}, DType::kUInt8));
  nb::list each;
  const nb::str size_key("size");
  const nb::str counts_key("counts");
  const std::array<nb::object, 2> size{nb::int_(height), nb::int_(width)};
  for (const std::string& counts : masks.rle) {
    nb::dict mask;
    mask[size_key] = size;
    mask[counts_key] = nb::str(counts.data(), counts.size());
    each.append(mask);
  }
  if (masks.format == MaskFormat::kRle) return each;
  for (const Window& window : masks.windows)
    each.append(nb::make_tuple(window.x, window.y, window.width, window.height));
  const size_t pixels = masks.pixels.size();
  return nb::make_tuple(each, to_numpy(std::move(masks.pixels), {pixels}, DType::kUInt8));
}

/// Gives boxes, scores, classes, indices, extras, keypoints and tiles for all images together, each None unless it is
/// wanted; and for each image its count, truncated, dropped, and masks or None. With a stream, the input is on the
/// device.
nb::tuple detect_to_host(const PythonInput& given, const DetectOptions& options, int device,
                         std::optional<uintptr_t> stream) {
  const DetectInput input = input_of(given);
  const DetectTask task{&input, &options};
  std::vector<Detections> images = interruptibly([&](const StopCheck& stop) {
    if (is_cpu(device)) return detect(*Lease<CpuContext>(device), task, stop);
    Lease<CudaContext> context(device);
    return std::move((stream ? detect_resident(*context, {&task, 1}, pointer<CUstream_st>(*stream), stop)
                             : detect(*context, {&task, 1}, stop))[0])
        .value();
  });

  nb::list counts;
  Warner warn;
  for (Detections& image : images) {
    warn(image.warnings, counts.size());
    counts.append(nb::make_tuple(image.size(), image.truncated, image.dropped,
                                 image.masks ? masks_to_python(std::move(*image.masks), image.size()) : nb::none()));
  }
  const Detections none;
  const Detections& first = images.empty() ? none : images[0];
  const std::array<size_t, 2> points = extents_of(first.keypoint_shape);
  return nb::make_tuple(
      nb::make_tuple(joined(images, &Detections::boxes, {first.numbers_per_box}), joined(images, &Detections::scores),
                     joined(images, &Detections::classes), joined(images, &Detections::indices),
                     none_unless(options.return_extras,
                                 [&] { return joined(images, &Detections::extras, {first.extras_per_box}); }),
                     none_unless(points[0] > 0,
                                 [&] {
                                   return joined(images, &Detections::keypoints, {points[0], points[1]});
                                 }),
                     none_unless(is_scene(input, options), [&] { return joined(images, &Detections::tiles); })),
      counts);
}

/// Gives boxes, scores, classes, indices, extras, keypoints and the pixels of dense masks for all images together; and
/// for each image its count, truncated, dropped, and masks or None. Dense masks are there only as their shape.
nb::tuple detect_device(const PythonInput& given, const DetectOptions& options, const Allocator& allocator, int device,
                        uintptr_t stream) {
  const DetectInput input = input_of(given);
  const DetectShape shape = winnow::shape_of(input, options);
  Outputs outputs(allocator);
  const PlaceDetections make_room = [&](size_t rows, size_t mask_bytes) {
    const nb::gil_scoped_acquire gil;
    const auto [points, numbers] = extents_of(options.keypoint_shape);
    DetectionArrays at;
    outputs.add(at.boxes, {rows, shape.numbers_per_box});
    outputs.add(at.scores, {rows});
    outputs.add(at.classes, {rows});
    outputs.add(at.indices, {rows});
    outputs.add(at.extras, {rows, shape.extras}, options.return_extras);
    outputs.add(at.keypoints, {rows, points, numbers}, points > 0);
    outputs.add(at.masks, {mask_bytes}, input.prototypes && options.masks == MaskFormat::kDense);
    outputs.allocate();
    return at;
  };
  std::vector<PlacedImage> placed = interruptibly([&](const StopCheck& stop) {
    auto* const queue = pointer<CUstream_st>(stream);
    auto images = detect_on_device(*Lease<CudaContext>(device), {&input, &options}, make_room, queue, stop);
    if (allocator.needs_wait) synchronize(device, queue);
    return images;
  });

  nb::list counts;
  Warner warn;
  for (PlacedImage& image : placed) {
    warn(image.warnings, counts.size());
    const auto mask_shape = [&, index = counts.size()] {
      return nb::make_tuple(image.kept, shape.mask_sizes[index].height, shape.mask_sizes[index].width);
    };
    counts.append(nb::make_tuple(image.kept, image.truncated, image.dropped,
                                 image.masks ? masks_to_python(std::move(*image.masks), image.kept)
                                             : none_unless(input.prototypes.has_value(), mask_shape)));
  }
  return nb::make_tuple(outputs.arrays(), counts);
}

/// `late_sizes` are image sizes that lie beside the head.
nb::tuple run_detect_padded(const PythonInput& given, const std::optional<Array>& late_sizes,
                            const DetectOptions& options, std::optional<int64_t> capacity, const Allocator& allocator,
                            std::optional<int> device, uintptr_t stream) {
  const DetectInput input = input_of(given);
  PaddedDetectTask task{&input, &options, capacity};
  if (late_sizes) {
    check_beside(late_sizes, "image_wh", head_of(given), "head");
    if (late_sizes->ndim() < 1 || late_sizes->ndim() > 2 || late_sizes->shape(late_sizes->ndim() - 1) != 2)
      throw invalid_argument("image_wh has shape ", to_string(shape_of(*late_sizes)), ", but must be [2] or [B, 2]");
    task.image_sizes = view_of(*late_sizes).elements;
  }
  const auto add_optional = [&](Outputs& outputs, PaddedOutputs& at, const PaddedShape& shape) {
    const auto [points, numbers] = extents_of(options.keypoint_shape);
    const size_t height = shape.mask_size.height;
    const size_t width = shape.mask_size.width;
    outputs.add(at.extras, {shape.images, shape.max_output, shape.extras_per_box}, options.return_extras);
    outputs.add(at.keypoints, {shape.images, shape.max_output, points, numbers}, points > 0);
    outputs.add(at.masks, {shape.images, shape.max_output, height, width}, input.prototypes.has_value());
  };
  return run_padded<detect_padded>(task, allocator, device, stream, add_optional);
}

}  // namespace

void bind_detect(nb::module_& module) {
  const auto maybe = nb::arg().none();
  module.def("detect_to_host", detect_to_host, nb::arg(), nb::arg(), nb::arg(), maybe);
  module.def("detect_device", detect_device);
  module.def("detect_padded", run_detect_padded, nb::arg(), maybe, nb::arg(), maybe, nb::arg(), maybe, nb::arg());
}

}  // namespace winnow::python
