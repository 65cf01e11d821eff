#pragma once

// What winnow nms found, and the forms in which it says so.

#include "cli/json_output.h"
#include "cli/print.h"

namespace winnow::cli {

/// A row of one image, as the server counts them.
struct Place {
  size_t image;
  size_t row;
};

struct NmsReport {
  files::Boxes input;
  NmsOptions options{};
  std::vector<NmsResult> results{};  ///< One for each image.
  Execution execution{};

  /// Where a row is in the arrays of `input`.
  size_t box_of(Place place) const { return input.images[place.image].first + place.row; }
  size_t file_row(Place place) const { return input.rows[box_of(place)]; }
};

Summary summary_of(const NmsReport& report);
Sheet kept_sheet(const NmsReport& report);
/// Each row that was not kept, and why. It needs keepers and overlaps.
Sheet explanation_sheet(const NmsReport& report);
/// Adds the report's fields to `object`, after those that it has.
Json json_of(const NmsReport& report, Json object = Json::object());
std::vector<files::KeptRow> kept_rows(const NmsReport& report);
void write_svg(std::ostream& out, const NmsReport& report, size_t image, const std::string& title);

}  // namespace winnow::cli
