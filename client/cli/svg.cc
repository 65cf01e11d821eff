#include "cli/svg.h"

#include <algorithm>
#include <cmath>
#include <iomanip>

#include "files/text.h"

namespace winnow::cli {
namespace {

using Fate = DrawnBox::Fate;

constexpr double kViewPixels = 900;
constexpr double kMargin = 28;
constexpr double kHeading = 56;
constexpr double kLeastWidth = 520;
constexpr double kLetterWidth = 7.3;
/// More labels would hide the boxes.
constexpr size_t kMostLabels = 100;
/// Okabe and Ito's palette, which those with colour blindness can tell apart, less its yellow.
constexpr std::array kColours{"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"};

struct Style {
  Fate fate;
  const char* name;
  const char* attributes;
};

/// The styles, in the order in which their boxes are drawn.
constexpr std::array kStyles{Style{Fate::kLeftOut, "filtered or cut", R"(stroke-opacity="0.4" stroke-dasharray="1 3")"},
                             Style{Fate::kSuppressed, "suppressed", R"(stroke-opacity="0.7" stroke-dasharray="5 3")"},
                             Style{Fate::kKept, "kept", R"(stroke-width="2.5")"}};

struct Point {
  double x, y;
};
using Corners = std::array<Point, 4>;

Corners corners_of(const DrawnBox& box, BoxFormat format) {
  const auto [a, b, c, d, angle] = box.numbers;
  const auto upright = [](double x1, double y1, double x2, double y2) {
    return Corners{{{x1, y1}, {x2, y1}, {x2, y2}, {x1, y2}}};
  };
  if (format == BoxFormat::kXyxy) return upright(a, b, c, d);
  if (format == BoxFormat::kYxyx) return upright(b, a, d, c);
  if (format == BoxFormat::kXywh) return upright(a, b, a + c, b + d);
  const double turn = format == BoxFormat::kCxcywha ? angle : 0;
  Corners corners = upright(-c / 2, -d / 2, c / 2, d / 2);
  for (Point& p : corners)
    p = {a + p.x * std::cos(turn) - p.y * std::sin(turn), b + p.x * std::sin(turn) + p.y * std::cos(turn)};
  return corners;
}

/// Whether the box can be drawn. The corners of an invalid row may be NaN or huge.
bool has_place(const Corners& corners) {
  return std::all_of(corners.begin(), corners.end(),
                     [](Point p) { return std::abs(p.x) <= 2e9 && std::abs(p.y) <= 2e9; });
}

/// From the boxes' coordinates to the picture's.
struct View {
  View(std::span<const DrawnBox> boxes, BoxFormat format) {
    for (const DrawnBox& box : boxes) {
      const Corners corners = corners_of(box, format);
      if (!has_place(corners)) continue;
      for (const Point p : corners) {
        low = {std::min(low.x, p.x), std::min(low.y, p.y)};
        high = {std::max(high.x, p.x), std::max(high.y, p.y)};
      }
    }
    if (low.x > high.x) low = high = {0, 0};
    const double side = std::max(high.x - low.x, high.y - low.y);
    if (side > 1e-30) scale = kViewPixels / side;
  }

  Point operator()(Point p) const {
    return {kMargin + (p.x - low.x) * scale, kHeading + kMargin + (p.y - low.y) * scale};
  }

