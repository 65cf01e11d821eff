#include "winnow/warning.h"

#include <utility>

namespace winnow {
namespace {

/// The option and the message.
std::pair<const char*, const char*> words_for(WarningKind kind) {
  switch (kind) {
    case WarningKind::kExtraColumns:
      return {
          "class_count",
          "a score is above 1, so some columns that were read as classes are probably not; for a segment head give "
          "prototypes or set class_count, and for a pose head keypoint_shape. If all are classes, they are probably "
          "logits, and need a sigmoid first"};
    case WarningKind::kLogits:
      return {"activation",
              "a score is above 1, so the scores are probably logits; set activation to sigmoid or softmax"};
    case WarningKind::kEndToEnd:
      return {"layout", "the head has the shape of rows of finished detections; set layout to end_to_end"};
    case WarningKind::kRawHead:
      return {"layout",
              "the rows have thousands of columns, so this is probably a head of [B, 4+C, N]; set layout to yolov8"};
    case WarningKind::kFractions:
      return {"normalized",
              "the best boxes all lie within a pixel or two of the origin, so the coordinates are probably fractions; "
              "set normalized. For an undecoded YOLOX head, set layout to yolox instead"};
    case WarningKind::kPixels:
      return {"normalized",
              "the best boxes all lie far outside the image, so the coordinates are probably pixels; set normalized to "
              "false"};
    case WarningKind::kUndecoded:
      return {"layout",
              "the best boxes are all a few pixels wide and in the corner, so the head is probably undecoded; for "
              "YOLOX set layout to yolox"};
    case WarningKind::kDegrees:
      return {"", "angles are beyond a full turn, so they are probably degrees; convert them to radians"};
    case WarningKind::kRounding: break;
  }
  return {"", "float32 moves the coordinates by over 1% of their boxes' sides; subtract an origin from all boxes"};
}

}  // namespace

std::vector<Warning> warnings_in(WarningSet set) {
  std::vector<Warning> warnings;
  for (size_t number = 0; number < kNames<WarningKind>.size(); ++number) {
    if ((set >> number & 1) == 0) continue;
    const auto [option, message] = words_for(static_cast<WarningKind>(number));
    warnings.push_back({std::string(kNames<WarningKind>[number]), option, message});
  }
  return warnings;
}

}  // namespace winnow
