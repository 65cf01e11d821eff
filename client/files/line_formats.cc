#include "files/line_formats.h"

#include <cmath>
#include <complex>

namespace winnow::files {
namespace {

struct FormatRule {
  std::vector<std::optional<Role>> roles;  ///< The roles of the columns that a line must have.
  size_t most_columns;
  const char* line;
};

FormatRule rule_of(LineFormat format) {
  using enum Role;
  switch (format) {
    case LineFormat::kYolo:
      return {{kClass, kCx, kCy, kW, kH, kScore}, 7, "class cx cy w h score, and perhaps a track"};
    case LineFormat::kMot:
      return {{kImage, {}, kX, kY, kW, kH, kScore}, 10, "frame,track,x,y,w,h,score, and up to three more"};
    case LineFormat::kDota: break;
  }
  // DOTA's eight numbers of corners begin in the column whose role is kCx.
  return {{kImage, kScore, kCx, kCy, kW, kH, kAngle, {}, {}, {}}, 10, "image score x1 y1 x2 y2 x3 y3 x4 y4"};
}

}  // namespace

std::vector<std::optional<Role>> roles_in(LineFormat format, size_t width, const ReadOptions& options) {
  auto [roles, most_columns, line] = rule_of(format);
  if (format == LineFormat::kYolo && width == 5)
    throw invalid_argument("there is no score, only a class and a box; Ultralytics saves scores with save_conf=True");
  if (width != 0 && (width < roles.size() || width > most_columns))
    throw invalid_argument("a line of --format ", to_string(format), " is ", line, ", but this has ", width,
                           " columns");
  if (format == LineFormat::kMot && width == 9 && options.columns.empty())
    options.note("column 8 is not used; if it is the class, give --column class=8");
  roles.resize(std::max(width, roles.size()));
  return roles;
}

std::array<double, 5> rectangle_through(const std::array<double, 8>& corners) {
  using Point = std::complex<double>;
  const auto corner = [&corners](size_t i) { return Point(corners[2 * i], corners[2 * i + 1]); };
  const Point centre = (corner(0) + corner(1) + corner(2) + corner(3)) / 4.0;
  const Point along = (corner(1) - corner(0) + corner(2) - corner(3)) / 2.0;
  const Point across = (corner(3) - corner(0) + corner(2) - corner(1)) / 2.0;
  // The angle is taken from the longer side, which rounding turns less.
  const auto [longer, shorter] =
      std::abs(along) >= std::abs(across) ? std::pair(along, across) : std::pair(across, along);
  const double angle = std::arg(longer);
  const Point level = shorter * Point(std::cos(angle), -std::sin(angle));
  // How far a corner is from its place in a parallelogram, and that from its place in the rectangle.
  const double misplaced = std::abs(corner(0) - corner(1) + corner(2) - corner(3)) / 4 + std::abs(level.real()) / 2;
  if (misplaced > 1.5 + 0.01 * std::abs(shorter))
    throw invalid_argument(
        "the four corners are not those of a rectangle, in turn; other polygons cannot be suppressed");
  return {centre.real(), centre.imag(), std::abs(longer), std::abs(level.imag()), angle};
}

}  // namespace winnow::files
