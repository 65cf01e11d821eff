#pragma once

// From the bands that either device makes to masks in the caller's format.

#include <functional>
#include <span>
#include <string_view>

#include "common/stop.h"
#include "masks/request.h"

namespace winnow::masking {

/// Writes a window's pixels as bytes, in rows that are `stride` apart.
void unpack(const uint32_t* bands, const Window& window, uint8_t* first_pixel, size_t stride, StopMeter& meter);

/// Writes the masks of one call. Its arguments must outlive it.
class MaskWriter {
 public:
  /// Finds the windows, and makes room for the masks once `admit` has let them in. `holds_all_bands` is for a device
  /// that makes all masks at once.
  MaskWriter(const decoding::Request& request, std::span<Detections> images,
             const std::function<void(const MaskLoad&)>& admit, bool holds_all_bands);

  const Canvas& canvas(size_t image) const { return canvases_[image]; }
  Window window(size_t image, size_t row) const { return canvas(image).window_of(&images_[image].boxes[4 * row]); }

  MaskFormat format() const { return format_; }

  /// Counts the call's RLE as this long so far, which may be refused.
  void admit_rle(size_t bytes);

  /// `bands_of(row)` is called for each detection in turn. Without `admit`, threads may write different images at once.
  void write(size_t image, const std::function<const uint32_t*(size_t)>& bands_of, StopMeter& meter);

  /// In place of `write`: the finished RLE of each detection of all images.
  void write_rle(std::span<const std::string_view> texts);

 private:
  void admit_load() const;

  const std::span<Detections> images_;
  const std::function<void(const MaskLoad&)>& admit_;
  const MaskFormat format_;
  std::vector<Canvas> canvases_;
  MaskLoad load_;
  size_t rle_bytes_ = 0, admitted_rle_bytes_ = 0;
};

}  // namespace winnow::masking
