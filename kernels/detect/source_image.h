#pragma once

// From the network's pixels back to those of the source image, on either device.

#include <cmath>

#include "common/order.h"
#include "winnow/detect.h"

namespace winnow::decoding {

/// How a source image was placed in the network's input.
class Fit {
 public:
  WINNOW_SHARED Fit(const ImageSize& network, const ImageSize& image, Resize resize) {
    const double even_gain = lesser(1.0 * network.width / image.width, 1.0 * network.height / image.height);
    const auto axis = [&](double room, double length) {
      switch (resize) {
        case Resize::kStretch: return Axis{room / length, 0, length};
        case Resize::kTopLeft: return Axis{even_gain, 0, length};
        case Resize::kLetterbox: break;
      }
      // Images are padded by whole pixels, and an odd one goes to the far side.
      return Axis{even_gain, floor((room - rint(length * even_gain)) / 2), length};
    };
    x_ = axis(network.width, image.width);
    y_ = axis(network.height, image.height);
  }

  WINNOW_SHARED bool keeps_angles() const { return x_.gain == y_.gain; }

  /// Number `which` of a box, in the image's pixels. Upright boxes are clipped to it.
  WINNOW_SHARED float undo(float number, uint32_t which, bool is_rotated) const {
    const Axis axis = which % 2 == 0 ? x_ : y_;
    if (is_rotated && which >= 2) return which == 4 ? number : static_cast<float>(number / axis.gain);
    const double place = (number - axis.padding) / axis.gain;
    return static_cast<float>(is_rotated ? place : lesser(greater(place, 0.0), axis.length));
  }

 private:
  struct Axis {
    double gain, padding, length;
  };

  Axis x_{}, y_{};
};

}  // namespace winnow::decoding
