#include "winnow/kernels/detect.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "binding.h"

namespace winnow::python {
namespace {

using Size = std::pair<int32_t, int32_t>;

DetectOptions make_detect_options(std::string_view layout, const NmsOptions& nms, std::optional<bool> suppress,
                                  bool class_agnostic, bool multi_label, std::optional<bool> channels_last,
                                  std::optional<int64_t> class_count, std::string_view activation,
                                  std::optional<int64_t> background_class, bool normalized,
                                  std::optional<Size> network_size, std::string_view resize, bool return_extras) {
  return {parse<Layout>(layout, "layout"),
          nms,
          suppress,
          class_agnostic,
          multi_label,
          channels_last,
          class_count,
          parse<Activation>(activation, "activation"),
          background_class,
          normalized,
          network_size ? std::optional(ImageSize{network_size->first, network_size->second}) : std::nullopt,
          parse<Resize>(resize, "resize"),
          return_extras};
}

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

/// With a stream, the arrays are on the device. Gives boxes, scores, classes, indices and extras for all images
/// together, and for each image its count, truncated and dropped.
nb::tuple run_detect(const Array& head, const std::optional<Array>& scores, const std::vector<Size>& image_sizes,
                     const DetectOptions& options, int device, std::optional<uintptr_t> stream) {
  DetectInput input{view_of(head), scores ? std::optional(view_of(*scores)) : std::nullopt};
  for (const auto& [width, height] : image_sizes) input.image_sizes.push_back({width, height});
  if (scores && !on_same_device(*scores, head)) throw invalid_argument("scores and head are on different devices");

  const DetectTask task{&input, &options};
  const std::vector<Detections> images = interruptibly([&](const StopCheck& stop) {
    if (device == kCpu) return detect(*Lease<CpuContext>(kCpu), task, stop);
    Lease<CudaContext> context(device);
    return std::move((stream ? detect_resident(*context, {&task, 1}, reinterpret_cast<CudaStream>(*stream), stop)
                             : detect(*context, {&task, 1}, stop))[0])
        .value();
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

}  // namespace

void bind_detect(nb::module_& module) {
  const nb::class_<DetectOptions> options(module, "DetectOptions");
  const auto maybe = nb::arg().none();
  module.def("detect_options", make_detect_options, nb::arg(), nb::arg(), maybe, nb::arg(), nb::arg(), maybe, maybe,
             nb::arg(), maybe, nb::arg(), maybe, nb::arg(), nb::arg());
  module.def("detect", run_detect, nb::arg(), maybe, nb::arg(), nb::arg(), nb::arg(), maybe);
}

}  // namespace winnow::python
