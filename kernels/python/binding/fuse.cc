#include "winnow/kernels/fuse.h"

#include "frames.h"

namespace winnow::python {
namespace {

/// Gives boxes, scores, classes, the clusters of all rows, and dropped.
nb::tuple fuse_host(const std::vector<Arrays>& arrays, const FuseOptions& options) {
  const NmsOptions unused;
  std::vector<NmsFrame> models;
  for (const Arrays& each : arrays) {
    try {
      check_shapes(each, 0, numbers_per_box(options.box_format));
    } catch (const Error& error) {
      throw error.in_frame("model", std::ssize(models));
    }
    models.push_back(task_of(each, 0, 0, {}, unused).task.frame);
  }
  FuseResult result = interruptibly([&](const StopCheck& stop) { return fuse(models, options, stop); });
  Warner()(result.warnings, 0);
  const size_t count = result.scores.size();
  return nb::make_tuple(to_numpy(std::move(result.boxes), {count, 4}, DType::kFloat32),
                        rows_to_numpy(std::move(result.scores)), rows_to_numpy(std::move(result.classes)),
                        rows_to_numpy(std::move(result.clusters)), result.dropped);
}

}  // namespace

void bind_fuse(nb::module_& module) { module.def("fuse_host", fuse_host); }

}  // namespace winnow::python
