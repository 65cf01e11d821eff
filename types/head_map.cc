#include "winnow/internal/head_map.h"

#include <algorithm>
#include <cmath>

#include "levels.h"

namespace winnow::decoding {
namespace {

constexpr int64_t kMostAnchors = 1 << 28;   // As many as NMS has rows.
constexpr int64_t kMostChannels = 1 << 20;  // So that a block's count of candidates fits 32 bits.

/// A head read along the wrong axis still fits its layout. More classes than this, and than anchors, give that away.
constexpr int64_t kMostPlausibleClasses = 1024;

void check_quantization(const Quantization& pair, DType dtype) {
  const int32_t least = dtype == DType::kInt8 ? INT8_MIN : 0;
  if (!(pair.scale > 0 && std::isfinite(pair.scale)))
    throw invalid_option("quantization", " has the scale ", pair.scale, ", which must be positive and finite");
  if (pair.zero_point < least || pair.zero_point > least + UINT8_MAX)
    throw invalid_option("quantization", " has the zero point ", pair.zero_point, ", which ", to_string(dtype),
                         " cannot hold");
}

class Mapper {
 public:
  Mapper(const DetectInput& input, const DetectOptions& options)
      : input_(input),
        options_(options),
        rule_(rule_of(options.layout)),
        channels_last_(options.channels_last.value_or(rule_.channels_last)),
        is_rotated_(options.nms.box_format == BoxFormat::kCxcywha) {}

  HeadMap run() {
    const std::optional<ImageSize>& network = options_.network_size;
    if (network && (network->width < 1 || network->height < 1))
      throw invalid_argument("the network's size is ", network->width, " x ", network->height,
                             ", but both must be positive");
    if (input_.maps.empty()) {
      read_lists();
    } else {
      read_maps();
    }
    read_priors();
    read_prototypes();
    read_columns();
    if (has_cells(rule_.coding) && input_.maps.empty() && !input_.priors)
      map_.levels = split_by_stride(map_.levels[0], options_);
    if (pairs_used_ < options_.quantization.size()) {
      throw invalid_option("quantization", " has ", options_.quantization.size(), " pairs, but ", pairs_used_,
                           " tensors are int8 or uint8");
    }
    return std::move(map_);
  }

 private:
  void refuse_if(bool given, const char* name) const {
    if (given) throw invalid_argument(name, " makes no sense with layout ", to_string(options_.layout));
  }

  Error shape_error(const std::string& cause = "") const {
    const bool labelled = rule_.scoring == Scoring::kLabelled;
    const bool names_extras = input_.prototypes ? false
                              : labelled        ? options_.return_extras
                                                : options_.class_count.has_value();
    const std::string classes = options_.class_count ? concat(*options_.class_count) : "C";
    const std::optional<KeypointShape>& points = options_.keypoint_shape;
    const std::string channels =
        rule_.scores_apart
            ? classes
            : concat(rule_.leading_columns, labelled ? "" : "+" + classes, names_extras ? "+extra" : "",
                     input_.prototypes ? concat("+", map_.prototypes.count) : "",
                     points ? concat("+", points->count, "*", points->numbers) : "", is_rotated_ ? "+1" : "");
    const std::string batch = rule_.numbers_images ? "[" : "[B, ";
    const std::string expected = batch + (channels_last_ ? "N, " + channels : channels + ", N") + "]";
    const std::string needs = concat(", but layout ", to_string(options_.layout), " needs ");
    const std::string given = to_string(input_.head.shape);
    if (!rule_.scores_apart) return invalid_argument("head has shape ", given, needs, expected, cause);
    const std::string boxes = rule_.coding != BoxCoding::kCellDistances ? concat("[B, N, ", is_rotated_ ? 5 : 4, "]")
                              : channels_last_                          ? "a list of maps for each, or else [B, N, 4R]"
                                                                        : "a list of maps for each, or else [B, 4R, N]";
    return invalid_argument("the boxes have shape ", given, " and the scores ",
                            input_.scores ? to_string(input_.scores->shape) : "are missing", needs, boxes, " and ",
                            expected, cause);
  }

