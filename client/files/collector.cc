#include "files/collector.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "files/line_formats.h"

namespace winnow::files {
namespace {

/// A little over a full turn.
constexpr double kMostRadians = 6.3;

template <class T>
std::vector<T> in_order(std::vector<T> numbers, std::span<const size_t> rows) {
  if (std::is_sorted(rows.begin(), rows.end())) return numbers;
  const size_t width = numbers.size() / rows.size();
  std::vector<T> out;
  out.reserve(numbers.size());
  for (const size_t row : rows) std::copy_n(numbers.data() + row * width, width, std::back_inserter(out));
  return out;
}

/// A tile for each run of rows with one offset.
std::vector<Tile> tiles_of(std::span<const double> offsets, std::span<const size_t> rows, const Source& source) {
  std::vector<Tile> tiles;
  for (const size_t row : rows) {
    const double x = offsets[2 * row];
    const double y = offsets[2 * row + 1];
    if (!std::isfinite(x) || !std::isfinite(y))
      throw invalid_argument(source.place_of(row), ": the tile's offset is not finite");
    if (tiles.empty() || tiles.back().x != x || tiles.back().y != y) tiles.push_back({0, x, y});
    ++tiles.back().rows;
  }
  return tiles;
}

}  // namespace

Collector::Collector(Columns columns, const ReadOptions& options) : columns_(std::move(columns)), options_(options) {
  for (const size_t column : columns_.classes) classes_.emplace_back(Role::kClass, columns_.labels[column]);
  for (const size_t column : columns_.images) images_.emplace_back(Role::kImage, columns_.labels[column]);
}

bool Collector::last_row_is_sum() const {
  if (scores_.size() < 3) return false;
  const size_t width = columns_.box.size();
  const size_t last = boxes_.size() - width;
  // Of a rectangle through summed corners, only the centre is a sum.
  for (size_t number = 0; number < (columns_.has_corners ? 2 : width); ++number) {
    double sum = 0;
    for (size_t at = number; at < last; at += width) sum += boxes_[at];
    // A spreadsheet saves numbers as it shows them, rounded.
    if (!(std::abs(sum - boxes_[last + number]) <= 0.01 * std::abs(sum))) return false;
  }
  return true;
}

bool Collector::resembles_yolo() const {
  const auto is_fraction = [](double number) { return number > 0 && number <= 1; };
  for (size_t row = 0; row < scores_.size(); ++row) {
    const std::span numbers(&boxes_[row * columns_.box.size()], 4);
    if (numbers[0] != std::floor(numbers[0]) || !std::ranges::all_of(numbers.subspan(1), is_fraction) ||
        !is_fraction(scores_[row]))
      return false;
  }
  return !scores_.empty();
}

void Collector::turn_corners_into_box() {
  std::array<double, 8> corners{};
  std::copy(boxes_.end() - corners.size(), boxes_.end(), corners.begin());
  boxes_.resize(boxes_.size() - corners.size());
  std::ranges::copy(rectangle_through(corners), std::back_inserter(boxes_));
}

/// Without scores, a tracker's labels have the track in their place.
void Collector::check_yolo_scores(const Source& source) const {
  const auto found = std::ranges::find_if(scores_, [](double score) { return score > 1; });
  if (found == scores_.end()) return;
  throw invalid_argument(source.place_of(found - scores_.begin()), ": the score is ", *found,
                         ", but YOLO's are at most 1; Ultralytics saves scores with save_conf=True");
}

AngleUnit Collector::convert_angles(const Source& source) {
  for (size_t row = 0; columns_.format == BoxFormat::kCxcywha && row < scores_.size(); ++row) {
    double& angle = boxes_[5 * row + 4];
    if (columns_.angle_unit == AngleUnit::kDegrees) angle *= std::numbers::pi / 180;
    if (columns_.angle_unit || !std::isfinite(angle) || std::abs(angle) <= kMostRadians) continue;
    throw invalid_argument(source.place_of(row), ": the angle ", angle,
                           " is over a full turn in radians; give --angle-unit degrees or --angle-unit radians");
  }
  return columns_.angle_unit.value_or(AngleUnit::kRadians);
}

Labels::Numbered Collector::agreed_labels(Role role, const Source& source, char decimal_mark) {
  std::vector<Labels>& candidates = role == Role::kClass ? classes_ : images_;
  const std::vector<size_t>& columns = role == Role::kClass ? columns_.classes : columns_.images;
  if (candidates.empty()) return {};
  Labels::Numbered first = std::move(candidates[0]).finish(decimal_mark, source, options_);
  for (size_t i = 1; i < candidates.size(); ++i) {
    const std::vector<int32_t> other = std::move(candidates[i]).finish(decimal_mark, source, options_).of_row;
    const auto differs = std::mismatch(other.begin(), other.end(), first.of_row.begin()).first;
    if (differs == other.end()) continue;
    throw invalid_argument(source.place_of(differs - other.begin()), ": columns ", columns_.labels[columns[0]], " and ",
                           columns_.labels[columns[i]], " could both be the ", to_string(role),
                           ", and group the rows differently; choose with --column ", to_string(role), "=NAME");
  }
  return first;
}

Boxes Collector::finish(std::shared_ptr<const Source> source, char decimal_mark) && {
  if (options_.format == LineFormat::kYolo) check_yolo_scores(*source);
  Boxes out{.format = columns_.format, .file_angle_unit = convert_angles(*source)};
  Labels::Numbered classes = agreed_labels(Role::kClass, *source, decimal_mark);
  Labels::Numbered images = agreed_labels(Role::kImage, *source, decimal_mark);

  out.rows.resize(scores_.size());
  std::iota(out.rows.begin(), out.rows.end(), 0);
  for (std::string& name : images.names) out.images.push_back({std::move(name)});
  if (out.images.empty()) out.images.push_back({.count = scores_.size()});
  for (const int32_t image : images.of_row) ++out.images[image].count;
  if (out.images.size() > 1) {
    std::stable_sort(out.rows.begin(), out.rows.end(),
                     [&images](size_t a, size_t b) { return images.of_row[a] < images.of_row[b]; });
  }
  size_t first = 0;
  for (Image& image : out.images) {
    image.first = std::exchange(first, first + image.count);
    if (!offsets_.empty())
      image.tiles = tiles_of(offsets_, std::span(out.rows).subspan(image.first, image.count), *source);
  }

  out.boxes = in_order(std::move(boxes_), out.rows);
  out.scores = in_order(std::move(scores_), out.rows);
  out.classes = in_order(std::move(classes.of_row), out.rows);
  out.class_names = std::move(classes.names);
  out.source = std::move(source);
  return out;
}

}  // namespace winnow::files
