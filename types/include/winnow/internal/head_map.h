#pragma once

// Where each number of a head lies, for the kernels on either device and for the client that sifts. Not part of the
// public API.

#include <cstdint>
#include <vector>

#include "winnow/element.h"
#include "winnow/internal/layout.h"

namespace winnow::decoding {

inline constexpr uint32_t kNoClass = UINT32_MAX;
inline constexpr uint32_t kMostLevels = 8;
inline constexpr int64_t kMostPrototypes = 1024;

/// A tensor's elements as the numbers that they stand for.
template <class T>
struct Values {
  using Element = T;
  const T* elements;

  WINNOW_SHARED float of(T element) const { return static_cast<float>(widen(element)); }
  WINNOW_SHARED float operator[](int64_t index) const { return of(elements[index]); }
};

/// Of int8 too, whose bytes are in the order of uint8's once their top bit is flipped.
template <>
struct Values<uint8_t> {
  using Element = uint8_t;
  const uint8_t* elements;
  uint8_t flip;
  int32_t flipped_zero;
  float scale;

  WINNOW_SHARED float of(uint8_t element) const { return static_cast<float>((element ^ flip) - flipped_zero) * scale; }
  WINNOW_SHARED float operator[](int64_t index) const { return of(elements[index]); }
};

/// One image's part of a tensor, as anchors and channels.
struct Plane {
  const void* data;
  int64_t image_bytes;  ///< From one image to the next.
  int64_t anchor_stride, channel_stride;
  DType dtype;
  Quantization quantization;
  uint32_t tensor;  ///< Its place in the order of `for_each_tensor`.

  WINNOW_SHARED void skip_images(size_t count) {
    data = static_cast<const char*>(data) + static_cast<int64_t>(count) * image_bytes;
  }
  WINNOW_SHARED int64_t index(uint32_t anchor, uint32_t channel) const {
    return anchor * anchor_stride + channel * channel_stride;
  }

  /// Calls `visit` with the `Values` of the plane's type.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
  template <class Visit>
  WINNOW_SHARED auto with_values(Visit visit) const {
    if (dtype == DType::kFloat32) return visit(Values<float>{static_cast<const float*>(data)});
    if (dtype == DType::kFloat16) return visit(Values<Float16>{static_cast<const Float16*>(data)});
    if (dtype == DType::kBFloat16) return visit(Values<BFloat16>{static_cast<const BFloat16*>(data)});
    if (dtype == DType::kFloat64) return visit(Values<double>{static_cast<const double*>(data)});
    const uint8_t flip = dtype == DType::kInt8 ? 0x80 : 0;
    return visit(
        Values<uint8_t>{static_cast<const uint8_t*>(data), flip, quantization.zero_point + flip, quantization.scale});
  }

  WINNOW_SHARED float at(uint32_t anchor, uint32_t channel) const {
    return with_values([at = index(anchor, channel)](const auto& values) { return values[at]; });
  }
};

/// Consecutive anchors that lie in one tensor, or pair of them, and on one grid if the layout has grids.
struct Level {
  Plane boxes, scores;
  uint32_t first_anchor, anchors;
  uint32_t grid_width;
  float stride;
};

/// The channels of an anchor.
struct Columns {
  uint32_t first_box, angle;
  uint32_t bins;  ///< Of each side of a box.
  uint32_t score, label;
  uint32_t first_class, classes;  ///< With `Scoring::kLabelled` the score is the one class.
  uint32_t background;            ///< A class, or kNoClass.
  uint32_t first_extra, extras;   ///< None unless they are asked for.
  uint32_t first_keypoint, keypoints, numbers_per_keypoint;
};

/// Of masks. A cell is an anchor of the plane.
struct Prototypes {
  Plane plane;
  uint32_t count, columns, rows;
  uint32_t first_coefficient;  ///< A channel of the head.
};

struct HeadMap {
  size_t images = 0;
  uint32_t anchors = 0;
  uint32_t box_channels = 0, score_channels = 0;
  Scoring scoring{};
  Columns columns{};
  std::vector<Level> levels{};  ///< Of the first image. There is at least one.
  Plane priors{};               ///< All zeros without them, as is the next.
  Prototypes prototypes{};
  WarningSet warnings = 0;  ///< That the shapes alone deserve.
};

/// `options` are `resolved`. Throws unless the tensors fit them. It reads no elements.
HeadMap map_head(const DetectInput& input, const DetectOptions& options);

/// An anchor is no candidate if each stored class score is at or below the result, after being multiplied by its
/// objectness or, for a softmax, less a finite background's. NaN if there is no such number. `options` are `resolved`,
/// and no score at or below `floor` passes.
float stored_floor(float floor, const DetectOptions& options);

}  // namespace winnow::decoding