  /// Tensors must come here in the order of `for_each_tensor`.
  Plane plane_of(const TensorView& tensor, const char* name, int64_t anchors, int64_t channels, bool channels_last) {
    const DType dtype = tensor.elements.dtype;
    Plane plane{
        tensor.elements.data, 0, channels_last ? channels : 1, channels_last ? 1 : anchors, dtype, {}, tensors_++};
    try {
      check(tensor);
      if (size_of(checked(dtype, "dtype")) == 1) {
        plane.quantization = next_pair(dtype);
      } else if (is_integer(dtype)) {
        throw invalid_argument("integers must be int8 or uint8, and these are wider; dequantize them to floats first");
      }
    } catch (const Error& error) {
      throw error.within(name);
    }
    if (anchors > kMostAnchors || channels > kMostChannels) {
      throw Error(Code::kResourceExhausted,
                  concat("shape ", to_string(tensor.shape), " has more than the ", kMostAnchors, " anchors or ",
                         kMostChannels, " channels that one call takes"));
    }
    if (tensor.elements.size > 0) plane.image_bytes = anchors * channels * static_cast<int64_t>(size_of(dtype));
    return plane;
  }

  Quantization next_pair(DType dtype) {
    const std::vector<Quantization>& pairs = options_.quantization;
    const size_t index = pairs.size() == 1 ? 0 : pairs_used_;
    if (index >= pairs.size()) {
      throw invalid_argument("the dtype is ", to_string(dtype), ", but ",
                             pairs.empty() ? "quantization is not set" : "quantization has no pair left",
                             "; give a scale and a zero point for each such tensor, or dequantize it first")
          .about("quantization");
    }
    check_quantization(pairs[index], dtype);
    ++pairs_used_;
    return pairs[index];
  }

  /// One tensor, or boxes and scores, with an axis of anchors.
  void read_lists() {
    refuse_if(input_.scores && !rule_.scores_apart, "scores");
    if (rule_.scores_apart && !input_.scores) throw shape_error();
    const TensorView& boxes = input_.head;
    const Shape& shape = (input_.scores ? *input_.scores : boxes).shape;
    const size_t rank = rule_.numbers_images && shape.size() == 2 ? 2 : 3;
    if (boxes.shape.size() != rank || shape.size() != rank || (rule_.numbers_images && rank == 3 && shape[0] != 1))
      throw shape_error();
    const int64_t anchors = shape[rank - (channels_last_ ? 2 : 1)];
    const int64_t channels = shape[rank - (channels_last_ ? 1 : 2)];
    Level level{};
    if (rule_.scores_apart) {
      const bool has_bins = rule_.coding == BoxCoding::kCellDistances;
      const bool last = !has_bins || channels_last_;
      const int64_t numbers = boxes.shape[last ? 2 : 1];
      if (boxes.shape[0] != shape[0] || boxes.shape[last ? 1 : 2] != anchors ||
          (has_bins ? numbers < 4 || numbers % 4 != 0 : numbers != (is_rotated_ ? 5 : 4)))
        throw shape_error();
      level.boxes = plane_of(boxes, "head", anchors, numbers, last);
      level.scores = plane_of(*input_.scores, "scores", anchors, channels, channels_last_);
      map_.box_channels = static_cast<uint32_t>(numbers);
    } else {
      level.boxes = plane_of(boxes, "head", anchors, channels, channels_last_);
      if (rule_.numbers_images) level.boxes.image_bytes = 0;
      level.scores = level.boxes;
      map_.box_channels = static_cast<uint32_t>(channels);
    }
    map_.images = rule_.numbers_images ? 1 : shape[0];
    map_.score_channels = static_cast<uint32_t>(channels);
    map_.anchors = level.anchors = static_cast<uint32_t>(anchors);
    map_.levels = {level};
  }

