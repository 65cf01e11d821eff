#include "winnow/internal/layout.h"

#include <algorithm>

namespace winnow::decoding {
namespace {

void check_fits(const DetectOptions& options, const LayoutRule& rule) {
  const auto refuse_if = [&options](bool given, const char* name) {
    if (given) throw invalid_option(name, " makes no sense with layout ", to_string(options.layout));
  };
  const bool labelled = rule.scoring == Scoring::kLabelled;
  const BoxFormat format = options.nms.box_format;
  refuse_if(!rule.scores_apart && options.activation != Activation::kNone, "activation");
  refuse_if(!rule.scores_apart && options.background_class, "background_class");
  refuse_if(rule.fixes_box_format && format != NmsOptions().box_format && format != rule.box_format, "box_format");
  refuse_if(rule.coding == BoxCoding::kPriorDeltas && format == BoxFormat::kCxcywha, "box_format");
  refuse_if(labelled && options.multi_label, "multi_label");
  refuse_if(labelled && options.class_count, "class_count");
  refuse_if(rule.scoring != Scoring::kTimesObjectness && options.objectness_only, "objectness_only");
  refuse_if(has_cells(rule.coding) && options.normalized, "normalized");
  refuse_if(!has_cells(rule.coding) && !options.strides.empty(), "strides");
  refuse_if(rule.coding != BoxCoding::kPriorDeltas && !options.delta_weights.empty(), "delta_weights");
  refuse_if((rule.scores_apart || rule.coding != BoxCoding::kPlain) && options.keypoint_shape, "keypoint_shape");
}

}  // namespace

LayoutRule rule_of(Layout layout) {
  using enum BoxFormat;
  if (layout == Layout{}) throw invalid_option("layout", " is not set");
  switch (checked(layout, "layout")) {
    case Layout::kYolov8:
      return {.leading_columns = 4, .box_format = kCxcywh, .fixes_box_format = true, .channels_last = false};
    case Layout::kYolov8Obb:
      return {.leading_columns = 4, .box_format = kCxcywha, .fixes_box_format = true, .channels_last = false};
    case Layout::kYolov5:
      return {.scoring = Scoring::kTimesObjectness,
              .score_column = 4,
              .leading_columns = 5,
              .box_format = kCxcywh,
              .fixes_box_format = true};
    case Layout::kYolox:
      return {.scoring = Scoring::kTimesObjectness,
              .coding = BoxCoding::kCellOffsets,
              .score_column = 4,
              .leading_columns = 5,
              .box_format = kCxcywh,
              .fixes_box_format = true,
              .resize = Resize::kTopLeft};
    case Layout::kYolov8Strides:
      return {
          .coding = BoxCoding::kCellDistances, .scores_apart = true, .fixes_box_format = true, .channels_last = false};
    case Layout::kEndToEnd:
      return {
          .scoring = Scoring::kLabelled, .score_column = 4, .label_column = 5, .leading_columns = 6, .suppress = false};
    case Layout::kYolov7EndToEnd:
      return {.scoring = Scoring::kLabelled,
              .numbers_images = true,
              .first_box = 1,
              .score_column = 6,
              .label_column = 5,
              .leading_columns = 7,
              .fixes_box_format = true,
              .suppress = false};
    case Layout::kDetr:
      return {.scores_apart = true,
              .box_format = kCxcywh,
              .suppress = false,
              .activation = Activation::kSoftmax,
              .background_class = -1,
              .normalized = true,
              .resize = Resize::kStretch};
    case Layout::kRtdetr:
      return {.scores_apart = true,
              .box_format = kCxcywh,
              .suppress = false,
              .activation = Activation::kSigmoid,
              .multi_label = true,
              .normalized = true,
              .resize = Resize::kStretch,
              .max_output = 300};
    case Layout::kPriors: return {.coding = BoxCoding::kPriorDeltas, .scores_apart = true, .box_format = kCxcywh};
    case Layout::kBoxesScores: break;
  }
  return {.scores_apart = true};
}

DetectOptions resolved(DetectOptions options) {
  const LayoutRule rule = rule_of(options.layout);
  checked(options.activation, "activation");
  checked(options.resize, "resize");
  check_fits(options, rule);

  std::vector<std::string>& named = options.explicit_defaults;
  const auto fill_in = [&named]<class T>(const char* name, T& value, T own) {
    if (std::erase(named, name) == 0 && value == T{}) value = own;
  };
  fill_in("activation", options.activation, rule.activation);
  fill_in("multi_label", options.multi_label, rule.multi_label);
  fill_in("normalized", options.normalized, rule.normalized);
  fill_in("resize", options.resize, rule.resize);
  fill_in("box_format", options.nms.box_format, rule.box_format);
  if (!named.empty()) {
    throw invalid_option("explicit_defaults", " has '", named[0].substr(0, 100),
                         "'; choose from activation, multi_label, normalized, resize, box_format");
  }
  if (rule.fixes_box_format) options.nms.box_format = rule.box_format;
  if (!options.suppress) options.suppress = rule.suppress;
  if (!options.background_class) options.background_class = rule.background_class;
  if (!options.nms.max_output) options.nms.max_output = rule.max_output;
  if (!options.nms.score_threshold) options.nms.score_threshold = kDetectScoreThreshold;
  return options;
}

}  // namespace winnow::decoding
