#pragma once

// The pixels of a mask, on either device. Both make them as bands: a word holds 32 pixels of one column of a window,
// the topmost in its lowest bit, and the words of a band run from left to right.

#include <cmath>

#include "common/order.h"
#include "winnow/internal/head_map.h"

namespace winnow::masking {

inline constexpr int32_t kBandRows = 32;

WINNOW_SHARED size_t bands_of(const Window& window) { return divide_up<size_t>(window.height, kBandRows); }
WINNOW_SHARED size_t words_of(const Window& window) { return bands_of(window) * window.width; }

/// The first pixel at or past an edge of a box, on an axis of so many pixels.
WINNOW_SHARED int32_t pixel_from(float edge, int32_t pixels) {
  return edge > 0 ? static_cast<int32_t>(lesser<double>(ceilf(edge), pixels)) : 0;
}

/// The pixels of a box, which is xyxy. An empty window is all zeros but for its corner.
WINNOW_SHARED Window window_in(const ImageSize& image, const float* box) {
  const int32_t left = pixel_from(box[0], image.width);
  const int32_t top = pixel_from(box[1], image.height);
  const int32_t width = pixel_from(box[2], image.width) - left;
  const int32_t height = pixel_from(box[3], image.height) - top;
  return width > 0 && height > 0 ? Window{left, top, width, height} : Window{left, top, 0, 0};
}

/// A pixel's centre lies between two cells of the prototypes.
struct Sample {
  uint32_t cell, next;
  float fraction;
};

WINNOW_SHARED float blend(float from, float to, float fraction) { return from + (to - from) * fraction; }

/// One axis of a source image, on the prototypes.
struct Axis {
  double gain, pad;
  double cells_per_pixel;          ///< Of the network.
  uint32_t first_cell, last_cell;  ///< That the image touches.
  int32_t pixels;

  WINNOW_SHARED Sample sample(int32_t pixel) const {
    const double place = ((pixel + 0.5) * gain + pad) * cells_per_pixel - 0.5;
    const double held = lesser<double>(greater<double>(place, first_cell), last_cell);
    const auto cell = static_cast<uint32_t>(held);
    return {cell, lesser(cell + 1, last_cell), static_cast<float>(held - cell)};
  }
};

/// What the masks of one image are drawn from, and on.
struct Canvas {
  decoding::Prototypes prototypes;
  Axis x, y;

  WINNOW_SHARED Window window_of(const float* box) const { return window_in({x.pixels, y.pixels}, box); }
  WINNOW_SHARED size_t area() const { return static_cast<size_t>(x.pixels) * y.pixels; }
};

}  // namespace winnow::masking