  void read_maps() {
    const std::vector<StrideMaps>& maps = input_.maps;
    refuse_if(rule_.coding != BoxCoding::kCellDistances, "a list of maps");
    if (!input_.head.shape.empty() || input_.scores || input_.priors)
      throw invalid_argument("maps are in place of head, scores and priors");
    if (maps.size() > kMostLevels)
      throw invalid_argument("there are maps for ", maps.size(), " strides, but one call takes ", kMostLevels);
    const size_t channel = channels_last_ ? 3 : 1;
    const size_t row = channels_last_ ? 1 : 2;
    std::vector<Grid> grids;
    for (const auto& [boxes, scores] : maps) {
      const auto is_like = [&, &cells = boxes.shape](const Shape& shape, const Shape& first) {
        return shape.size() == 4 && shape[0] == maps[0].boxes.shape[0] && shape[channel] == first[channel] &&
               shape[channel] > 0 && shape[row] == cells[row] && shape[row + 1] == cells[row + 1];
      };
      if (!is_like(boxes.shape, maps[0].boxes.shape) || !is_like(scores.shape, maps[0].scores.shape) ||
          boxes.shape[channel] % 4 != 0 ||
          options_.class_count.value_or(scores.shape[channel]) != scores.shape[channel]) {
        throw invalid_argument("map ", grids.size(), ": the boxes have shape ", to_string(boxes.shape),
                               " and the scores ", to_string(scores.shape), ", but layout yolov8_strides needs ",
                               channels_last_ ? "[B, rows, columns, 4R] and [B, rows, columns, C]"
                                              : "[B, 4R, rows, columns] and [B, C, rows, columns]",
                               " with one B, R and C for all strides; check channels_last");
      }
      grids.push_back({boxes.shape[row + 1], boxes.shape[row]});
      const auto cells = static_cast<int64_t>(element_count({grids.back().columns, grids.back().rows}));
      if (cells == 0) throw invalid_argument("map ", grids.size() - 1, " has no cells");
      map_.levels.push_back({plane_of(boxes, "a map of boxes", cells, boxes.shape[channel], channels_last_),
                             {},
                             map_.anchors,
                             static_cast<uint32_t>(cells),
                             static_cast<uint32_t>(grids.back().columns),
                             0});
      map_.anchors += static_cast<uint32_t>(cells);
    }
    if (map_.anchors > kMostAnchors)
      throw Error(Code::kResourceExhausted,
                  concat("the maps have more than the ", kMostAnchors, " cells that one call takes"));
    const std::vector<int32_t> strides = strides_of(grids, options_);
    for (size_t i = 0; i < maps.size(); ++i) {
      Level& level = map_.levels[i];
      level.scores =
          plane_of(maps[i].scores, "a map of scores", level.anchors, maps[i].scores.shape[channel], channels_last_);
      level.stride = static_cast<float>(strides[i]);
    }
    map_.images = maps[0].boxes.shape[0];
    map_.box_channels = static_cast<uint32_t>(maps[0].boxes.shape[channel]);
    map_.score_channels = static_cast<uint32_t>(maps[0].scores.shape[channel]);
  }

  int64_t keypoint_columns() const {
    if (!options_.keypoint_shape) return 0;
    const auto [count, numbers] = *options_.keypoint_shape;
    if (count < 1 || count > kMostChannels || numbers < 2 || numbers > 3)
      throw invalid_option("keypoint_shape", " is (", count, ", ", numbers,
                           "), but must be a count of keypoints, and 2 or 3");
    if (is_rotated_) throw invalid_option("keypoint_shape", " makes no sense with rotated boxes");
    return count * numbers;
  }

  /// For rows of finished detections that have more columns than the options account for.
  std::string hint_for_wide_rows() const {
    if (map_.score_channels > map_.anchors && map_.score_channels > kMostPlausibleClasses / 4)
      return "; a head of [B, 4+C, N], which Ultralytics exports without NMS inside, is layout yolov8";
    return "; for rotated boxes set box_format to cxcywha, for masks give prototypes, and for other columns set "
           "keypoint_shape or return_extras";
  }

