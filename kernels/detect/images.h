#pragma once

// The images of one call, on either device: where each one's head and size are, and the last stage, which looks up what
// NMS kept and maps it to the source image.

#include "common/padding.h"
#include "detect/head.h"
#include "detect/source_image.h"

namespace winnow::decoding {

/// What NMS kept of an image's candidates, best first.
struct Kept {
  const int64_t* rows;
  const float* boxes;
  const float* scores;
  uint32_t count;
};

struct Images {
  Head first;
  int64_t boxes_step, scores_step;  ///< In bytes, from one image to the next.
  /// A width and a height for each image, or with a stride of 0 for all. If its data is null, `size` stands for all.
  suppression::Column sizes;
  ImageSize size;  ///< Zeros if there is none, as is the next.
  ImageSize network;
  Resize resize;
  bool normalized;

  /// Zeros if there is none, or if it is not two positive whole numbers.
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

  WINNOW_SHARED Fit fit(const ImageSize& image) const { return {network.width != 0 ? network : image, image, resize}; }

  /// The host checks sizes that it can see. This is for those that only the device can.
  WINNOW_SHARED bool has_bad_size(size_t image) const {
    if (sizes.data == nullptr) return false;
    const ImageSize own = size_of(image);
    if (own.width == 0) return true;
    return first.format == BoxFormat::kCxcywha &&
           (network.width != 0 ? !fit(own).keeps_angles() : own.width != own.height);
  }

  WINNOW_SHARED Head head(size_t image) const {
    Head out = first;
    out.boxes.data = static_cast<const char*>(first.boxes.data) + static_cast<int64_t>(image) * boxes_step;
    out.scores.data = static_cast<const char*>(first.scores.data) + static_cast<int64_t>(image) * scores_step;
    const ImageSize unit = !normalized ? ImageSize{} : network.width != 0 ? network : size_of(image);
    out.scale_x = unit.width != 0 ? static_cast<float>(unit.width) : 1;
    out.scale_y = unit.width != 0 ? static_cast<float>(unit.height) : 1;
    return out;
  }

  /// Of an anchor that NMS refused.
  WINNOW_SHARED ImageStatus status_of(suppression::Fault fault) const {
    // The usual message would suggest a box_format, which this layout fixes.
    if (fault == suppression::Fault::kSwapped && first.layout == Layout::kEndToEnd) return ImageStatus::kSwappedInHead;
    return suppression::status_of(fault, first.format);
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

    const auto numbers = static_cast<uint32_t>(numbers_per_box(first.format));
    const ImageSize own = size_of(image);
    const auto map_boxes = [&](auto map) {
      for (uint32_t at = share.first; at < kept.count * numbers; at += share.step)
        out.boxes[first_row * numbers + at] = map(kept.boxes[at], at);
    };
    if (own.width == 0) {
      map_boxes([](float number, uint32_t /*at*/) { return number; });
    } else {
      map_boxes([numbers, to_image = fit(own)](float number, uint32_t at) {
        return to_image.undo(number, at % numbers, numbers == 5);
      });
    }

    if (first.extras == 0) return;
    const Plane plane = head(image).boxes;
    for (size_t at = share.first; at < size_t{kept.count} * first.extras; at += share.step) {
      const uint32_t anchor = candidates.anchors[kept.rows[at / first.extras]];
      out.extras[first_row * first.extras + at] =
          plane.at(anchor, first.first_extra + static_cast<uint32_t>(at % first.extras));
    }
  }
};

}  // namespace winnow::decoding
