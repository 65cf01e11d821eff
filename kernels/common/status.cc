#include "common/status.h"

#include <algorithm>

namespace winnow {
namespace {

/// `row` is the caller's word for a row, and `whole_class` says what a class must be.
Error status_error(ImageStatus status, int64_t detail, const char* row, const char* whole_class) {
  const auto refused = [&](const auto&... cause) { return invalid_argument(cause...).in_row(row, detail); };
  const auto mendable = [&](const auto&... cause) { return refused(cause...).about("invalid"); };
  constexpr const char* kMayDrop = "; set invalid to drop to leave such rows out";
  constexpr const char* kSwapped = "the corners are swapped (x2 < x1 or y2 < y1)";
  constexpr const char* kMayRepair = "set invalid to repair or drop";
  switch (status) {
    case ImageStatus::kNanScore: return mendable("the score is NaN", kMayDrop);
    case ImageStatus::kNotFinite: return mendable("a coordinate is not finite", kMayDrop);
    case ImageStatus::kTooFar: return mendable("a coordinate is beyond 1e9", kMayDrop);
    case ImageStatus::kSwappedCorners:
      return mendable(kSwapped, ". Are the boxes xywh? If so, set box_format; if not, ", kMayRepair);
    case ImageStatus::kSwappedInHead:
      return mendable(kSwapped, "; check the layout and its box_format, or ", kMayRepair);
    case ImageStatus::kNegativeSize: return mendable("the width or height is negative; ", kMayRepair);
    case ImageStatus::kImprecise:
      return refused(
          "float32 would move a coordinate beyond 1e5 by over 1% of the box's side; subtract an origin from all boxes");
    case ImageStatus::kFractionalClass: return refused("the class is not ", whole_class);
    case ImageStatus::kNoWeight:
      return refused(
                 "merge_weighted and fuse need positive, finite scores; a score_threshold of 0 leaves out those that "
                 "are not positive")
          .about("score_threshold");
    case ImageStatus::kPastCapacity:
      return Error(Code::kResourceExhausted,
                   concat(detail, " candidates are more than the capacity; raise it, or set max_candidates within it"))
          .about("capacity");
    case ImageStatus::kBadCount:
      return invalid_argument("the count is ", detail, ", but must be from 0 to the rows of a frame");
    case ImageStatus::kBadImageSize:
      return invalid_argument("the size must be two positive whole numbers, and must not stretch rotated boxes");
    case ImageStatus::kNoSuchImage:
      return refused("the row's first number is not that of an image; give a size or a transform for each image");
    case ImageStatus::kOk: break;
  }
  return invalid_argument("unknown status ", static_cast<int>(status));
}

/// Throws the error that a blocking call would have met first. `turn` orders the statuses as that call checks them.
/// Only a padded call can be past its capacity, so that status comes last.
template <class Turn>
void check_status(std::span<const ImageStatus> status, std::span<const int64_t> details, const char* image,
                  Error (*error_of)(ImageStatus, int64_t), Turn turn) {
  if (status.size() != details.size()) throw invalid_argument("the status and the details differ in length");
  const auto first = std::ranges::min_element(status, {}, [&](ImageStatus each) {
    return each == ImageStatus::kOk ? 4 : each == ImageStatus::kPastCapacity ? 3 : turn(each);
  });
  if (first == status.end() || *first == ImageStatus::kOk) return;
  const auto index = first - status.begin();
  throw error_of(*first, details[index]).in_frame(image, index);
}

}  // namespace

Error nms_error(ImageStatus status, int64_t detail) { return status_error(status, detail, "row", "a whole number"); }

Error detect_error(ImageStatus status, int64_t detail) {
  return status_error(status, detail, "anchor",
                      "a whole number in [0, 2^31); check the layout, which is yolov8 for a head of [B, 4+C, N]");
}

void check_nms_status(std::span<const ImageStatus> status, std::span<const int64_t> details) {
  check_status(status, details, "frame", nms_error, [](ImageStatus /*each*/) { return 0; });
}

void check_detect_status(std::span<const ImageStatus> status, std::span<const int64_t> details) {
  // The blocking call checks all sizes, then decodes all images, and then suppresses.
  check_status(status, details, "image", detect_error, [](ImageStatus each) {
    return each == ImageStatus::kBadImageSize                                           ? 0
           : each == ImageStatus::kFractionalClass || each == ImageStatus::kNoSuchImage ? 1
                                                                                        : 2;
  });
}

}  // namespace winnow
