#pragma once

// What the columns of each `LineFormat` are.

#include <array>

#include "files/files.h"

namespace winnow::files {

/// The role of each of a line's columns. Throws unless the format has lines of that width.
std::vector<std::optional<Role>> roles_in(LineFormat format, size_t width, const ReadOptions& options);

/// From the x and y of a rectangle's four corners, in turn either way round, to cxcywha. Throws if they are further
/// from a rectangle's than rounding explains.
std::array<double, 5> rectangle_through(const std::array<double, 8>& corners);

}  // namespace winnow::files
