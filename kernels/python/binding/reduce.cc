#include "winnow/kernels/reduce.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "binding.h"

namespace winnow::python {
namespace {

ReduceOptions make_reduce_options(std::string_view op, std::optional<int64_t> axis, std::optional<int64_t> k) {
  return {parse<ReduceOp>(op, "op"), axis, k};
}

/// A reduction of contiguous tensors of one shape and type, which Python keeps so that each call passes only addresses.
struct Plan {
  Plan(const Shape& shape, std::string_view dtype, const ReduceOptions& options)
      : task{{{nullptr, element_count(shape), parse<DType>(dtype, "dtype")}, shape}, options} {}

  /// The answer's shape, the name of its values' type, whether it has indices, and the bytes of its workspace.
  std::tuple<Shape, std::optional<std::string_view>, bool, size_t> layout() const {
    const ReduceLayout answer = layout_of(task.input, task.options);
    return {answer.shape, answer.values ? std::optional(to_string(*answer.values)) : std::nullopt, answer.has_indices,
            waits() ? 0 : workspace_bytes(task)};
  }

  void run(uintptr_t input, uintptr_t values, uintptr_t indices, uintptr_t workspace, int device,
           uintptr_t stream) const {
    ReduceTask placed = task;
    placed.input.elements.data = pointer<void>(input);
    const nb::gil_scoped_release released;
    if (waits())
      return reduce_resident(*Lease<CudaContext>(device), placed, pointer<void>(values), pointer<int64_t>(indices),
                             pointer<CUstream_st>(stream));
    enqueue(placed, {pointer<void>(values), pointer<int64_t>(indices)}, {pointer<void>(workspace), SIZE_MAX, device},
            pointer<CUstream_st>(stream));
  }

  /// A sum of int64 waits for the GPU, so that it can report an overflow.
  bool waits() const { return task.options.op == ReduceOp::kSum && task.input.elements.dtype == DType::kInt64; }

  ReduceTask task;
};

/// Values and indices.
nb::tuple reduce_host(const Array& array, const ReduceOptions& options, int device) {
  const ReduceTask task{view_of(array), options};
  ReduceResult result = interruptibly([&](const StopCheck& stop) {
    if (is_cpu(device)) return reduce(*Lease<CpuContext>(kCpu), task.input, options, stop);
    return std::move(reduce(*Lease<CudaContext>(device), {&task, 1})[0]).value();
  });
  const auto convert = [](std::optional<Tensor>& tensor) {
    return tensor ? nb::cast(
                        to_numpy(std::move(tensor->data), {tensor->shape.begin(), tensor->shape.end()}, tensor->dtype))
                  : nb::none();
  };
  return nb::make_tuple(convert(result.values), convert(result.indices));
}

}  // namespace

void bind_reduce(nb::module_& module) {
  const nb::class_<ReduceOptions> options(module, "ReduceOptions");
  module.def("reduce_options", make_reduce_options, nb::arg(), nb::arg().none(), nb::arg().none());
  module.def("reduce_host", reduce_host);
  nb::class_<Plan>(module, "ReducePlan")
      .def(nb::init<const Shape&, std::string_view, const ReduceOptions&>())
      .def("layout", &Plan::layout)
      .def("run", &Plan::run);
}

}  // namespace winnow::python
