#include "winnow/kernels/detect.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "binding.h"

namespace winnow::python {
namespace {

using Size = std::pair<int32_t, int32_t>;

/// One field of all images, end to end, with `columns` numbers a detection; or flat without that.
template <class T>
NumPyArray joined(const std::vector<Detections>& images, std::vector<T> Detections::*field,
                  std::optional<size_t> columns = std::nullopt) {
  std::vector<T> all;
  size_t rows = 0;
  for (const Detections& image : images) {
    all.insert(all.end(), (image.*field).begin(), (image.*field).end());
    rows += image.size();
  }
  return to_numpy(std::move(all), columns ? std::vector{rows, *columns} : std::vector{rows}, kDTypeOf<T>);
}

DetectInput input_of(const Array& head, const std::optional<Array>& scores, const std::vector<Size>& image_sizes) {
  check_beside(scores, "scores", head, "head");
  DetectInput input{view_of(head), scores ? std::optional(view_of(*scores)) : std::nullopt};
  for (const auto& [width, height] : image_sizes) input.image_sizes.push_back({width, height});
  return input;
}

/// Gives boxes, scores, classes, indices and extras for all images together, and for each image its count, truncated
/// and dropped.
nb::tuple detect_host(const Array& head, const std::optional<Array>& scores, const std::vector<Size>& image_sizes,
                      const DetectOptions& options, int device) {
  const DetectInput input = input_of(head, scores, image_sizes);
  const DetectTask task{&input, &options};
  const std::vector<Detections> images = interruptibly([&](const StopCheck& stop) {
    if (device == kCpu) return detect(*Lease<CpuContext>(kCpu), task, stop);
    return std::move(detect(*Lease<CudaContext>(device), {&task, 1}, stop)[0]).value();
  });

  nb::list counts;
  for (const Detections& image : images) counts.append(nb::make_tuple(image.size(), image.truncated, image.dropped));
  const Detections none;
  const Detections& first = images.empty() ? none : images[0];
  return nb::make_tuple(
      nb::make_tuple(joined(images, &Detections::boxes, first.numbers_per_box), joined(images, &Detections::scores),
                     joined(images, &Detections::classes), joined(images, &Detections::indices),
                     joined(images, &Detections::extras, first.extras_per_box)),
      counts);
}

/// `place(rows, numbers a box, extras a box)` gives the addresses of those five arrays. Returns the same counts.
nb::list detect_device(const Array& head, const std::optional<Array>& scores, const std::vector<Size>& image_sizes,
                       const DetectOptions& options, const nb::callable& place, int device, uintptr_t stream) {
  const DetectInput input = input_of(head, scores, image_sizes);
  const DetectShape shape = winnow::shape_of(input, options);
  const PlaceDetections make_room = [&](size_t rows) {
    const nb::gil_scoped_acquire gil;
    const auto at = nb::cast<std::array<uintptr_t, 5>>(place(rows, shape.numbers_per_box, shape.extras));
    return DetectionArrays{pointer<float>(at[0]), pointer<float>(at[1]), pointer<int64_t>(at[2]),
                           pointer<int64_t>(at[3]), pointer<float>(at[4])};
  };
  nb::list counts;
  for (const NmsCounts& image : interruptibly([&](const StopCheck& stop) {
         return detect_on_device(*Lease<CudaContext>(device), {&input, &options}, make_room,
                                 pointer<CUstream_st>(stream), stop);
       }))
    counts.append(nb::make_tuple(image.kept, image.truncated, image.dropped));
  return counts;
}

/// It keeps its arrays alive.
class PaddedDetect {
 public:
  static constexpr auto kRunOnCpu = detect_padded;

  PaddedDetect(const Array& head, const std::optional<Array>& scores, const std::vector<Size>& image_sizes,
               const std::optional<Array>& late_sizes, DetectOptions options, std::optional<int64_t> capacity)
      : head_(head),
        scores_(scores),
        late_sizes_(late_sizes),
        input_(input_of(head, scores, image_sizes)),
        options_(std::move(options)),
        capacity_(capacity) {
    check_beside(late_sizes, "image_wh", head, "head");
    if (late_sizes &&
        (late_sizes->ndim() < 1 || late_sizes->ndim() > 2 || late_sizes->shape(late_sizes->ndim() - 1) != 2))
      throw invalid_argument("image_wh has shape ", to_string(python::shape_of(*late_sizes)),
                             ", but must be [2] or [B, 2]");
  }

  PaddedDetectTask task() const {
    return {&input_, &options_, capacity_, late_sizes_ ? std::optional(view_of(*late_sizes_).elements) : std::nullopt};
  }

 private:
  Array head_;
  std::optional<Array> scores_, late_sizes_;
  DetectInput input_;
  DetectOptions options_;
  std::optional<int64_t> capacity_;
};

}  // namespace

void bind_detect(nb::module_& module) {
  const auto maybe = nb::arg().none();
  module.def("detect_host", detect_host, nb::arg(), maybe, nb::arg(), nb::arg(), nb::arg());
  module.def("detect_device", detect_device, nb::arg(), maybe, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg());
  nb::class_<PaddedDetect> padded(module, "PaddedDetect");
  padded.def(nb::init<const Array&, const std::optional<Array>&, const std::vector<Size>&, const std::optional<Array>&,
                      DetectOptions, std::optional<int64_t>>(),
             nb::arg(), maybe, nb::arg(), maybe, nb::arg(), maybe);
  bind_padded(padded);
}

}  // namespace winnow::python
