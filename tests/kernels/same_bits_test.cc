// Answers have the same bits on every machine. The other tests compare with references that are compiled for the same
// machine, so these compare with digests that were recorded on x86-64. Record one anew only when an answer is meant to
// change: a failure prints it.
//
// The inputs must be the same everywhere too. So they are made here, without libm, and no call has two random
// arguments, since compilers evaluate arguments in different orders.

#include <array>
#include <bit>
#include <cstring>
#include <limits>
#include <sstream>

#include "kernels/nms_fixture.h"
#include "support/random.h"
#include "winnow/kernels/detect.h"
#include "winnow/kernels/reduce.h"

namespace winnow::testing {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr auto kNegativeNan = std::bit_cast<float>(0xFFC01234U);
constexpr auto kSignalingNan = std::bit_cast<float>(0x7FA00000U);

/// 64-bit FNV-1a over the lengths and bytes of arrays.
class Digest {
 public:
  void add(const auto&... arrays) { (add_array(std::as_bytes(std::span(arrays))), ...); }
  std::string hex() const { return (std::ostringstream() << std::hex << state_).str(); }

 private:
  void add_array(std::span<const std::byte> bytes) {
    mix(bytes.size());
    for (const std::byte byte : bytes) mix(static_cast<uint64_t>(byte));
  }
  void mix(uint64_t value) { state_ = (state_ ^ value) * 0x100000001B3; }

  uint64_t state_ = 0xCBF29CE484222325;
};

/// Now and then, in place of `value`, a number that processors treat differently.
float sometimes_special(Random& random, float value, int64_t one_in) {
  if (!random.one_in(one_in)) return value;
  return random.pick({0.0F, -0.0F, 0x1p-140F, kInfinity, -kInfinity, kNegativeNan, kSignalingNan});
}

/// Overlapping boxes near the origin, some of them invalid. Many have an edge at +0 or -0, on whose order the minimum
/// and maximum instructions of processors disagree.
std::vector<float> make_boxes(Random& random, size_t rows, BoxFormat format) {
  const float side = 50 + static_cast<float>(rows) / 4;
  std::vector<float> boxes;
  for (size_t row = 0; row < rows; ++row) {
    std::array<float, 5> box{};
    for (size_t axis = 0; axis < 2; ++axis) {
      box[axis] = random.one_in(8) ? random.pick({0.0F, -0.0F}) : random.between(-20, side);
      box[axis + 2] = random.between(5, 60);
      if (format == BoxFormat::kXyxy || format == BoxFormat::kYxyx) box[axis + 2] += box[axis];
    }
    box[4] = random.one_in(4) ? 0 : random.between(-7, 7);
    for (size_t i = 0; i < numbers_per_box(format); ++i) boxes.push_back(sometimes_special(random, box[i], 300));
  }
  return boxes;
}

/// Floats have fractions of full width. With `special`, a few are infinite or are NaNs of any sign and payload.
Tensor make_tensor(Random& random, DType dtype, const Shape& shape, bool special) {
  const size_t count = element_count(shape);
  const size_t width = size_of(dtype);
  const int fraction_bits = dtype == DType::kFloat64    ? 52
                            : dtype == DType::kFloat32  ? 23
                            : dtype == DType::kBFloat16 ? 7
                                                        : 10;
  const uint64_t sign = uint64_t{1} << (8 * width - 1);
  const uint64_t fraction = (uint64_t{1} << fraction_bits) - 1;
  const uint64_t top_exponent = (sign - 1) >> fraction_bits;

  Tensor tensor{dtype, shape, std::vector<std::byte>(count * width)};
  for (size_t i = 0; i < count; ++i) {
    uint64_t bits = random.bits();
    if (is_integer(dtype)) {
      if (dtype == DType::kInt64) bits = static_cast<uint64_t>(static_cast<int64_t>(bits) >> 16);  // So that sums fit.
    } else {
      uint64_t exponent = random.one_in(16) ? 0 : top_exponent / 2 + 6 - random.below(12);
      if (special && random.one_in(static_cast<int64_t>(count) / 4)) exponent = top_exponent;
      bits &= random.one_in(2) && (exponent == 0 || exponent == top_exponent) ? sign : sign | fraction;
      bits |= exponent << fraction_bits;
    }
    std::memcpy(&tensor.data[i * width], &bits, width);
  }
  return tensor;
}

class SameBits : public NmsOnEveryTarget {
 protected:
  /// Of frames in every format and metric, small enough and too large to be suppressed without the grid.
  std::string nms_digest(NmsMethod method, bool rotated) {
    using enum BoxFormat;
    Random random(1);
    Digest digest;
    for (const BoxFormat format : rotated ? std::vector{kCxcywha} : std::vector{kXyxy, kXywh, kCxcywh, kYxyx}) {
      for (const Metric metric : {Metric::kIou, Metric::kIos}) {
        for (const size_t rows : {70, is_soft(method) ? 400 : 3000}) {
          const std::vector<float> boxes = make_boxes(random, rows, format);
          std::vector<float> scores;
          std::vector<uint8_t> classes;
          for (size_t row = 0; row < rows; ++row) {
            const float score = random.one_in(8) ? 0.5F : random.between(0.01F, 1);
            scores.push_back(method == NmsMethod::kMergeWeighted ? score : sometimes_special(random, score, 50));
            classes.push_back(random.pick<uint8_t>({0, 200}));
          }
          const NmsResult result = run({boxes, scores, classes}, {.iou_threshold = 0.3F,
                                                                  .box_format = format,
                                                                  .invalid = InvalidRows::kRepair,
                                                                  .return_keeper = !is_soft(method),
                                                                  .metric = metric,
                                                                  .method = method,
                                                                  .return_overlap = !is_soft(method)});
          EXPECT_GT(result.indices.size(), rows / 20);
          digest.add(result.indices, result.keeper, result.boxes, result.scores, result.overlap,
                     std::array{result.dropped});
        }
      }
    }
    return digest.hex();
  }

