#include "levels.h"

#include <algorithm>

namespace winnow::decoding {
namespace {

std::vector<int32_t> given_or_usual_strides(const DetectOptions& options) {
  if (options.strides.empty()) return {8, 16, 32};
  if (options.strides.size() > kMostLevels || std::ranges::min(options.strides) < 1)
    throw invalid_option("strides", " must be at most ", kMostLevels, " positive numbers");
  return options.strides;
}

/// A cell may reach past the network's edge.
Grid grid_of(const ImageSize& network, int64_t stride) {
  return {(network.width + stride - 1) / stride, (network.height + stride - 1) / stride};
}

/// A power of two if one fits, since a side that is no multiple of its stride leaves a choice. 0 if none fits.
int32_t implied_stride(const ImageSize& network, const Grid& grid) {
  const auto fits = [&](int64_t stride) {
    return grid_of(network, stride).columns == grid.columns && grid_of(network, stride).rows == grid.rows;
  };
  for (int64_t stride = 1; stride <= INT32_MAX; stride *= 2) {
    if (fits(stride)) return static_cast<int32_t>(stride);
  }
  const int64_t stride = grid.columns == 0 ? 0 : network.width / grid.columns;
  return stride != 0 && fits(stride) ? static_cast<int32_t>(stride) : 0;
}

/// Whether one side of the network gives each grid its number of cells. `side` is 0 if it is not known.
bool have_one_side(std::span<const Grid> grids, int64_t Grid::*cells, std::span<const int32_t> strides, int64_t side) {
  int64_t least = std::max<int64_t>(side, 1);
  int64_t most = side != 0 ? side : INT64_MAX;
  for (size_t i = 0; i < grids.size(); ++i) {
    least = std::max(least, (grids[i].*cells - 1) * strides[i] + 1);
    most = std::min(most, grids[i].*cells * strides[i]);
  }
  return least <= most;
}

std::string list_of(std::span<const int32_t> strides) { return to_string(Shape(strides.begin(), strides.end())); }

}  // namespace

std::vector<Level> split_by_stride(const Level& whole, const DetectOptions& options) {
  if (!options.network_size)
    throw invalid_argument("layout ", to_string(options.layout), " needs the network's size, to lay out its grids")
        .about("network_size");
  const ImageSize& network = *options.network_size;
  const std::vector<int32_t> strides = given_or_usual_strides(options);
  std::vector<Level> levels;
  int64_t first = 0;
  for (const int32_t stride : strides) {
    const Grid grid = grid_of(network, stride);
    const int64_t cells = std::min<int64_t>(grid.columns * grid.rows, INT64_MAX / kMostLevels);
    if (first + cells <= whole.anchors) {
      Level& level = levels.emplace_back(Level{whole.boxes, whole.scores, static_cast<uint32_t>(first),
                                               static_cast<uint32_t>(cells), static_cast<uint32_t>(grid.columns),
                                               static_cast<float>(stride)});
      for (Plane* plane : {&level.boxes, &level.scores}) {
        const int64_t bytes = first * plane->anchor_stride * static_cast<int64_t>(size_of(plane->dtype));
        if (plane->data != nullptr) plane->data = static_cast<const char*>(plane->data) + bytes;
      }
    }
    first += cells;
  }
  if (first == whole.anchors) return levels;
  throw invalid_argument("the head has ", whole.anchors, " anchors, but strides ", list_of(strides),
                         " on a network of ", network.width, " x ", network.height, " make ", first, "; check both")
      .about("strides");
}

std::vector<int32_t> strides_of(std::span<const Grid> grids, const DetectOptions& options) {
  const ImageSize network = options.network_size.value_or(ImageSize{});
  const bool is_implied = options.strides.empty() && options.network_size;
  std::vector<int32_t> strides = given_or_usual_strides(options);
  if (is_implied) {
    strides.clear();
    for (const Grid& grid : grids) strides.push_back(implied_stride(network, grid));
  }
  if (strides.size() == grids.size() && have_one_side(grids, &Grid::columns, strides, network.width) &&
      have_one_side(grids, &Grid::rows, strides, network.height))
    return strides;

  std::string sizes;
  for (const Grid& grid : grids) sizes += concat(sizes.empty() ? "" : ", ", grid.columns, " x ", grid.rows);
  throw invalid_argument("maps of ", sizes, " cells fit no ",
                         is_implied ? "strides" : "network with strides " + list_of(strides),
                         options.network_size ? concat(" at a size of ", network.width, " x ", network.height) : "",
                         "; check channels_last, strides and the network's size")
      .about("strides");
}

}  // namespace winnow::decoding
