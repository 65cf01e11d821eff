#pragma once

// Each options struct lists its fields once, in `kFields`. The wire, the Python binding and the command's flags are all
// made from that list.

#include <string_view>
#include <tuple>
#include <type_traits>

namespace winnow {

struct FieldNames {
  std::string_view name;          ///< In the struct, the .proto file and Python.
  std::string_view help{};        ///< Of its flag. Without help, a field has no flag of its own.
  std::string_view flag{};        ///< Unless set, the name with dashes.
  std::string_view false_flag{};  ///< For an optional bool. Unless set, the flag with "no-".
};

template <class Options, class T>
struct Field {
  T Options::*member;
  FieldNames names;
};

template <class Options, class T, class... Texts>
constexpr Field<Options, T> field(T Options::*member, Texts... names) {
  return {member, {names...}};
}

/// A tuple of `field`s.
template <class Options>
inline constexpr auto kFields = nullptr;

template <class T>
inline constexpr bool kHasFields = !std::is_null_pointer_v<decltype(kFields<T>)>;

/// Calls `visit(names, value)` for each field, in the order of the list.
template <class Options, class Visit>
void for_each_field(Options& options, Visit visit) {
  std::apply([&](const auto&... each) { (visit(each.names, options.*each.member), ...); },
             kFields<std::remove_const_t<Options>>);
}

}  // namespace winnow