  /// Of upright and rotated boxes, with the classes on either axis, and with one label or many.
  std::string detect_digest(Activation activation) {
    constexpr int64_t kAnchors = 301;
    constexpr int64_t kClasses = 21;
    Random random(2);
    Digest digest;
    for (const BoxFormat format : {BoxFormat::kXyxy, BoxFormat::kCxcywha}) {
      for (const bool channels_last : {false, true}) {
        for (const bool multi_label : {false, true}) {
          const std::vector<float> boxes = make_boxes(random, kAnchors, format);
          std::vector<float> logits(kAnchors * kClasses);
          for (float& logit : logits) logit = sometimes_special(random, random.between(-30, 3), 200);
          const DetectInput input{
              .head = {boxes, {1, kAnchors, static_cast<int64_t>(numbers_per_box(format))}},
              .scores = TensorView(logits, channels_last ? Shape{1, kAnchors, kClasses} : Shape{1, kClasses, kAnchors}),
              .image_sizes = {{1279, 1001}}};
          const DetectOptions options{.layout = Layout::kBoxesScores,
                                      .nms = {.box_format = format, .invalid = InvalidRows::kDrop},
                                      .multi_label = multi_label,
                                      .channels_last = channels_last,
                                      .activation = activation,
                                      .network_size = ImageSize{160, 160}};
          const Detections found = run_detect({{&input, &options}})[0].value()[0];
          EXPECT_GT(found.size(), 100);
          digest.add(found.boxes, found.scores, found.classes, found.indices, std::array{found.dropped});
        }
      }
    }
    return digest.hex();
  }

  /// Of every type, along short, long and strided lines.
  std::string reduce_digest(ReduceOp op) {
    using enum DType;
    Random random(3);
    Digest digest;
    for (const DType dtype : {kFloat32, kFloat16, kBFloat16, kFloat64, kInt32, kInt64, kUInt8}) {
      for (const Shape& shape : {Shape{40, 7}, Shape{5, 300}, Shape{2, 9001}, Shape{2, 130, 9}}) {
        for (const bool special : {false, true}) {
          ReduceOptions options{.op = op, .axis = 1};
          if (op == ReduceOp::kTopK) options.k = std::min<int64_t>(shape[1], 40);
          const ReduceResult result = run_reduce(make_tensor(random, dtype, shape, special), options);
          digest.add(result.values.value_or(Tensor()).data, result.indices.value_or(Tensor()).data);
        }
      }
    }
    return digest.hex();
  }
};
WINNOW_RUN_ON(SameBits, all_targets());

TEST_P(SameBits, NmsOfUprightBoxes) {
  EXPECT_EQ(nms_digest(NmsMethod::kGreedy, /*rotated=*/false), "a8d807c3eadf0bb2");
  EXPECT_EQ(nms_digest(NmsMethod::kMergeUnion, /*rotated=*/false), "149d5b633ac2d0fa");
  EXPECT_EQ(nms_digest(NmsMethod::kMergeWeighted, /*rotated=*/false), "d5b170586dffb76");
  EXPECT_EQ(nms_digest(NmsMethod::kSoftLinear, /*rotated=*/false), "2494d1d09b5aa205");
  EXPECT_EQ(nms_digest(NmsMethod::kSoftGaussian, /*rotated=*/false), "8cdb3c4dee5cda0a");
}

TEST_P(SameBits, NmsOfRotatedBoxes) {
  EXPECT_EQ(nms_digest(NmsMethod::kGreedy, /*rotated=*/true), "b3e778f2e9fe20af");
  EXPECT_EQ(nms_digest(NmsMethod::kSoftLinear, /*rotated=*/true), "ef65571efc36179b");
  EXPECT_EQ(nms_digest(NmsMethod::kSoftGaussian, /*rotated=*/true), "68f80abbe2727a3c");
}

TEST_P(SameBits, Detect) {
  EXPECT_EQ(detect_digest(Activation::kNone), "9ad34a6dac01c7cf");
  EXPECT_EQ(detect_digest(Activation::kSigmoid), "db6fdc63a77eaa45");
  EXPECT_EQ(detect_digest(Activation::kSoftmax), "54e14810101b4d88");
}

TEST_P(SameBits, Reductions) {
  EXPECT_EQ(reduce_digest(ReduceOp::kSum), "64b614bd3e77a710");
  EXPECT_EQ(reduce_digest(ReduceOp::kMean), "a9179a86816baae8");
  EXPECT_EQ(reduce_digest(ReduceOp::kMin), "b64f6c50a95d3bef");
  EXPECT_EQ(reduce_digest(ReduceOp::kMax), "a959c9ee971d902d");
  EXPECT_EQ(reduce_digest(ReduceOp::kArgMin), "17ef7163e86cd388");
  EXPECT_EQ(reduce_digest(ReduceOp::kArgMax), "2d39b42db07d34eb");
  EXPECT_EQ(reduce_digest(ReduceOp::kTopK), "e6e63b695d6f6731");
  EXPECT_EQ(reduce_digest(ReduceOp::kSoftmax), "34dd431f21896c72");
  EXPECT_EQ(reduce_digest(ReduceOp::kLogSumExp), "f081f2999597ad81");
}

}  // namespace
}  // namespace winnow::testing
