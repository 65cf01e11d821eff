#pragma once

// The images of one call, on either device: where each one's head and size are, and the last stage, which looks up what
// NMS kept and maps it to the source image.

#include <optional>

#include "common/padding.h"
#include "detect/head.h"
#include "detect/source_image.h"
#include "detect/suspicion.h"

namespace winnow::decoding {

/// What NMS kept of an image's candidates, best first.
struct Kept {
  const int64_t* rows;
  const float* boxes;
  const float* scores;
  uint32_t count;
};

/// The status for a label of kNoClass or kNoImage.
WINNOW_SHARED ImageStatus status_of_label(uint32_t label) {
  return label == kNoImage ? ImageStatus::kNoSuchImage : ImageStatus::kFractionalClass;
}

struct Images {
  Head first;           ///< The first level of the first image.
  const Level* levels;  ///< All of that image's, if there are several.
  uint32_t level_count;
  uint32_t level_anchors[kMostLevels];  // NOLINT(modernize-avoid-c-arrays): device code.
  /// A width and a height for each image, or with a stride of 0 for all. If its data is null, `size` stands for all.
  suppression::Column sizes;
  const Transform* transforms;  ///< One for each image. If null, `transform` stands for all.
  Transform transform;          ///< Zeros if there is none, as are the next two.
  ImageSize size;
  ImageSize network;
  Suspicion suspicion;
  Resize resize;
  bool normalized;
  bool clips;

  /// The source image's size. Zeros if there is none, or if it is not two positive whole numbers.
  WINNOW_SHARED ImageSize size_of(size_t image) const {
    if (sizes.data == nullptr) return size;
    const auto side = [&](int64_t which) {
      const auto value =
          element_as<double>(sizes.data, sizes.dtype, static_cast<int64_t>(image) * sizes.stride + which);
      return value >= 1 && value <= INT32_MAX && value == floor(value) ? static_cast<int32_t>(value) : 0;
    };
    const ImageSize read{side(0), side(1)};
    return read.width != 0 && read.height != 0 ? read : ImageSize{};
  }

  WINNOW_SHARED bool has_transforms() const { return transform.gain_x != 0; }

  /// Of an image that has a size or a transform.
  WINNOW_SHARED Fit fit(size_t image, const ImageSize& own) const {
    Fit out = has_transforms() ? Fit(transforms != nullptr ? transforms[image] : transform)
                               : Fit(network.width != 0 ? network : own, own, resize);
    if (clips) out.clip_to(own);
    return out;
  }

  /// The host checks sizes that it can see. This is for those that only the device can.
  WINNOW_SHARED bool has_bad_size(size_t image) const {
    if (sizes.data == nullptr) return false;
    const ImageSize own = size_of(image);
    if (own.width == 0) return true;
    return first.format == BoxFormat::kCxcywha && !has_transforms() &&
           (network.width != 0 ? !fit(image, own).keeps_angles() : own.width != own.height);
  }

  /// What the head's coordinates are multiplied by.
  WINNOW_SHARED float unit_of(size_t image, uint32_t axis) const {
    const ImageSize unit = !normalized ? ImageSize{} : network.width != 0 ? network : size_of(image);
    return unit.width != 0 ? static_cast<float>(axis == 0 ? unit.width : unit.height) : 1;
  }

  /// Turns a copy of `first` into another level or image.
  WINNOW_SHARED void point(Head& head, size_t image, uint32_t level) const {
    head.level = level > 0 ? levels[level] : first.level;
    head.priors = first.priors;
    head.level.boxes.skip_images(image);
    head.level.scores.skip_images(image);
    head.priors.skip_images(image);
    head.image = static_cast<uint32_t>(image);
    head.scale_x = unit_of(image, 0);
    head.scale_y = unit_of(image, 1);
  }

