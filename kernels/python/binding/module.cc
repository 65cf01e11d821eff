#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "binding.h"

namespace winnow::python {
namespace {

nb::dlpack::dtype dlpack_dtype(DType dtype) {
  using Kind = nb::dlpack::dtype_code;
  const Kind kind = dtype == DType::kBFloat16 ? Kind::Bfloat
                    : dtype == DType::kUInt8  ? Kind::UInt
                    : is_integer(dtype)       ? Kind::Int
                                              : Kind::Float;
  return {static_cast<uint8_t>(kind), static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

std::map<std::string, std::string> build_info() {
  std::map<std::string, std::string> info{{"version", WINNOW_VERSION}, {"cpu_target", cpu_target()}};
  if (const auto why = why_no_cuda(current_device())) {
    info["cuda"] = "not in use: " + *why;
    return info;
  }
  const DeviceInfo device = describe_device(current_device());
  info.insert({{"cuda", device.runtime_version}, {"device", device.name}, {"driver", device.driver_version}});
  return info;
}

template <auto kCheck>
void check_status(const std::vector<int64_t>& numbers, const std::vector<int64_t>& details,
                  const std::vector<WarningSet>& warnings) {
  std::vector<ImageStatus> status;
  for (const int64_t number : numbers) status.push_back(static_cast<ImageStatus>(number));
  kCheck(status, details);
  Warner warn;
  for (size_t frame = 0; frame < warnings.size(); ++frame) warn(warnings[frame], frame);
}

void wait_for_stream(int device, uintptr_t stream) {
  const nb::gil_scoped_release released;
  synchronize(device, pointer<CUstream_st>(stream));
}

void translate(const std::exception_ptr& thrown, void* /*unused*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object type = nb::module_::import_("winnow_ops._error").attr("Error");
    const auto& [frame, row, option, cause] = error.details();
    const nb::object raised = type(error.what(), std::string(to_string(error.code())));
    raised.attr("frame") = frame;
    raised.attr("row") = row;
    raised.attr("option") = option;
    raised.attr("cause") = cause;
    PyErr_SetObject(type.ptr(), raised.ptr());
  }
}

}  // namespace

void Warner::operator()(const std::vector<Warning>& warnings, size_t frame) {
  for (const auto& [kind, option, message] : warnings) {
    if (std::ranges::count(kinds_, kind) > 0) continue;
    kinds_.push_back(kind);
    nb::module_::import_("winnow_ops._error").attr("warn")(message, kind, option, frame);
  }
}

DType dtype_of(const Array& array) {
  static const std::vector<DType> kAll = all<DType>();
  for (const DType dtype : kAll) {
    if (array.dtype() == dlpack_dtype(dtype)) return dtype;
  }
  throw invalid_argument("the array's element type is not supported");
}

nb::dlpack::dtype numpy_dtype(DType dtype) {
  return dtype == DType::kBFloat16 ? nb::dtype<int16_t>() : dlpack_dtype(dtype);
}

}  // namespace winnow::python

NB_MODULE(_core, module) {
  using namespace winnow::python;
  nb::register_exception_translator(translate);
  module.def("build_info", build_info);
  module.def("current_device", winnow::current_device);
  module.def("synchronize", wait_for_stream);
  module.def("check_nms_status", check_status<winnow::check_nms_status>);
  module.def("check_detect_status", check_status<winnow::check_detect_status>);
  bind_options(module);
  bind_outputs(module);
  bind_nms(module);
  bind_reduce(module);
  bind_detect(module);
  bind_fuse(module);
}
