#pragma once

// From the API's names for options to the command's flags.

#include <algorithm>
#include <string>

#include "winnow/fields.h"

namespace winnow::cli {

inline std::string flag_of(const FieldNames& names) {
  if (!names.flag.empty()) return std::string(names.flag);
  std::string flag = "--" + std::string(names.name);
  std::ranges::replace(flag, '_', '-');
  return flag;
}

/// An error or a warning, with the options that it names spelled as their flags.
std::string with_flags(std::string text);

}  // namespace winnow::cli
