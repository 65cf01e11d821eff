#pragma once

// A flag for each field of an options struct that has help in `kFields`.

#include "cli/flag_names.h"
#include "cli/read_flags.h"
#include "winnow/detect.h"

namespace winnow::cli {

inline ImageSize size_in(const std::string& flag, const std::string& given) {
  const Shape sides = extents_in(flag, given);
  const auto is_side = [](int64_t side) { return side > 0 && side <= INT32_MAX; };
  if (sides.empty() || sides.size() > 2 || !std::all_of(sides.begin(), sides.end(), is_side))
    throw CLI::ValidationError(flag, files::quote(given) + " is not WIDTHxHEIGHT, such as 640x480");
  return {static_cast<int32_t>(sides.front()), static_cast<int32_t>(sides.back())};
}

/// Adds a flag that sets `target` to true, and an opposite that sets it to false.
inline void add_switch(CLI::App& app, const std::string& flag, const std::string& opposite, std::optional<bool>& target,
                       const std::string& help) {
  CLI::Option* on = app.add_flag_callback(
      flag, [&target] { target = true; }, help);
  app.add_flag_callback(
         opposite, [&target] { target = false; }, "The opposite")
      ->excludes(on);
}

/// The struct's field names as a flag's help shows them, such as "SCALE,ZERO_POINT".
template <class Struct>
std::string form_of() {
  std::string form;
  const Struct plain;
  for_each_field(plain, [&form](const FieldNames& names, auto /*value*/) {
    form.append(form.empty() ? "" : ",").append(names.name);
  });
  std::ranges::transform(form, form.begin(), [](unsigned char letter) { return std::toupper(letter); });
  return form;
}

/// Parses a struct from a number for each of its fields, joined by commas.
template <class Struct>
Struct numbers_in(const std::string& flag, const std::string& given) {
  const std::vector<std::string> words = CLI::detail::split(given, ',');
  auto word = words.begin();
  bool fits = words.size() == std::tuple_size_v<decltype(kFields<Struct>)>;
  Struct plain;
  for_each_field(plain, [&]<class T>(const FieldNames& /*names*/, T& value) {
    const std::optional<T> number = fits ? files::number_in<T>(CLI::detail::trim_copy(*word++)) : std::nullopt;
    fits = number.has_value();
    value = number.value_or(T());
  });
  return fits ? plain : throw CLI::ValidationError(flag, files::quote(given) + " is not " + form_of<Struct>());
}

/// A flag that may be repeated, and adds to the list each time. Plain numbers may be joined by commas instead.
template <class T>
void add_list(CLI::App& app, const std::string& flag, std::vector<T>& list, const std::string& help) {
  if constexpr (kHasFields<T>) {
    const auto take = [flag, &list](const std::vector<std::string>& all_given) {
      for (const std::string& given : all_given) {
        if constexpr (std::is_same_v<T, ImageSize>) {
          list.push_back(size_in(flag, given));
        } else {
          list.push_back(numbers_in<T>(flag, given));
        }
      }
    };
    app.add_option_function<std::vector<std::string>>(flag, take, help)
        ->allow_extra_args(false)
        ->type_name(std::is_same_v<T, ImageSize> ? "WxH" : form_of<T>());
  } else if constexpr (std::is_arithmetic_v<T>) {
    app.add_option(flag, list, help)->delimiter(',')->allow_extra_args(false)->type_name("N,N,...");
  }
}

template <class T>
void add_field_flag(CLI::App& app, const std::string& flag, const FieldNames& names, T& value) {
  const std::string help(names.help);
  if constexpr (std::is_same_v<T, bool>) {
    app.add_flag(flag, value, help);
  } else if constexpr (std::is_same_v<T, std::optional<bool>>) {
    add_switch(app, flag, names.false_flag.empty() ? "--no-" + flag.substr(2) : std::string(names.false_flag), value,
               help);
  } else if constexpr (std::is_enum_v<T>) {
    add_choice<T>(app, flag, value, help)->default_str(std::string(to_string(value)));
  } else if constexpr (std::is_arithmetic_v<T>) {
    app.add_option(flag, value, help)->capture_default_str();
  } else if constexpr (std::is_same_v<T, std::optional<ImageSize>>) {
    app.add_option_function<std::string>(
           flag, [flag, &value](const std::string& given) { value = size_in(flag, given); }, help)
        ->type_name("WxH");
  } else if constexpr (std::is_same_v<T, std::optional<KeypointShape>>) {
    app.add_option_function<std::string>(
           flag, [flag, &value](const std::string& given) { value = numbers_in<KeypointShape>(flag, given); }, help)
        ->type_name(form_of<KeypointShape>());
  } else if constexpr (requires { value.value() + 1; }) {
    add_optional(app, flag, value, help);
  } else if constexpr (requires { value.front(); } && !std::is_same_v<T, std::vector<ClassThresholds>>) {
    add_list(app, flag, value, help);
  }
}

/// Adds a flag for every field, or for `only` the fields of these names.
template <class Options>
void add_option_flags(CLI::App& app, Options& options, std::initializer_list<std::string_view> only = {}) {
  for_each_field(options, [&](const FieldNames& names, auto& value) {
    if (!names.help.empty() && (only.size() == 0 || std::ranges::count(only, names.name) > 0))
      add_field_flag(app, flag_of(names), names, value);
  });
}

}  // namespace winnow::cli