  void read_columns() {
    const bool labelled = rule_.scoring == Scoring::kLabelled;
    const int64_t channels = map_.score_channels;
    const int64_t end = channels - (is_rotated_ && !rule_.scores_apart ? 1 : 0);
    const int64_t first_keypoint = end - keypoint_columns();
    const int64_t room = first_keypoint - map_.prototypes.count - rule_.leading_columns;
    if (options_.class_count && *options_.class_count < 1)
      throw invalid_option("class_count", " is ", *options_.class_count, ", but must be at least 1");
    const int64_t classes = labelled ? 0 : options_.class_count.value_or(room);
    if (classes < (labelled ? 0 : 1) || classes > room || (classes < room && (rule_.scores_apart || input_.prototypes)))
      throw shape_error();
    if (labelled && room > 0 && !options_.return_extras) throw shape_error(hint_for_wide_rows());
    if (!rule_.scores_apart && !options_.class_count && !options_.channels_last) check_axes(classes);

    const auto narrow = [](int64_t number) { return static_cast<uint32_t>(number); };
    const int64_t first_extra = rule_.leading_columns + classes;
    map_.prototypes.first_coefficient = narrow(first_extra);
    const KeypointShape points = options_.keypoint_shape.value_or(KeypointShape{});
    map_.scoring = options_.objectness_only ? Scoring::kObjectness : rule_.scoring;
    map_.columns = {.first_box = rule_.first_box,
                    .angle = map_.box_channels - 1,
                    .bins = rule_.coding == BoxCoding::kCellDistances ? map_.box_channels / 4 : 1,
                    .score = rule_.score_column,
                    .label = rule_.label_column,
                    .first_class = labelled ? rule_.score_column : rule_.leading_columns,
                    .classes = labelled ? 1 : narrow(classes),
                    .background = background_among(classes),
                    .first_extra = narrow(first_extra),
                    .extras = options_.return_extras ? narrow(end - first_extra) : 0,
                    .first_keypoint = narrow(first_keypoint),
                    .keypoints = narrow(points.count),
                    .numbers_per_keypoint = narrow(points.numbers)};
  }

  /// Where the caller has said nothing about the axes.
  void check_axes(int64_t classes) {
    if (classes > kMostPlausibleClasses && classes > map_.anchors) {
      throw shape_error(concat(", which would make it ", classes, " classes of ", map_.anchors,
                               " anchors; set channels_last to ", channels_last_ ? "false" : "true",
                               " if the axes are the other way round, or else set class_count"))
          .about("channels_last");
    }
    // An export with NMS inside has 100 or 300 rows of 6 numbers, or of up to 57 with a pose.
    const uint32_t channels = map_.score_channels;
    const uint32_t anchors = map_.anchors;
    if (rule_.scoring == Scoring::kLabelled) {
      if (channels > kMostPlausibleClasses && channels > anchors) map_.warnings = kWarn<WarningKind::kRawHead>;
    } else if (channels_last_ ? channels == 6 && (anchors == 100 || anchors == 300)
                              : channels >= 100 && anchors >= 6 && anchors <= 64) {
      map_.warnings = kWarn<WarningKind::kEndToEnd>;
    }
  }

  uint32_t background_among(int64_t classes) const {
    if (!options_.background_class) return kNoClass;
    const int64_t background = *options_.background_class;
    if (background < -classes || background >= classes || classes == 1)
      throw invalid_option("background_class", " is ", background, ", but the scores have ", classes,
                           classes == 1 ? " class" : " classes");
    return static_cast<uint32_t>(background < 0 ? background + classes : background);
  }

