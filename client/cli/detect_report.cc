#include "cli/detect_report.h"

#include <algorithm>

#include "cli/svg.h"

namespace winnow::cli {
namespace {

using files::text_of;

BoxFormat format_of(const Detections& found) {
  return found.numbers_per_box == 5 ? BoxFormat::kCxcywha : BoxFormat::kXyxy;
}

void add_row(std::span<const float> matrix, size_t width, size_t row, std::vector<std::string>& cells) {
  for (const float number : matrix.subspan(row * width, width)) cells.push_back(text_of(number));
}

/// The image and the rank of each detection.
std::vector<std::pair<size_t, size_t>> places_in(const DetectReply& reply) {
  std::vector<std::pair<size_t, size_t>> places;
  for (size_t image = 0; image < reply.images.size(); ++image) {
    for (size_t rank = 0; rank < reply.images[image].size(); ++rank) places.emplace_back(image, rank);
  }
  return places;
}

Json json_of_mask(const Masks& masks, size_t rank) {
  return {{"size", {masks.image_height, masks.image_width}}, {"counts", masks.rle.at(rank)}};
}

std::span<const float> keypoints_of(const Detections& found, size_t rank) {
  const size_t numbers = found.keypoint_shape.count * found.keypoint_shape.numbers;
  return std::span(found.keypoints).subspan(rank * numbers, numbers);
}

Json coco_detection(const Detections& found, size_t rank, const std::string& image_id) {
  Json result =
      coco_result(image_id, text_of(found.classes[rank]), &found.boxes[4 * rank], BoxFormat::kXyxy, found.scores[rank]);
  if (found.masks) result["segmentation"] = json_of_mask(*found.masks, rank);
  if (found.keypoint_shape.count > 0) {
    const std::span<const float> keypoints = keypoints_of(found, rank);
    const size_t each = found.keypoint_shape.numbers;
    // COCO has three numbers for each keypoint. A third number of 1 says that the keypoint is there.
    result["keypoints"] = json_list(3 * found.keypoint_shape.count, [&](size_t i) {
      return json_number(i % 3 < each ? keypoints[i / 3 * each + i % 3] : 1);
    });
  }
  return result;
}

Json json_of_image(const Detections& found, bool is_scene) {
  Json image{{"boxes", json_matrix(found.boxes, found.size())},
             {"scores", json_numbers(found.scores)},
             {"classes", found.classes},
             {"indices", found.indices},
             {"truncated", found.truncated},
             {"dropped", found.dropped}};
  if (found.extras_per_box > 0) image["extras"] = json_matrix(found.extras, found.size());
  if (const int64_t count = found.keypoint_shape.count; count > 0)
    image["keypoints"] =
        json_list(found.size(), [&](size_t rank) { return json_matrix(keypoints_of(found, rank), count); });
  if (found.masks)
    image["masks"] = json_list(found.size(), [&](size_t rank) { return json_of_mask(*found.masks, rank); });
  if (is_scene) image["tiles"] = found.tiles;
  return image;
}

}  // namespace

Summary summary_of(const DetectReply& reply) {
  Summary summary{"", reply.images.size(), false, 0, reply.execution};
  size_t count = 0;
  for (const Detections& found : reply.images) {
    count += found.size();
    summary.truncated |= found.truncated;
    summary.dropped += found.dropped;
  }
  summary.outcome = concat("Found ", count, count == 1 ? " object" : " objects");
  return summary;
}

Sheet detections_sheet(const DetectReply& reply, bool is_scene) {
  const Detections any = reply.images.empty() ? Detections() : reply.images[0];
  std::vector<std::string> names = coordinate_names(format_of(any));
  names.insert(names.begin(), {is_scene ? "tile" : "image", "anchor"});
  names.insert(names.end(), {"score", "class"});
  for (size_t i = 0; i < any.extras_per_box; ++i) names.push_back(concat("extra", i));
  for (int64_t point = 0; point < any.keypoint_shape.count; ++point) {
    for (int64_t i = 0; i < any.keypoint_shape.numbers; ++i) names.push_back(concat("keypoint", point, "_", "xyv"[i]));
  }

  const std::vector<std::pair<size_t, size_t>> places = places_in(reply);
  return {names, places.size(), [&reply, places, is_scene](size_t i, std::vector<std::string>& cells) {
            const auto [image, rank] = places[i];
            const Detections& found = reply.images[image];
            cells = {is_scene ? text_of(found.tiles.at(rank)) : text_of(image), text_of(found.indices[rank])};
            add_row(found.boxes, found.numbers_per_box, rank, cells);
            cells.insert(cells.end(), {text_of(found.scores[rank]), text_of(found.classes[rank])});
            add_row(found.extras, found.extras_per_box, rank, cells);
            add_row(found.keypoints, found.keypoint_shape.count * found.keypoint_shape.numbers, rank, cells);
          }};
}

Json json_of(const DetectReply& reply, bool is_scene) {
  return {
      {"images", json_list(reply.images.size(), [&](size_t i) { return json_of_image(reply.images[i], is_scene); })},
      {"execution", json_of(reply.execution)}};
}

void write_coco(std::ostream& out, const DetectReply& reply, std::span<const std::string> ids) {
  if (!ids.empty() && ids.size() != reply.images.size())
    throw invalid_argument("there are ", reply.images.size(), " images, but --image-id is given ", ids.size(),
                           " times");
  if (reply.images.at(0).numbers_per_box != 4 || reply.images[0].extras_per_box > 0)
    throw invalid_argument("COCO results have no place for rotated boxes or extras; write CSV, or give --json");
  const std::vector<std::pair<size_t, size_t>> places = places_in(reply);
  print_json_list(out, places.size(), [&](size_t i) {
    const auto [image, rank] = places[i];
    return coco_detection(reply.images[image], rank, ids.empty() ? text_of(image) : ids[image]);
  });
}

void write_svg(std::ostream& out, const Detections& found, const std::string& title) {
  std::vector<DrawnBox> boxes;
  for (size_t i = 0; i < found.size(); ++i) {
    const std::string label = concat("class ", found.classes[i], ", ", short_score(found.scores[i]));
    boxes.push_back({{},
                     DrawnBox::Fate::kKept,
                     static_cast<size_t>(found.classes[i]),
                     label,
                     concat("anchor ", found.indices[i], ": ", label)});
    std::copy_n(&found.boxes[i * found.numbers_per_box], found.numbers_per_box, boxes.back().numbers.begin());
  }
  write_svg(out, title, format_of(found), boxes);
}

}  // namespace winnow::cli