  Point low{INFINITY, INFINITY}, high{-INFINITY, -INFINITY};
  double scale = 1;
};

std::string escaped(std::string_view text) {
  std::string out;
  for (const char c : files::printable(text))
    out += c == '&' ? "&amp;" : c == '<' ? "&lt;" : c == '>' ? "&gt;" : std::string(1, c);
  return out;
}

const char* colour_of(const DrawnBox& box) { return kColours[box.colour % kColours.size()]; }

void write_text(std::ostream& out, Point at, std::string_view text, const char* colour = "#333333") {
  out << "<text x=\"" << at.x << "\" y=\"" << at.y << "\" fill=\"" << colour << "\">" << escaped(text) << "</text>\n";
}

size_t count(std::span<const DrawnBox> boxes, Fate fate) {
  return std::count_if(boxes.begin(), boxes.end(), [fate](const DrawnBox& box) { return box.fate == fate; });
}

void write_legend(std::ostream& out, std::span<const DrawnBox> boxes) {
  double x = kMargin;
  for (auto style = kStyles.rbegin(); style != kStyles.rend(); ++style) {
    const size_t number = count(boxes, style->fate);
    if (number == 0 && style->fate != Fate::kKept) continue;
    const std::string text = concat(number, ' ', style->name);
    out << "<path d=\"M" << x << " 42h28\" stroke=\"#333333\" " << style->attributes << "/>\n";
    write_text(out, {x + 34, 46}, text);
    x += 54 + kLetterWidth * static_cast<double>(text.size());
  }
}

/// Writes the label above the box's highest corner, and within the picture.
void write_label(std::ostream& out, const DrawnBox& box, Point corner, double picture_width) {
  const double width = 6 + kLetterWidth * static_cast<double>(files::columns_taken(box.label));
  const double x = std::max(0.0, std::min(corner.x - 1.25, picture_width - width));
  out << "<rect x=\"" << x << "\" y=\"" << corner.y - 16 << "\" width=\"" << width << "\" height=\"16\" fill=\""
      << colour_of(box) << "\"/>\n";
  write_text(out, {x + 3, corner.y - 4}, box.label, "#ffffff");
}

}  // namespace

std::string short_score(double score) { return concat(std::setprecision(3), score); }

void write_svg(std::ostream& stream, const std::string& title, BoxFormat format, std::span<const DrawnBox> boxes) {
  std::ostream out(stream.rdbuf());
  out << std::fixed << std::setprecision(2);
  const View view(boxes, format);
  const double width = std::max(view(view.high).x + kMargin, kLeastWidth);
  const double height = view(view.high).y + kMargin + 8;
  out << R"(<svg xmlns="http://www.w3.org/2000/svg" font-family="monospace" font-size="12" width=")" << width
      << "\" height=\"" << height << "\" viewBox=\"0 0 " << width << ' ' << height << "\">\n"
      << R"(<rect width="100%" height="100%" fill="#ffffff"/>)" << '\n';
  write_text(out, {kMargin, 24}, title);
  write_legend(out, boxes);
  write_text(
      out, {kMargin, height - 10},
      concat("x from ", view.low.x, " to ", view.high.x, ", y from ", view.low.y, " to ", view.high.y, " downward"));

  for (const Style& style : kStyles) {
    out << "<g id=\"" << std::string_view(style.name).substr(0, std::string_view(style.name).find(' '))
        << "\" fill=\"none\" " << style.attributes << ">\n";
    for (const DrawnBox& box : boxes) {
      const Corners corners = corners_of(box, format);
      if (box.fate != style.fate || !has_place(corners)) continue;
      out << "<polygon stroke=\"" << colour_of(box) << "\" points=\"";
      for (const Point& p : corners) out << (&p == corners.data() ? "" : " ") << view(p).x << ',' << view(p).y;
      out << "\"><title>" << escaped(box.detail) << "</title></polygon>\n";
    }
    out << "</g>\n";
  }
  const bool labelled = count(boxes, Fate::kKept) <= kMostLabels;
  for (const DrawnBox& box : boxes) {
    const Corners corners = corners_of(box, format);
    if (!labelled || box.fate != Fate::kKept || !has_place(corners)) continue;
    write_label(out, box,
                view(*std::min_element(corners.begin(), corners.end(), [](Point a, Point b) { return a.y < b.y; })),
                width);
  }
  out << "</svg>\n";
  stream.setstate(out.rdstate());
}

}  // namespace winnow::cli
