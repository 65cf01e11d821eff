#include "nms/request.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace winnow {
namespace {

static_assert(kMaxNmsRows * suppression::kFaultCount < UINT32_MAX, "a row and its fault share 32 bits");

constexpr float kSoftScoreThreshold = 0.001F;

void check_thresholds(const std::optional<float>& iou, const std::optional<float>& score, NmsMethod method) {
  if (iou && !(*iou >= 0 && *iou <= 1)) throw invalid_option("iou_threshold", " is ", *iou, ", but must be in [0, 1]");
  if (score && std::isnan(*score)) throw invalid_option("score_threshold", " is NaN");
  if (score && *score < 0 && is_soft(method))
    throw invalid_option("score_threshold", " is ", *score, ", but a soft method would raise negative scores");
}

void check_combination(const NmsOptions& options) {
  const std::string_view method = to_string(options.method);
  if (is_merging(options.method) && options.box_format == BoxFormat::kCxcywha)
    throw invalid_argument(method, " cannot merge rotated boxes, which have no one enclosing or mean box")
        .about("method");
  if (is_soft(options.method) && options.return_keeper)
    throw invalid_option("return_keeper", " makes no sense with ", method, ", where many boxes lower one score");
  if (options.return_overlap && !options.return_keeper) throw invalid_option("return_overlap", " needs return_keeper");
  if (!(options.sigma > 0 && std::isfinite(options.sigma)))
    throw invalid_option("sigma", " is ", options.sigma, ", but must be positive and finite");
  if (options.sigma != NmsOptions().sigma && options.method != NmsMethod::kSoftGaussian)
    throw invalid_option("sigma", " is for soft_gaussian, but the method is ", method);
}

void check_tiles(const NmsFrame& frame) {
  size_t rows = 0;
  for (size_t i = 0; i < frame.tiles.size(); ++i) {
    const Tile& tile = frame.tiles[i];
    if (static_cast<size_t>(tile.rows) > kMaxNmsRows) throw invalid_argument("tile ", i, " has ", tile.rows, " rows");
    if (!suppression::is_valid_offset(tile.x, tile.y)) throw suppression::offset_error(i);
    rows += tile.rows;
  }
  if (!frame.tiles.empty() && rows != frame.rows())
    throw invalid_argument("the tiles have ", rows, " rows, but there are ", frame.rows(), " boxes");
}

std::optional<float> score_threshold_of(const NmsOptions& options) {
  return is_soft(options.method) ? options.score_threshold.value_or(kSoftScoreThreshold) : options.score_threshold;
}

void check_cap(const std::optional<int64_t>& cap, const char* name) {
  if (cap && *cap < 0)
    throw invalid_option(name, " is ", *cap, ", but must not be negative; leave it unset for no cap");
}

suppression::Thresholds thresholds(NmsMethod method, int64_t label, float iou, const std::optional<float>& score) {
  // Adding zero turns a threshold of -0 into +0, whose next float is positive.
  return {label, method == NmsMethod::kSoftGaussian ? 0 : iou + 0.0F,
          score.value_or(std::numeric_limits<float>::quiet_NaN())};
}

}  // namespace

void check(const NmsOptions& options) {
  check_thresholds(options.iou_threshold, options.score_threshold, options.method);
  check_cap(options.max_candidates, "max_candidates");
  check_cap(options.max_per_class, "max_per_class");
  check_cap(options.max_output, "max_output");
  checked(options.box_format, "box_format");
  checked(options.invalid, "setting of invalid");
  checked(options.metric, "metric");
  checked(options.method, "method");
  check_combination(options);
  for (const ClassThresholds& entry : options.per_class) {
    try {
      check_thresholds(entry.iou_threshold, entry.score_threshold, options.method);
    } catch (const Error& error) {
      throw error.within(concat("class ", entry.class_id)).about("per_class");
    }
  }
  const std::vector<suppression::Thresholds> table = suppression::per_class_table(options);
  const auto twice = std::adjacent_find(table.begin(), table.end(), [](auto a, auto b) { return a.label == b.label; });
  if (twice != table.end()) throw invalid_option("per_class", " names class ", twice->label, " twice");
}

void check(const NmsFrame& frame, BoxFormat format) {
  checked(frame.boxes.dtype, "dtype of boxes");
  checked(frame.scores.dtype, "dtype of scores");
  const size_t numbers = numbers_per_box(format);
  if (frame.boxes.size % numbers != 0)
    throw invalid_argument("boxes has ", frame.boxes.size, " numbers, which is not ", numbers, " a box");
  const size_t rows = frame.boxes.size / numbers;
  if (frame.scores.size != rows)
    throw invalid_argument("there are ", rows, " boxes but ", frame.scores.size, " scores");
  if (frame.classes) {
    checked(frame.classes->dtype, "dtype of classes");
    if (frame.classes->size != rows) {
      throw invalid_argument("there are ", rows, " boxes but ", frame.classes->size, " classes");
    }
  }
  suppression::check_row_count(rows);
  check_tiles(frame);
}

namespace suppression {

void check_row_count(size_t rows) {
  if (rows <= kMaxNmsRows) return;
  throw Error(Code::kResourceExhausted, concat(rows, " boxes are more than the ", kMaxNmsRows, " that one call takes"));
}

bool is_valid_offset(double x, double y) { return std::abs(x) <= kMaxCoordinate && std::abs(y) <= kMaxCoordinate; }

Error offset_error(size_t tile) {
  return invalid_argument("the offset of tile ", tile, " is not finite or is beyond 1e9");
}

std::vector<Thresholds> per_class_table(const NmsOptions& options) {
  std::vector<Thresholds> table;
  table.reserve(options.per_class.size());
  for (const ClassThresholds& entry : options.per_class) {
    table.push_back(thresholds(options.method, entry.class_id, entry.iou_threshold.value_or(options.iou_threshold),
                               entry.score_threshold ? entry.score_threshold : score_threshold_of(options)));
  }
  std::sort(table.begin(), table.end(), [](const Thresholds& a, const Thresholds& b) { return a.label < b.label; });
  return table;
}

ThresholdTable threshold_table(const NmsOptions& options, const Thresholds* per_class) {
  return {thresholds(options.method, 0, options.iou_threshold, score_threshold_of(options)), per_class,
          static_cast<uint32_t>(options.per_class.size())};
}

std::vector<Shift> shift_table(const NmsFrame& frame) {
  std::vector<Shift> table;
  table.reserve(frame.tiles.size());
  uint32_t end = 0;
  for (const Tile& tile : frame.tiles) table.push_back({tile.x, tile.y, end += static_cast<uint32_t>(tile.rows)});
  return table;
}

Input input_of(const NmsFrame& frame, const NmsStrides& strides, const NmsOptions& options, const Thresholds* per_class,
               const Shift* shifts) {
  const ArrayView labels = frame.classes.value_or(ArrayView());
  return {.boxes = {frame.boxes.data, strides.box.value_or(numbers_per_box(options.box_format)), frame.boxes.dtype},
          .scores = {frame.scores.data, strides.score, frame.scores.dtype},
          .labels = {labels.data, strides.label, labels.dtype},
          .coordinate_stride = strides.coordinate,
          .thresholds = threshold_table(options, per_class),
          .shifts = shifts,
          .shift_count = static_cast<uint32_t>(frame.tiles.size()),
          .rows = static_cast<uint32_t>(frame.rows()),
          .format = options.box_format,
          .invalid = options.invalid,
          .metric = options.metric,
          .method = options.method,
          .sigma = options.sigma};
}

}  // namespace suppression
}  // namespace winnow
