#include "detect/request.h"

#include <algorithm>
#include <cmath>

#include "detect/options.h"
#include "detect/scene.h"
#include "masks/request.h"
#include "nms/request.h"

namespace winnow {
namespace decoding {

Request::Request(const DetectInput& input, const DetectOptions& options, const std::optional<ArrayView>& late_sizes)
    : input_(input),
      options_(checked_options(options)),
      late_sizes_(late_sizes),
      map_(map_head(input, options_)),
      nms_options_(options_.nms) {
  const Columns& columns = map_.columns;
  shape_ = {map_.images,
            map_.anchors,
            columns.classes,
            columns.extras,
            winnow::numbers_per_box(options_.nms.box_format),
            size_t{columns.keypoints} * columns.numbers_per_keypoint,
            size_t{4} * columns.bins};
  if (rule_of(options_.layout).numbers_images) {
    shape_.images = std::max({size_t{1}, input.image_sizes.size(), input.transforms.size(), input.tile_offsets.size(),
                              late_sizes ? late_sizes->size / 2 : 0});
  }
  check_source_images(input, late_sizes, options_, shape_.images);
  if (is_scene(input, options_)) check_scene(*this);
  if (input.prototypes && late_sizes) throw invalid_argument("masks need image sizes that the host can read");
  if (input.prototypes) shape_.mask_sizes = masking::checked_mask_sizes(*this);
  choose_thresholds();

  if (nms_options_.box_format != BoxFormat::kCxcywha) nms_options_.box_format = BoxFormat::kXyxy;
  if (options_.class_agnostic && !nms_options_.per_class.empty()) {
    // NMS will see no classes, and decoding has filtered by them.
    nms_options_.per_class.clear();
    nms_options_.score_threshold.reset();
  }
  if (!*options_.suppress) {
    nms_options_.iou_threshold = 1;
    for (ClassThresholds& own : nms_options_.per_class) own.iou_threshold.reset();
  }
}

void Request::choose_thresholds() {
  per_class_ = suppression::per_class_table(options_.nms);
  const suppression::ThresholdTable of_all = suppression::threshold_table(options_.nms, per_class_.data());
  usual_ = of_all.usual;
  if (!options_.only_classes.empty()) {
    const int64_t end = map_.scoring == Scoring::kLabelled ? int64_t{1} << 31 : map_.columns.classes;
    std::vector<suppression::Thresholds> listed;
    const auto list = [&](int64_t label) { listed.push_back({label, 0, of_all.of(label).score_floor}); };
    for (const int64_t label : options_.only_classes) {
      if (label < 0 || label >= end)
        throw invalid_option("only_classes", " has ", label, ", but the classes are 0 to ", end - 1);
      list(label);
    }
    if (map_.scoring == Scoring::kLabelled) list(kNoClass);  // A class that is none is still an error.
    std::ranges::sort(listed, {}, &suppression::Thresholds::label);
    per_class_ = std::move(listed);
    usual_.score_floor = INFINITY;
  }
  lowest_floor_ = usual_.score_floor;
  for (const suppression::Thresholds& own : per_class_) lowest_floor_ = std::min(lowest_floor_, own.score_floor);
}

Suspicion Request::suspicion() const {
  using enum WarningKind;
  constexpr int32_t kLeastNetworkSide = 16;
  const LayoutRule rule = rule_of(options_.layout);
  const ImageSize network = options_.network_size.value_or(ImageSize{});
  const bool has_sizes = !input_.image_sizes.empty() || late_sizes_;
  const bool expects_pixels =
      std::min(network.width, network.height) >= kLeastNetworkSide || !input_.transforms.empty();
  // A caller who means to rank by logits has a threshold to match.
  const bool expects_probabilities = *options_.nms.score_threshold > 0 && *options_.nms.score_threshold < 1;
  WarningSet possible = kWarn<kDegrees>;
  if (expects_probabilities && rule.scoring != Scoring::kLabelled)
    possible |= rule.scores_apart ? kWarn<kLogits> : kWarn<kExtraColumns>;
  if (options_.normalized && (options_.network_size || has_sizes)) possible |= kWarn<kPixels>;
  if (!options_.normalized && !has_cells(rule.coding) && expects_pixels) possible |= kWarn<kFractions>;
  if (!options_.normalized && rule.scoring == Scoring::kTimesObjectness && rule.coding == BoxCoding::kPlain)
    possible |= kWarn<kUndecoded>;
  return {map_.warnings, possible};
}

Plane Request::head_of(size_t image) const {
  Plane plane = map_.levels[0].boxes;
  plane.skip_images(image);
  return plane;
}

size_t Request::most_kept(size_t candidates) const {
  return std::min<size_t>(candidates, suppression::cap_of(nms_options_.max_output));
}

Images Request::images() const {
  const LayoutRule rule = rule_of(options_.layout);
  const bool has_one_score = map_.scoring == Scoring::kLabelled || map_.scoring == Scoring::kObjectness;
  const std::vector<float>& weights = options_.delta_weights;
  const Head first{.level = map_.levels[0],
                   .priors = map_.priors,
                   .columns = map_.columns,
                   .thresholds = {usual_, nullptr, static_cast<uint32_t>(per_class_.size())},
                   .lowest_floor = lowest_floor_,
                   .stored_floor = has_one_score ? NAN : stored_floor(lowest_floor_, options_),
                   .scale_x = 1,
                   .scale_y = 1,
                   .delta_weights = weights.empty()
                                        ? suppression::RawBox<float>{1, 1, 1, 1}
                                        : suppression::RawBox<float>{weights[0], weights[1], weights[2], weights[3]},
                   .image = 0,
                   .image_count = rule.numbers_images ? static_cast<uint32_t>(shape_.images) : 0,
                   .activation = options_.activation,
                   .format = options_.nms.box_format,
                   .scoring = map_.scoring,
                   .coding = rule.coding,
                   .multi_label = options_.multi_label};
  Images out{.first = first,
             .levels = nullptr,
             .level_count = static_cast<uint32_t>(map_.levels.size()),
             .level_anchors = {},
             .sizes = {nullptr, 2, DType::kInt32},
             .transforms = nullptr,
             .transform = input_.transforms.empty() ? Transform{0, 0} : input_.transforms[0],
             .size = input_.image_sizes.size() == 1 ? input_.image_sizes[0] : ImageSize{},
             .network = options_.network_size.value_or(ImageSize{}),
             .suspicion = suspicion(),
             .resize = options_.resize,
             .normalized = options_.normalized,
             .clips = options_.clip.value_or(true) && first.format != BoxFormat::kCxcywha};
  std::ranges::transform(map_.levels, out.level_anchors, &Level::anchors);
  if (late_sizes_) out.sizes = {late_sizes_->data, late_sizes_->size == 2 ? 0 : 2, late_sizes_->dtype};
  return out;
}

Images Request::images_on_host() const {
  static_assert(sizeof(ImageSize) == 2 * sizeof(int32_t));
  Images out = images();
  out.first.thresholds.per_class = per_class_.data();
  out.levels = map_.levels.data();
  if (input_.image_sizes.size() > 1) out.sizes.data = input_.image_sizes.data();
  if (input_.transforms.size() > 1) out.transforms = input_.transforms.data();
  return out;
}

Images Request::images_on_device(std::span<const void* const> copies, MemoryPlan& memory) const {
  Images out = images();
  std::vector<Level> levels = map_.levels;
  if (!copies.empty()) {
    std::vector<const char*> originals;
    for_each_tensor(
        input_, [&](const TensorView& tensor) { originals.push_back(static_cast<const char*>(tensor.elements.data)); });
    const auto move = [&](Plane& plane) {
      if (plane.data == nullptr) return;
      plane.data = static_cast<const char*>(copies[plane.tensor]) +
                   (static_cast<const char*>(plane.data) - originals[plane.tensor]);
    };
    for (Level& level : levels) move(level.boxes), move(level.scores);
    move(out.first.priors);
    out.first.level = levels[0];
  }
  out.first.thresholds.per_class = memory.table(per_class_);
  out.levels = memory.table(levels, 2);
  if (!late_sizes_) out.sizes.data = memory.table(input_.image_sizes, 2);
  out.transforms = memory.table(input_.transforms, 2);
  return out;
}

NmsFrame Request::frame_of(const Candidates& candidates, size_t rows) const {
  return {{candidates.boxes, rows * numbers_per_box(), DType::kFloat32},
          {candidates.scores, rows, DType::kFloat32},
          options_.class_agnostic ? std::nullopt : std::optional(ArrayView(candidates.labels, rows, DType::kInt32))};
}

Detections Request::no_detections(const ImageReport& report) const {
  return {.truncated = report.truncated,
          .dropped = report.dropped,
          .numbers_per_box = numbers_per_box(),
          .extras_per_box = shape_.extras,
          .keypoint_shape = options_.keypoint_shape.value_or(KeypointShape{}),
          .warnings = warnings_in(report.warnings)};
}

}  // namespace decoding

DetectShape shape_of(const DetectInput& input, const DetectOptions& options) {
  return decoding::Request(input, options).shape();
}

}  // namespace winnow
