#include "cli/nms_report.h"

#include <algorithm>
#include <numbers>

namespace winnow::cli {
namespace {

using files::text_of;

/// The nth best of an image's kept boxes.
struct Kept {
  Place place;
  size_t rank;
};

std::vector<Kept> all_kept(const NmsReport& report) {
  std::vector<Kept> kept;
  for (size_t image = 0; image < report.results.size(); ++image) {
    const std::vector<int64_t>& indices = report.results[image].indices;
    for (size_t rank = 0; rank < indices.size(); ++rank)
      kept.push_back({{image, static_cast<size_t>(indices[rank])}, rank});
  }
  return kept;
}

/// One number of a kept box, as NMS left it. NMS changes no angle, which is shown in the file's unit.
float number_of(const NmsReport& report, Kept kept, size_t number) {
  const size_t width = numbers_per_box(report.input.format);
  const std::vector<float>& changed = report.results[kept.place.image].boxes;
  const bool moved = is_merging(report.options.method) || !report.input.images[kept.place.image].tiles.empty();
  if (number < 4 && moved) return changed.at(kept.rank * width + number);
  const bool degrees = number == 4 && report.input.file_angle_unit == files::AngleUnit::kDegrees;
  return static_cast<float>(report.input.boxes[report.box_of(kept.place) * width + number] *
                            (degrees ? 180 / std::numbers::pi : 1));
}

float score_of(const NmsReport& report, Kept kept) {
  const std::vector<float>& changed = report.results[kept.place.image].scores;
  return changed.empty() ? static_cast<float>(report.input.scores[report.box_of(kept.place)]) : changed.at(kept.rank);
}

std::vector<std::string> with_labels(const NmsReport& report, std::vector<std::string> names) {
  if (!report.input.classes.empty()) names.emplace_back("class");
  if (report.input.names_images()) names.emplace_back("image");
  return names;
}

void add_labels(const NmsReport& report, Place place, std::vector<std::string>& cells) {
  const files::Boxes& input = report.input;
  if (!input.classes.empty()) cells.push_back(input.class_names[input.classes[report.box_of(place)]]);
  if (input.names_images()) cells.push_back(input.images[place.image].name);
}

void add_explanation(const NmsReport& report, Json& object) {
  std::vector<int64_t> keeper(report.input.rows.size(), -1);
  std::vector<float> overlap(keeper.size());
  for (size_t image = 0; image < report.results.size(); ++image) {
    const NmsResult& result = report.results[image];
    for (size_t row = 0; row < result.keeper.size(); ++row) {
      if (result.keeper[row] < 0) continue;
      keeper[report.file_row({image, row})] =
          static_cast<int64_t>(report.file_row({image, static_cast<size_t>(result.keeper[row])}));
      overlap[report.file_row({image, row})] = result.overlap.at(row);
    }
  }
  object["keeper"] = keeper;
  object["overlap"] = json_numbers(overlap);
}

Json json_of_image(const NmsReport& report, size_t image) {
  const NmsResult& result = report.results[image];
  const auto row = [&](size_t rank) { return report.file_row({image, static_cast<size_t>(result.indices[rank])}); };
  return {{"image", json_label(report.input.images[image].name)},
          {"indices", json_list(result.indices.size(), row)},
          {"truncated", result.truncated},
          {"dropped", result.dropped}};
}

}  // namespace

Summary summary_of(const NmsReport& report) {
  Summary summary{"", report.results.size(), false, 0, report.execution};
  size_t kept = 0;
  for (const NmsResult& result : report.results) {
    kept += result.indices.size();
    summary.truncated |= result.truncated;
    summary.dropped += result.dropped;
  }
  summary.outcome = concat("Kept ", kept, " of ", report.input.scores.size(), " boxes");
  return summary;
}

Sheet kept_sheet(const NmsReport& report) {
  std::vector<std::string> names = coordinate_names(report.input.format);
  names.insert(names.begin(), "row");
  names.emplace_back("score");
  const std::vector<Kept> kept = all_kept(report);
  return {with_labels(report, names), kept.size(), [&report, kept](size_t i, std::vector<std::string>& cells) {
            cells.push_back(text_of(report.file_row(kept[i].place)));
            for (size_t number = 0; number < numbers_per_box(report.input.format); ++number)
              cells.push_back(text_of(number_of(report, kept[i], number)));
            cells.push_back(text_of(score_of(report, kept[i])));
            add_labels(report, kept[i].place, cells);
          }};
}

Sheet explanation_sheet(const NmsReport& report) {
  std::vector<Place> removed;
  for (size_t image = 0; image < report.results.size(); ++image) {
    const std::vector<int64_t>& keeper = report.results[image].keeper;
    for (size_t row = 0; row < keeper.size(); ++row) {
      if (keeper[row] != static_cast<int64_t>(row)) removed.push_back({image, row});
    }
  }
  const char* verb = is_merging(report.options.method) ? "merged into" : "suppressed by";
  return {with_labels(report, {"row", "score", verb, std::string(to_string(report.options.metric))}), removed.size(),
          [&report, removed](size_t i, std::vector<std::string>& cells) {
            const Place place = removed[i];
            const NmsResult& result = report.results[place.image];
            const int64_t keeper = result.keeper[place.row];
            cells = {text_of(report.file_row(place)),
                     text_of(static_cast<float>(report.input.scores[report.box_of(place)])),
                     keeper < 0 ? "filtered or cut"
                                : "row " + text_of(report.file_row({place.image, static_cast<size_t>(keeper)})),
                     keeper < 0 ? "-" : text_of(result.overlap.at(place.row))};
            add_labels(report, place, cells);
          }};
}

Json json_of(const NmsReport& report, Json object) {
  const files::Boxes& input = report.input;
  const std::vector<Kept> kept = all_kept(report);
  const Summary summary = summary_of(report);
  object["indices"] = json_list(kept.size(), [&](size_t i) { return report.file_row(kept[i].place); });
  object["truncated"] = summary.truncated;
  object["dropped"] = summary.dropped;
  if (gives_boxes(input.frame(input.images[0]), report.options)) {
    object["boxes"] = json_list(kept.size(), [&](size_t i) {
      return json_list(numbers_per_box(input.format),
                       [&](size_t number) { return json_number(number_of(report, kept[i], number)); });
    });
    object["scores"] = json_list(kept.size(), [&](size_t i) { return json_number(score_of(report, kept[i])); });
  }
  if (report.options.return_overlap) add_explanation(report, object);
  if (input.names_images())
    object["images"] = json_list(input.images.size(), [&](size_t image) { return json_of_image(report, image); });
  object["execution"] = json_of(report.execution);
  return object;
}

std::vector<files::KeptRow> kept_rows(const NmsReport& report) {
  // A box that took in no other is written as it was, not as float32 would round it.
  std::vector<bool> grew(report.input.rows.size());
  for (size_t image = 0; is_merging(report.options.method) && image < report.results.size(); ++image) {
    const std::vector<int64_t>& keeper = report.results[image].keeper;
    for (size_t row = 0; row < keeper.size(); ++row) {
      if (keeper[row] >= 0 && keeper[row] != static_cast<int64_t>(row))
        grew[report.box_of({image, static_cast<size_t>(keeper[row])})] = true;
    }
  }
  std::vector<files::KeptRow> rows;
  for (const Kept kept : all_kept(report)) {
    const size_t box = report.box_of(kept.place);
    files::KeptRow& row = rows.emplace_back(files::KeptRow{report.input.rows[box]});
    if (grew[box] || !report.input.images[kept.place.image].tiles.empty())
      row.box = {number_of(report, kept, 0), number_of(report, kept, 1), number_of(report, kept, 2),
                 number_of(report, kept, 3)};
    if (score_of(report, kept) != static_cast<float>(report.input.scores[box])) row.score = score_of(report, kept);
  }
  return rows;
}

}  // namespace winnow::cli