  /// The status for an anchor that NMS refused.
  WINNOW_SHARED ImageStatus status_of(suppression::Fault fault) const {
    const ImageStatus status = suppression::status_of(fault, first.format);
    // The usual message would suggest xywh, which no such head has.
    const bool blames_layout = first.scoring == Scoring::kLabelled || first.coding != BoxCoding::kPlain;
    return status == ImageStatus::kSwappedCorners && blames_layout ? ImageStatus::kSwappedInHead : status;
  }

  /// The clues of the detection at `place`, or 0 if it is not among the kSuspectDetections best.
  WINNOW_SHARED uint32_t clues_at(size_t image, const Kept& kept, uint32_t place) const {
    if (place >= lesser(kept.count, kSuspectDetections)) return 0;
    const bool is_rotated = first.format == BoxFormat::kCxcywha;
    return clues_of(kept.boxes + size_t{place} * (is_rotated ? 5 : 4), is_rotated, kept.scores[place],
                    unit_of(image, 0), unit_of(image, 1));
  }

  /// Writes an image's detections to the rows of `out` from `first_row` on.
  WINNOW_SHARED void write_detections(size_t image, const Candidates& candidates, const Kept& kept,
                                      const PaddedOutputs& out, size_t first_row, Share share) const {
    for (uint32_t place = share.first; place < kept.count; place += share.step) {
      const int64_t row = kept.rows[place];
      const uint32_t anchor = candidates.anchors[row];
      const int32_t label = candidates.labels[row];
      const float score = kept.scores[place];
      out.indices[first_row + place] = anchor;
      out.scores[first_row + place] = score;
      if (out.classes != nullptr) out.classes[first_row + place] = label;
    }

    write_boxes(image, kept, out.boxes, first_row, share.reversed());

    const Columns& columns = first.columns;
    copy_columns(image, candidates, kept, columns.first_extra, columns.extras, out.extras, first_row, share,
                 [](float number, uint32_t /*column*/) { return number; });
    if (columns.keypoints == 0) return;
    const std::optional<Fit> to_image = fit_if_any(image);
    copy_columns(image, candidates, kept, columns.first_keypoint, columns.keypoints * columns.numbers_per_keypoint,
                 out.keypoints, first_row, share, [&](float number, uint32_t column) {
                   const uint32_t axis = column % columns.numbers_per_keypoint;
                   if (axis == 2 || std::isnan(number)) return number;
                   const float place = number * unit_of(image, axis);
                   return to_image ? to_image->undo_place(place, axis) : place;
                 });
  }

 private:
  WINNOW_SHARED std::optional<Fit> fit_if_any(size_t image) const {
    const ImageSize own = size_of(image);
    if (own.width == 0 && !has_transforms()) return std::nullopt;
    return fit(image, own);
  }

  WINNOW_SHARED void write_boxes(size_t image, const Kept& kept, float* out, size_t first_row, Share share) const {
    const bool is_rotated = first.format == BoxFormat::kCxcywha;
    const uint32_t numbers = is_rotated ? 5 : 4;
    if (share.first >= kept.count * numbers) return;
    const std::optional<Fit> to_image = fit_if_any(image);
    for (uint32_t at = share.first; at < kept.count * numbers; at += share.step) {
      const float number = kept.boxes[at];
      out[first_row * numbers + at] = to_image ? to_image->undo(number, at % numbers, is_rotated) : number;
    }
  }

  /// Writes `convert(number, column)` for `count` columns of each detection. Only a head in one tensor has such
  /// columns, so its first level reaches all anchors.
  template <class Convert>
  WINNOW_SHARED void copy_columns(size_t image, const Candidates& candidates, const Kept& kept, uint32_t first_column,
                                  uint32_t count, float* out, size_t first_row, Share share, Convert convert) const {
    if (count == 0) return;
    Plane plane = first.level.boxes;
    plane.skip_images(image);
    for (size_t at = share.first; at < size_t{kept.count} * count; at += share.step) {
      const auto column = static_cast<uint32_t>(at % count);
      out[first_row * count + at] =
          convert(plane.at(candidates.anchors[kept.rows[at / count]], first_column + column), column);
    }
  }
};

}  // namespace winnow::decoding
