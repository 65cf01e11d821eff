#pragma once

// The named synthetic inputs of winnow-bench and winnow-loadgen. They follow the same distributions as those of
// bench/peers/workloads.py, with other random numbers.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "winnow/detect.h"
#include "winnow/nms.h"
#include "winnow/reduce.h"

namespace winnow::workloads {

struct Scene {
  std::vector<float> boxes, scores;
  std::vector<int32_t> classes;
  BoxFormat format = BoxFormat::kXyxy;

  NmsFrame frame(bool with_classes) const {
    return {boxes, scores, with_classes ? std::optional<ArrayView>(classes) : std::nullopt};
  }
};

/// Those that the published figures are of, such as "detector-1000".
const std::vector<std::string>& named_scenes();

/// KIND-N, for sparse, uniform, detector, aerial, chain, pile or rotated (detector, with angles), and any N. Nothing
/// for another name.
std::optional<Scene> make_scene(const std::string& name, uint64_t seed);

struct Reduction {
  Tensor input;
  ReduceOptions options;
};

/// OP-SHAPE, such as "softmax-64x1000": normal float32 numbers, reduced along the last axis; topk takes the best 5.
/// Nothing for another name.
std::optional<Reduction> make_reduction(const std::string& name, uint64_t seed);

struct Head {
  Tensor tensor;
  DetectOptions options;
  std::optional<Tensor> prototypes{};
  std::vector<ImageSize> image_sizes{};

  DetectInput input() const { return {.head = tensor, .image_sizes = image_sizes, .prototypes = prototypes}; }
};

/// yolov8-N, or yolov8-BxN for B images: 80 classes, and one anchor in 28 on an object, as in detector-N/28.
/// segment-N: a 1920 x 1080 image at 640 x 640, with N objects of 20 to 140 network pixels, and their masks as RLE.
/// Nothing for another name.
std::optional<Head> make_head(const std::string& name, uint64_t seed);

Tensor normal_tensor(const Shape& shape, uint64_t seed);

}  // namespace winnow::workloads
