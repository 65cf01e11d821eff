#pragma once

// The grids of the layouts that have one for each stride.

#include <span>
#include <vector>

#include "winnow/internal/head_map.h"

namespace winnow::decoding {

struct Grid {
  int64_t columns, rows;
};

/// Divides a level that holds all anchors among the grids that the network's size and the strides imply.
std::vector<Level> split_by_stride(const Level& whole, const DetectOptions& options);

/// The stride of each map: as given, or else as the network's size implies, or else the usual three.
std::vector<int32_t> strides_of(std::span<const Grid> grids, const DetectOptions& options);

}  // namespace winnow::decoding
