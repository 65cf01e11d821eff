#include "detect/options.h"

#include <algorithm>

#include "winnow/kernels/nms.h"

namespace winnow::decoding {
namespace {

void check_fits_layout(const DetectOptions& options) {
  const auto refuse_if = [&options](bool given, const char* name) {
    if (given) throw invalid_option(name, " makes no sense with layout ", to_string(options.layout));
  };
  if (options.layout != Layout::kBoxesScores) {
    refuse_if(options.activation != Activation::kNone, "activation");
    refuse_if(options.background_class.has_value(), "background_class");
    refuse_if(options.nms.box_format != NmsOptions().box_format && options.nms.box_format != format_of(options),
              "box_format");
  }
  if (options.layout == Layout::kEndToEnd) {
    refuse_if(options.multi_label, "multi_label");
    refuse_if(options.class_count.has_value(), "class_count");
  }
}

void check_fits_nms(const DetectOptions& options) {
  const NmsOptions& nms = options.nms;
  if (nms.return_keeper) throw invalid_option("return_keeper", " is for Nms; Detect gives each detection's anchor");
  if (!suppresses(options) && nms.method != NmsMethod::kGreedy)
    throw invalid_option("method", " ", to_string(nms.method), " makes no sense unless suppress is true");
  if (!options.class_agnostic) return;
  if (nms.max_per_class) throw invalid_option("max_per_class", " makes no sense with class_agnostic");
  if (std::any_of(nms.per_class.begin(), nms.per_class.end(),
                  [](const auto& own) { return own.iou_threshold.has_value(); }))
    throw invalid_argument("an iou_threshold per class makes no sense with class_agnostic").about("per_class");
  if (is_soft(nms.method) && !nms.per_class.empty())
    throw invalid_argument("a score_threshold per class makes no sense with class_agnostic and a soft method")
        .about("per_class");
}

}  // namespace

BoxFormat format_of(const DetectOptions& options) {
  switch (options.layout) {
    case Layout::kYolov8Obb: return BoxFormat::kCxcywha;
    case Layout::kEndToEnd: return BoxFormat::kXyxy;
    case Layout::kBoxesScores: return options.nms.box_format;
    case Layout::kYolov8:
    case Layout::kYolov5: break;
  }
  return BoxFormat::kCxcywh;
}

void check_options(const DetectOptions& options) {
  if (options.layout == Layout{}) throw invalid_option("layout", " is not set");
  checked(options.layout, "layout");
  checked(options.activation, "activation");
  checked(options.resize, "resize");
  check_fits_layout(options);
  check_fits_nms(options);
  NmsOptions nms = options.nms;
  nms.box_format = format_of(options);
  check(nms);
  if (options.class_count && *options.class_count < 1)
    throw invalid_option("class_count", " is ", *options.class_count, ", but must be at least 1");
}

}  // namespace winnow::decoding
