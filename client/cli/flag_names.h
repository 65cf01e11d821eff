#pragma once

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

}  // namespace winnow::cli
