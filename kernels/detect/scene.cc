#include "detect/scene.h"

#include <algorithm>

#include "nms/request.h"

namespace winnow::decoding {
namespace {

NmsOptions merge_options(const Request& request) {
  NmsOptions merge = request.options().merge.value_or(NmsOptions());
  if (merge.box_format != BoxFormat::kXyxy) throw invalid_option("box_format", " is that of the detections");
  if (merge.return_keeper) throw invalid_option("return_keeper", " is for Nms; Detect gives each detection's anchor");
  if (request.options().class_agnostic && (merge.max_per_class || !merge.per_class.empty()))
    throw invalid_argument("options by class make no sense with class_agnostic");
  merge.box_format = request.nms_options().box_format;
  check(merge);
  return merge;
}

template <class T>
void append_row(std::vector<T>& to, const std::vector<T>& from, size_t row, size_t width) {
  to.insert(to.end(), from.data() + row * width, from.data() + (row + 1) * width);
}

/// Moves the keypoints of the detection that was appended last.
void shift_keypoints(Detections& scene, const TileOffset& offset) {
  const auto [count, numbers] = scene.keypoint_shape;
  for (auto point = scene.keypoints.end() - count * numbers; point != scene.keypoints.end(); point += numbers) {
    point[0] += static_cast<float>(offset.x);
    point[1] += static_cast<float>(offset.y);
  }
}

}  // namespace

void check_scene(const Request& request) {
  const std::vector<TileOffset>& offsets = request.input().tile_offsets;
  if (offsets.size() != request.shape().images) {
    throw invalid_argument("there are ", offsets.size(), " tile offsets for ", request.shape().images, " tiles")
        .about("tile_offsets");
  }
  for (size_t i = 0; i < offsets.size(); ++i) {
    if (!suppression::is_valid_offset(offsets[i].x, offsets[i].y))
      throw suppression::offset_error(i).about("tile_offsets");
  }
  try {
    merge_options(request);
  } catch (const Error& error) {
    throw error.within("merge").about("merge");
  }
}

void refuse_scene(const Request& request, const char* call) {
  if (is_scene(request.input(), request.options())) throw invalid_argument(call, " cannot merge a scene; call detect");
}

Detections merge_tiles(const Request& request, std::span<const Detections> tiles,
                       const std::function<void(size_t)>& admit, const RunNms& run_nms) {
  const std::vector<TileOffset>& offsets = request.input().tile_offsets;
  Detections scene = request.no_detections({});
  Detections all;
  std::vector<Tile> places;
  std::vector<size_t> first_rows;
  for (size_t i = 0; i < tiles.size(); ++i) {
    const Detections& tile = tiles[i];
    first_rows.push_back(all.size());
    places.push_back({static_cast<int64_t>(tile.size()), offsets[i].x, offsets[i].y});
    append_row(all.boxes, tile.boxes, 0, tile.boxes.size());
    append_row(all.scores, tile.scores, 0, tile.size());
    append_row(all.classes, tile.classes, 0, tile.size());
    append_row(all.indices, tile.indices, 0, tile.size());
    all.tiles.resize(all.size(), static_cast<int64_t>(i));
    scene.truncated |= tile.truncated;
    scene.dropped += tile.dropped;
  }
  if (admit) admit(all.size());

  NmsResult merged;
  try {
    const bool by_class = !request.options().class_agnostic;
    merged = run_nms({all.boxes, all.scores, by_class ? std::optional<ArrayView>(all.classes) : std::nullopt, places},
                     merge_options(request));
  } catch (const Error& error) {
    const auto& [frame, row, option, cause] = error.details();
    if (!row) throw;
    throw within_image(Error(error.code(), "merge: " + cause).about("merge").in_row("anchor", all.indices[*row]),
                       all.tiles[*row]);
  }

  scene.boxes = std::move(merged.boxes);
  scene.scores = std::move(merged.scores);
  scene.truncated |= merged.truncated;
  scene.dropped += merged.dropped;
  for (const int64_t row : merged.indices) {
    const int64_t tile = scene.tiles.emplace_back(all.tiles[row]);
    scene.classes.push_back(all.classes[row]);
    scene.indices.push_back(all.indices[row]);
    append_row(scene.extras, tiles[tile].extras, row - first_rows[tile], scene.extras_per_box);
    append_row(scene.keypoints, tiles[tile].keypoints, row - first_rows[tile], request.shape().keypoint_numbers);
    shift_keypoints(scene, offsets[tile]);
  }
  const auto add_new = [&scene](const std::vector<Warning>& warnings) {
    for (const Warning& warning : warnings) {
      if (std::ranges::count(scene.warnings, warning) == 0) scene.warnings.push_back(warning);
    }
  };
  for (const Detections& tile : tiles) add_new(tile.warnings);
  add_new(merged.warnings);
  return scene;
}

}  // namespace winnow::decoding
