#include "winnow/kernels/detect.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "binding.h"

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
  const std::vector<size_t> points{static_cast<size_t>(first.keypoint_shape.count),
                                   static_cast<size_t>(first.keypoint_shape.numbers)};
  return nb::make_tuple(
      nb::make_tuple(joined(images, &Detections::boxes, {first.numbers_per_box}), joined(images, &Detections::scores),
                     joined(images, &Detections::classes), joined(images, &Detections::indices),
                     none_unless(options.return_extras,
                                 [&] { return joined(images, &Detections::extras, {first.extras_per_box}); }),
                     none_unless(points[0] > 0, [&] { return joined(images, &Detections::keypoints, points); }),
                     none_unless(is_scene(input, options), [&] { return joined(images, &Detections::tiles); })),
      counts);
}

/// `place(rows, numbers a box, extras a box, bytes of masks)` gives the addresses of the first six of those, and of the
/// dense masks. Returns the same counts, with the shape of an image's dense masks in place of them.
nb::list detect_device(const PythonInput& given, const DetectOptions& options, const nb::callable& place, int device,
                       uintptr_t stream) {
  const DetectInput input = input_of(given);
  const DetectShape shape = winnow::shape_of(input, options);
  const PlaceDetections make_room = [&](size_t rows, size_t mask_bytes) {
    const nb::gil_scoped_acquire gil;
    const auto at = nb::cast<std::array<uintptr_t, 7>>(place(rows, shape.numbers_per_box, shape.extras, mask_bytes));
    return DetectionArrays{pointer<float>(at[0]),   pointer<float>(at[1]), pointer<int64_t>(at[2]),
                           pointer<int64_t>(at[3]), pointer<float>(at[4]), pointer<float>(at[5]),
                           pointer<uint8_t>(at[6])};
  };
  nb::list counts;
  Warner warn;
  for (PlacedImage& image : interruptibly([&](const StopCheck& stop) {
         return detect_on_device(*Lease<CudaContext>(device), {&input, &options}, make_room,
                                 pointer<CUstream_st>(stream), stop);
       })) {
    warn(image.warnings, counts.size());
    const auto mask_shape = [&, index = counts.size()] {
      return nb::make_tuple(image.kept, shape.mask_sizes[index].height, shape.mask_sizes[index].width);
    };
    counts.append(nb::make_tuple(image.kept, image.truncated, image.dropped,
                                 image.masks ? masks_to_python(std::move(*image.masks), image.kept)
                                             : none_unless(input.prototypes.has_value(), mask_shape)));
  }
  return counts;
}

/// A padded call's arguments. It keeps their arrays alive.
class PaddedDetect {
 public:
  static constexpr auto kRunOnCpu = detect_padded;

  PaddedDetect(PythonInput given, const std::optional<Array>& late_sizes, DetectOptions options,
               std::optional<int64_t> capacity)
      : given_(std::move(given)),
        late_sizes_(late_sizes),
        input_(input_of(given_)),
        options_(std::move(options)),
        capacity_(capacity) {
    check_beside(late_sizes, "image_wh", head_of(given_), "head");
    if (late_sizes &&
        (late_sizes->ndim() < 1 || late_sizes->ndim() > 2 || late_sizes->shape(late_sizes->ndim() - 1) != 2))
      throw invalid_argument("image_wh has shape ", to_string(python::shape_of(*late_sizes)),
                             ", but must be [2] or [B, 2]");
  }

  PaddedDetectTask task() const {
    return {&input_, &options_, capacity_, late_sizes_ ? std::optional(view_of(*late_sizes_).elements) : std::nullopt};
  }

  void for_each_optional_output(PaddedOutputs& outputs, const auto& visit) const {
    if (options_.return_extras) visit(outputs.extras);
    if (options_.keypoint_shape) visit(outputs.keypoints);
    if (input_.prototypes) visit(outputs.masks);
  }

 private:
  PythonInput given_;
  std::optional<Array> late_sizes_;
  DetectInput input_;
  DetectOptions options_;
  std::optional<int64_t> capacity_;
};

}  // namespace

void bind_detect(nb::module_& module) {
  const auto maybe = nb::arg().none();
  module.def("detect_to_host", detect_to_host, nb::arg(), nb::arg(), nb::arg(), maybe);
  module.def("detect_device", detect_device);
  nb::class_<PaddedDetect> padded(module, "PaddedDetect");
  padded.def(nb::init<PythonInput, const std::optional<Array>&, DetectOptions, std::optional<int64_t>>(), nb::arg(),
             maybe, nb::arg(), maybe);
  bind_padded(padded);
}

}  // namespace winnow::python
