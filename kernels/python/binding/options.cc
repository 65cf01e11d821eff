// From Python's dicts to the options structs, by their lists of fields. A key that is absent keeps its default.

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>

#include "binding.h"
#include "winnow/fuse.h"
#include "winnow/kernels/detect.h"
#include "winnow/kernels/nms.h"

namespace winnow::python {
namespace {

std::string must_be(std::string_view name, nb::handle given, std::string_view kind) {
  return concat(name, " is ", nb::repr(given).c_str(), ", but must be ", kind);
}

/// A number beyond int64 is clamped to it, which changes neither a cap nor an error.
int64_t integer_from(nb::handle given, std::string_view name) {
  const nb::object whole = nb::steal(PyNumber_Index(given.ptr()));
  if (!whole.is_valid()) {
    PyErr_Clear();
    throw invalid_argument(must_be(name, given, "an integer or None")).about(name);
  }
  int overflow = 0;
  const int64_t number = PyLong_AsLongLongAndOverflow(whole.ptr(), &overflow);
  return overflow == 0 ? number : overflow > 0 ? INT64_MAX : INT64_MIN;
}

template <class Struct>
void read_dict(nb::handle given, Struct& out);

template <class T>
void read_value(nb::handle given, std::string_view name, T& out) {
  if constexpr (kHasFields<T>) {
    read_dict(given, out);
  } else if constexpr (std::is_same_v<T, bool>) {
    out = static_cast<bool>(nb::bool_(given));
  } else if constexpr (std::is_integral_v<T>) {
    out = static_cast<T>(
        std::clamp<int64_t>(integer_from(given, name), std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
  } else if constexpr (std::is_enum_v<T>) {
    std::string_view choice;
    if (!nb::try_cast(given, choice)) throw nb::type_error(must_be(name, given, "a string").c_str());
    try {
      out = parse<T>(choice, name == "invalid" ? "setting of invalid" : name);
    } catch (const Error& error) {
      throw error.about(name);
    }
  } else if (!nb::try_cast(given, out)) {
    throw nb::type_error(must_be(name, given, "a number").c_str());
  }
}

template <class T>
void read_value(nb::handle given, std::string_view name, std::optional<T>& out) {
  if (!given.is_none()) read_value(given, name, out.emplace());
}

template <class T>
void read_value(nb::handle given, std::string_view name, std::vector<T>& out) {
  for (const nb::handle each : given) read_value(each, name, out.emplace_back());
}

/// Keys that are no field of this struct are passed over.
template <class Struct>
void read_dict(nb::handle given, Struct& out) {
  for (const auto& item : nb::cast<nb::dict>(given)) {
    const auto key = nb::cast<std::string_view>(item.first);
    for_each_field(out, [&](const FieldNames& names, auto& value) {
      if (names.name == key) read_value(item.second, key, value);
    });
  }
}

NmsOptions make_nms_options(const nb::dict& fields) {
  NmsOptions options;
  read_dict(fields, options);
  check(options);
  return options;
}

/// `fields` holds those of `nms` beside the others.
DetectOptions make_detect_options(const nb::dict& fields) {
  DetectOptions options;
  read_dict(fields, options.nms);
  check(options.nms);
  read_dict(fields, options);
  for (const char* name : {"activation", "multi_label", "normalized", "resize", "box_format"}) {
    if (fields.contains(name) && !fields[name].is_none()) options.explicit_defaults.emplace_back(name);
  }
  return options;
}

FuseOptions make_fuse_options(const nb::dict& fields) {
  FuseOptions options;
  read_dict(fields, options);
  return options;
}

template <class T>
std::string_view type_name(const T& /*value*/) {
  return std::is_same_v<T, bool>       ? "bool"
         : std::is_enum_v<T>           ? "str"
         : std::is_integral_v<T>       ? "int"
         : std::is_floating_point_v<T> ? "float"
                                       : "";
}

template <class T>
std::string_view type_name(const std::optional<T>& /*value*/) {
  return type_name(T());
}

std::map<std::string_view, std::string_view> option_types() {
  std::map<std::string_view, std::string_view> types;
  const auto add = [&types](const FieldNames& names, const auto& value) { types[names.name] = type_name(value); };
  const DetectOptions options;
  for_each_field(options, add);
  for_each_field(options.nms, add);
  return types;
}

}  // namespace

void bind_options(nb::module_& module) {
  const nb::class_<NmsOptions> nms(module, "NmsOptions");
  const nb::class_<DetectOptions> detect(module, "DetectOptions");
  const nb::class_<FuseOptions> fuse(module, "FuseOptions");
  module.def("fuse_options", make_fuse_options);
  module.def("nms_options", make_nms_options);
  module.def("detect_options", make_detect_options);
  module.def("option_types", option_types);
}

}  // namespace winnow::python
