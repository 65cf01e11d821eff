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
      // Images are padded by whole pixels, and an odd one goes to the far side.
      const auto padding = [room](double pixels) { return floor((room - pixels) / 2); };
      const double pixels = rint(length * even_gain);
      switch (resize) {
        case Resize::kStretch: return Axis{room / length, 0};
        case Resize::kTopLeft: return Axis{even_gain, 0};
        case Resize::kUltralytics: return Axis{greater(pixels, 1.0) / length, padding(greater(pixels, 1.0))};
        case Resize::kLetterbox: break;
      }
      return Axis{even_gain, padding(pixels)};
    };
    x_ = axis(network.width, image.width);
    y_ = axis(network.height, image.height);
    keeps_angles_ = x_.gain == y_.gain || resize == Resize::kUltralytics;
  }

  WINNOW_SHARED explicit Fit(const Transform& given)
      : x_{given.gain_x, given.pad_x}, y_{given.gain_y, given.pad_y}, keeps_angles_(given.gain_x == given.gain_y) {}

  /// Whether both axes have one gain, but for the rounding of the image's sides to whole pixels.
  WINNOW_SHARED bool keeps_angles() const { return keeps_angles_; }

  Transform transform() const { return {x_.gain, y_.gain, x_.padding, y_.padding}; }

  WINNOW_SHARED void clip_to(const ImageSize& image) { x_.most = image.width, y_.most = image.height; }

  /// An x in the image's pixels, or for an odd `which` a y.
  WINNOW_SHARED float undo_place(float number, uint32_t which) const {
    const Axis axis = which % 2 == 0 ? x_ : y_;
    const double place = (number - axis.padding) / axis.gain;
    return static_cast<float>(axis.most == 0 ? place : lesser(greater(place, 0.0), axis.most));
  }

  /// Maps number `which` of a box to the source image.
  WINNOW_SHARED float undo(float number, uint32_t which, bool is_rotated) const {
    if (!is_rotated || which < 2) return undo_place(number, which);
    return which == 4 ? number : static_cast<float>(number / (which == 2 ? x_.gain : y_.gain));
  }

 private:
  struct Axis {
    double gain, padding;
    double most = 0;  ///< 0 if places are not clipped.
  };

  Axis x_{}, y_{};
  bool keeps_angles_;
};

}  // namespace winnow::decoding
