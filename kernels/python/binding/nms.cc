#include "winnow/kernels/nms.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "frames.h"
#include "padded.h"

namespace winnow::python {
namespace {

/// The rows, x and y of each tile.
using PythonTiles = std::vector<std::tuple<int64_t, double, double>>;

std::vector<Tile> tiles_of(const PythonTiles& given) {
  std::vector<Tile> tiles;
  for (const auto& [rows, x, y] : given) tiles.push_back({rows, x, y});
  return tiles;
}

/// A number alone is the IoU threshold, which spares the usual call a Python object.
using ThresholdOrOptions = std::variant<float, NmsOptions>;

NmsOptions options_of(const ThresholdOrOptions& given) {
  return given.index() == 0 ? NmsOptions{.iou_threshold = std::get<float>(given)} : std::get<NmsOptions>(given);
}

struct Frames {
  std::vector<Arrays> arrays;
  bool stacked;
  bool numbered;            ///< Errors say which frame.
  std::vector<Tile> tiles;  ///< Of every frame.

  Error placed(const Error& error, size_t frame) const {
    return numbered ? error.in_frame("frame", static_cast<int64_t>(frame)) : error;
  }

  std::vector<ResidentNmsTask> tasks(const NmsOptions& options) const {
    const size_t frame_axes = stacked ? 1 : 0;
    std::vector<ResidentNmsTask> all;
    for (const Arrays& each : arrays) {
      try {
        check_shapes(each, frame_axes, numbers_per_box(options.box_format));
      } catch (const Error& error) {
        throw stacked ? error : placed(error, all.size());
      }
      for (size_t frame = 0; frame < (stacked ? std::get<0>(each).shape(0) : 1); ++frame)
        all.push_back(task_of(each, frame_axes, frame, tiles, options));
    }
    return all;
  }
};

/// For each frame: indices, truncated, dropped, keeper, boxes, scores, overlap.
nb::list nms_host(std::vector<Arrays> arrays, bool stacked, bool numbered, const PythonTiles& tiles,
                  const ThresholdOrOptions& given, int device) {
  const Frames frames{std::move(arrays), stacked, numbered, tiles_of(tiles)};
  const NmsOptions options = options_of(given);
  std::vector<NmsTask> tasks;
  for (const ResidentNmsTask& each : frames.tasks(options)) tasks.push_back(each.task);

  std::vector<Outcome<NmsResult>> outcomes = interruptibly([&](const StopCheck& stop) {
    return is_cpu(device) ? nms_frames(*Lease<CpuContext>(device), tasks, stop)
                          : nms(*Lease<CudaContext>(device), tasks, stop);
  });
  // A slice of one array takes a tenth of the time of a new array.
  std::vector<int64_t> kept;
  for (const Outcome<NmsResult>& outcome : outcomes) {
    if (outcome.ok()) kept.insert(kept.end(), outcome.value().indices.begin(), outcome.value().indices.end());
  }
  const nb::object all_indices = nb::cast(rows_to_numpy(std::move(kept)));

  nb::list results;
  Warner warn;
  size_t first = 0;
  for (Outcome<NmsResult>& outcome : outcomes) {
    if (!outcome.ok()) throw frames.placed(outcome.error(), results.size());
    NmsResult& result = outcome.value();
    const nb::object indices = all_indices[nb::slice(first, first + result.indices.size())];
    first += result.indices.size();
    warn(result.warnings, results.size());
    const bool with_boxes = gives_boxes(tasks[results.size()].frame, options);
    const std::vector<size_t> shape{result.indices.size(), numbers_per_box(options.box_format)};
    results.append(nb::make_tuple(
        indices, result.truncated, result.dropped,
        none_unless(options.return_keeper, [&] { return rows_to_numpy(std::move(result.keeper)); }),
        none_unless(with_boxes, [&] { return to_numpy(std::move(result.boxes), shape, DType::kFloat32); }),
        none_unless(with_boxes, [&] { return rows_to_numpy(std::move(result.scores)); }),
        none_unless(options.return_overlap, [&] { return rows_to_numpy(std::move(result.overlap)); })));
  }
  return results;
}

/// The indices of one frame, with no more Python objects than it must have.
NumPyArray nms_host_indices(const Array& boxes, const Array& scores, const std::optional<Array>& classes,
                            float iou_threshold, int device) {
  check_shapes({boxes, scores, classes}, 0, 4);
  const auto view = [](const Array& array) { return ArrayView(array.data(), array.size(), dtype_of(array)); };
  const NmsOptions options{.iou_threshold = iou_threshold};
  const NmsTask task{{view(boxes), view(scores), classes ? std::optional(view(*classes)) : std::nullopt}, &options};
  NmsResult result = interruptibly([&](const StopCheck& stop) {
    return is_cpu(device) ? nms(*Lease<CpuContext>(device), task.frame, options, stop)
                          : std::move(nms(*Lease<CudaContext>(device), {&task, 1}, stop)[0]).value();
  });
  Warner()(result.warnings, 0);
  return rows_to_numpy(std::move(result.indices));
}

/// For each frame: its first row in the answers, its rows, kept, truncated, dropped. Each becomes Python's when read.
struct FrameCounts {
  std::vector<std::tuple<size_t, size_t, size_t, bool, int64_t>> frames;
};

/// The addresses are of answers with `room` rows each, or 0 for those not given.
FrameCounts nms_on_device(std::vector<Arrays> arrays, bool stacked, bool numbered, const PythonTiles& tiles,
                          const ThresholdOrOptions& given, const std::array<uintptr_t, 5>& outputs, size_t room,
                          int device, uintptr_t stream) {
  const auto [indices, keeper, boxes_out, scores_out, overlap] = outputs;
  const Frames frames{std::move(arrays), stacked, numbered, tiles_of(tiles)};
  const NmsOptions options = options_of(given);
  std::vector<ResidentNmsTask> tasks = frames.tasks(options);
  for (const Arrays& each : frames.arrays) {
    const Array& boxes = std::get<0>(each);
    if (boxes.device_type() != nb::device::cuda::value || boxes.device_id() != device)
      throw invalid_argument("the frames are on different devices");
  }
  size_t rows = 0;
  for (ResidentNmsTask& task : tasks) {
    task.indices = reinterpret_cast<int64_t*>(indices + rows * sizeof(int64_t));
    task.keeper = reinterpret_cast<int64_t*>(keeper + rows * sizeof(int64_t));
    task.boxes = reinterpret_cast<float*>(boxes_out + rows * numbers_per_box(options.box_format) * sizeof(float));
    task.scores = reinterpret_cast<float*>(scores_out + rows * sizeof(float));
    task.overlap = reinterpret_cast<float*>(overlap + rows * sizeof(float));
    rows += task.task.frame.rows();
  }
  if (rows != room) throw std::logic_error("the room for the answer is not that of the frames");

  const std::vector<Outcome<NmsCounts>> outcomes = interruptibly([&](const StopCheck& stop) {
    return nms_resident(*Lease<CudaContext>(device), tasks, reinterpret_cast<CudaStream>(stream), stop);
  });
  FrameCounts results;
  Warner warn;
  results.frames.reserve(tasks.size());
  for (size_t i = 0, first = 0; i < tasks.size(); first += tasks[i++].task.frame.rows()) {
    if (!outcomes[i].ok()) throw frames.placed(outcomes[i].error(), i);
    const NmsCounts& counts = outcomes[i].value();
    warn(counts.warnings, i);
    results.frames.emplace_back(first, tasks[i].task.frame.rows(), counts.kept, counts.truncated, counts.dropped);
  }
  return results;
}

nb::tuple run_nms_padded(const Arrays& arrays, const std::optional<Array>& counts, const PythonTiles& given_tiles,
                         const NmsOptions& options, std::optional<int64_t> capacity, const Allocator& allocator,
                         std::optional<int> device, uintptr_t stream) {
  const auto& [boxes, scores, classes] = arrays;
  check_shapes(arrays, 1, numbers_per_box(options.box_format));
  check_beside(counts, "counts", boxes, "boxes");
  if (counts && counts->ndim() != 1)
    throw invalid_argument("counts has shape ", to_string(shape_of(*counts)), ", but must be [frames]");
  const std::vector<Tile> tiles = tiles_of(given_tiles);
  const ResidentNmsTask first = task_of(arrays, 1, 0, tiles, options);
  PaddedNmsTask task{first.task.frame, boxes.shape(0), &options,
                     counts ? std::optional(view_of(*counts).elements) : std::nullopt, capacity};
  // On the host they are contiguous, whatever the strides of their short axes.
  if (boxes.device_type() != nb::device::cpu::value) {
    task.strides = first.strides;
    task.frame_strides = {boxes.stride(0), scores.stride(0), classes ? classes->stride(0) : 0};
  }
  const size_t rows = boxes.shape(1);
  const auto add_optional = [&](Outputs& outputs, PaddedOutputs& at, const PaddedShape& shape) {
    outputs.add(at.keeper, {shape.images, rows}, options.return_keeper);
    outputs.add(at.overlap, {shape.images, rows}, options.return_overlap);
  };
  return run_padded<nms_padded>(task, allocator, device, stream, add_optional);
}

}  // namespace

void bind_nms(nb::module_& module) {
  module.def("nms_host", nms_host);
  module.def("nms_host_indices", nms_host_indices, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg());
  nb::class_<FrameCounts>(module, "FrameCounts")
      .def("__len__", [](const FrameCounts& counts) { return counts.frames.size(); })
      .def("__reduce__",
           [](const FrameCounts& counts) { return nb::make_tuple(nb::list().type(), nb::make_tuple(counts.frames)); })
      .def("__getitem__", [](const FrameCounts& counts, int64_t frame) {
        return counts.frames.at(frame < 0 ? frame + std::ssize(counts.frames) : frame);
      });
  module.def("nms_on_device", nms_on_device);
  const auto maybe = nb::arg().none();
  module.def("nms_padded", run_nms_padded, nb::arg(), maybe, nb::arg(), nb::arg(), maybe, nb::arg(), maybe, nb::arg());
}

}  // namespace winnow::python