  void read_priors() {
    const bool has_deltas = rule_.coding == BoxCoding::kPriorDeltas;
    refuse_if(input_.priors && rule_.coding == BoxCoding::kPlain, "priors");
    if (has_deltas && !input_.priors) throw invalid_argument("layout priors needs priors, a box for each anchor");
    if (!input_.priors) return;
    if (!options_.strides.empty())
      throw invalid_option("strides", " makes no sense with priors, which give each anchor's");
    const Shape& shape = input_.priors->shape;
    const int64_t anchors = map_.anchors;
    const int64_t numbers = has_deltas ? 4 : 3;
    const bool is_shared = shape == Shape{anchors, numbers} || shape == Shape{1, anchors, numbers};
    if (!is_shared && shape != Shape{static_cast<int64_t>(map_.images), anchors, numbers}) {
      throw invalid_argument("priors has shape ", to_string(shape), ", but must be [", anchors, ", ", numbers,
                             "], or that for each image");
    }
    if (is_integer(input_.priors->elements.dtype)) throw invalid_argument("priors must hold floats");
    map_.priors = plane_of(*input_.priors, "priors", anchors, numbers, true);
    if (is_shared) map_.priors.image_bytes = 0;
  }

  void read_prototypes() {
    if (!input_.prototypes) {
      if (options_.masks) throw invalid_option("masks", " needs prototypes");
      if (options_.prototypes_channels_last) throw invalid_option("prototypes_channels_last", " needs prototypes");
      return;
    }
    refuse_if(rule_.scores_apart || rule_.numbers_images, "prototypes");
    if (is_rotated_) throw invalid_argument("prototypes make no sense with rotated boxes");
    const bool last = options_.prototypes_channels_last;
    const Shape& shape = input_.prototypes->shape;
    if (shape.size() != 4 || shape[0] != static_cast<int64_t>(map_.images) ||
        std::min({shape[1], shape[2], shape[3]}) < 1 || shape[last ? 3 : 1] > kMostPrototypes) {
      throw invalid_argument("prototypes has shape ", to_string(shape), ", but must be [", map_.images,
                             last ? ", rows, columns, M]" : ", M, rows, columns]", " with M from 1 to ",
                             kMostPrototypes);
    }
    const auto [count, rows, columns] =
        last ? std::tuple(shape[3], shape[1], shape[2]) : std::tuple(shape[1], shape[2], shape[3]);
    map_.prototypes = {
        plane_of(*input_.prototypes, "prototypes", static_cast<int64_t>(element_count({rows, columns})), count, last),
        static_cast<uint32_t>(count), static_cast<uint32_t>(columns), static_cast<uint32_t>(rows), 0};
    // Axes in another order often fit the head too. The shape of the network, to within a cell, gives them away.
    const int64_t width = options_.network_size.value_or(ImageSize{}).width;
    const int64_t height = options_.network_size.value_or(ImageSize{}).height;
    const auto covers = [&](int64_t across, int64_t down) {
      return std::abs(across * height - down * width) <= std::max(width, height);
    };
    if (covers(columns, rows)) return;
    const Error error = invalid_argument("prototypes has shape ", to_string(shape), ", whose maps of ", columns, " x ",
                                         rows, " must have the proportions of the network, ", width, " x ", height);
    if (!covers(shape[last ? 3 : 2], shape[last ? 2 : 1])) throw error.about("network_size");
    throw Error(error.code(), concat(error.what(), "; check prototypes_channels_last"))
        .about("prototypes_channels_last");
  }

  const DetectInput& input_;
  const DetectOptions& options_;
  const LayoutRule rule_;
  const bool channels_last_;
  const bool is_rotated_;
  HeadMap map_;
  uint32_t tensors_ = 0;
  size_t pairs_used_ = 0;
};

}  // namespace

HeadMap map_head(const DetectInput& input, const DetectOptions& options) { return Mapper(input, options).run(); }

float stored_floor(float floor, const DetectOptions& options) {
  if (options.activation == Activation::kNone) return floor;
  // A softmax is at most the sigmoid of a class's logit less the background's.
  if (!(floor >= 1e-30F) || (options.activation == Activation::kSoftmax && !options.background_class)) return NAN;
  const double lowered = 0.999 * std::min(floor, 1.0F);  // To allow for rounding.
  return static_cast<float>(std::log(lowered / (1 - lowered)));
}

}  // namespace winnow::decoding
