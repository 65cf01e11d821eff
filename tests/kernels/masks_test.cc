// Masks of one box over prototypes that are made for the case. tests/python/answers compares masks with a reference.

#include "kernels/targets.h"
#include "support/random.h"

namespace winnow::testing {
namespace {

constexpr int32_t kSide = 600;  // Of the network, and of its one prototype.

class InstanceMasks : public OnEveryTarget {
 protected:
  /// For boxes in the network's pixels.
  void describe(const std::vector<std::array<float, 4>>& boxes, ImageSize image) {
    rows_.clear();
    for (const auto& [x1, y1, x2, y2] : boxes) rows_.insert(rows_.end(), {x1, y1, x2, y2, 0.9F, 0, 1});
    input_ = {.head = {rows_, {1, std::ssize(boxes), 7}},
              .image_sizes = {image},
              .prototypes = TensorView(cells_, {1, 1, kSide, kSide})};
  }

  Masks masks_as(MaskFormat format) {
    options_.masks = format;
    return run_detect({{&input_, &options_}})[0].value().at(0).masks.value();
  }

  std::vector<float> rows_;
  std::vector<float> cells_ = std::vector<float>(size_t{kSide} * kSide, 1);
  DetectInput input_;
  DetectOptions options_{
      .layout = Layout::kEndToEnd, .network_size = ImageSize{kSide, kSide}, .resize = Resize::kStretch};
};
WINNOW_RUN_ON(InstanceMasks, all_targets());

/// A pixel at a time, down the columns of a dense mask.
std::string naive_rle(const uint8_t* pixels, const ImageSize& image) {
  std::vector<int64_t> runs{0};
  for (int64_t at = 0; at < int64_t{image.width} * image.height; ++at) {
    if (pixels[at % image.height * image.width + at / image.height] == runs.size() % 2) runs.push_back(0);
    ++runs.back();
  }
  std::string text;
  for (size_t i = 0; i < runs.size(); ++i) {
    int64_t left = runs[i] - (i > 2 ? runs[i - 2] : 0);
    for (bool more = true; more;) {
      const int64_t low = left & 31;
      left >>= 5;
      more = left != (low >= 16 ? -1 : 0);
      text.push_back(static_cast<char>('0' + low + (more ? 32 : 0)));
    }
  }
  return text;
}

TEST_P(InstanceMasks, RleIsThatOfTheDenseMaskFromNoiseToNothing) {
  Random random(19);
  for (const float share_on : {0.0F, 0.0005F, 0.5F, 0.9995F, 1.0F}) {
    for (float& cell : cells_) cell = random.between(0, 1) < share_on ? 1 : -1;
    for (const ImageSize& image : {ImageSize{600, 64}, ImageSize{530, 75}, ImageSize{2, 1}}) {
      SCOPED_TRACE(concat(share_on, " on, ", image.width, " x ", image.height));
      describe({{0, 0, 600, 600}, {7, 0, 590, 600}, {7, 300, 600, 600}, {0, 0, 300, 300}, {9, 9, 9, 9}}, image);
      const Masks dense = masks_as(MaskFormat::kDense);
      const std::vector<std::string> rle = masks_as(MaskFormat::kRle).rle;
      ASSERT_EQ(rle.size(), 5);
      for (size_t i = 0; i < rle.size(); ++i)
        EXPECT_TRUE(rle[i] == naive_rle(&dense.pixels[i * image.width * image.height], image)) << "mask " << i;
    }
  }
}

TEST_P(InstanceMasks, ManyAndLargeOnesAreTheCpus) {
  if (is_padded()) GTEST_SKIP() << "padded calls give no RLE";
  Random random(21);
  for (int row = 0; row < kSide; ++row) {
    for (int column = 0; column < kSide; ++column)
      cells_[row * kSide + column] = static_cast<float>(std::sin(column * 0.05) + std::cos(row * 0.03));
  }
  options_.nms.max_output = 2000;
  // On both sides of the counts and sizes for which the GPU makes RLE without first asking the host.
  for (const auto& [count, side] : {std::pair{1024, 600}, {1025, 600}, {3, 20'000}, {40, 20'000}, {300, 5}}) {
    std::vector<std::array<float, 4>> boxes;
    for (int i = 0; i < count; ++i) {
      const float x = random.between(0, 500);
      const float y = random.between(0, 500);
      boxes.push_back({x, y, x + random.between(0, 100), y + random.between(0, 100)});
    }
    describe(boxes, {side, side});
    const Masks masks = masks_as(MaskFormat::kRle);
    EXPECT_EQ(masks.rle.size(), count);
    EXPECT_TRUE(masks == detect(cpu(), {&input_, &options_})[0].masks) << count << " at " << side;
  }
}

TEST_P(InstanceMasks, ResidentRleIsMadeBeforeTheOnlyWait) {
  if (kind() != Target::Kind::kCudaResident || is_padded()) GTEST_SKIP() << "other calls upload for their masks";
  describe({{0, 0, 600, 600}, {10, 10, 200, 90}}, {1920, 1080});
  int launches_when_admitted = 0;
  const auto admit = [&](const MaskLoad&) { launches_when_admitted = cuda().last_batch().launches; };
  EXPECT_EQ(run_detect({{&input_, &options_, {}, admit}})[0].value().at(0).masks.value().rle.size(), 2);
  EXPECT_EQ(launches_when_admitted, cuda().last_batch().launches);

  const auto refuse = [](const MaskLoad&) { throw Error(Code::kResourceExhausted, "too large"); };
  const std::vector<DetectOutcome> outcomes = run_detect({{&input_, &options_, {}, refuse}, {&input_, &options_}});
  EXPECT_THAT([&] { outcomes[0].value(); }, Fails(Code::kResourceExhausted, "too large"));
  EXPECT_TRUE(outcomes[1].value() == detect(cpu(), {&input_, &options_}));
}

TEST_P(InstanceMasks, PinnedTensorsGiveTheSameThoughOnlyPartsGoUp) {
  if (kind() != Target::Kind::kCuda) GTEST_SKIP() << "only these calls upload";
  constexpr int64_t kAnchors = 2000;
  constexpr int64_t kChannels = 4 + 2 + 3;
  Random random(20);
  std::vector<float> memory(size_t{1} << 18);
  const PinnedMemory pinned(memory.data(), memory.size() * sizeof(float));
  const DetectInput input{.head = {std::span(memory).first(2 * kChannels * kAnchors), {2, kChannels, kAnchors}},
                          .image_sizes = {{900, 500}},
                          .prototypes = TensorView(std::span(memory).last(2 * 3 * 120 * 120), {2, 3, 120, 120})};
  for (int round = 0; round < 8; ++round) {
    for (float& number : memory) number = random.between(-1, 0.2F);
    for (int64_t object = 0; object < 6; ++object) {
      const std::array box{random.between(0, 600), random.between(200, 400), 90.0F, random.between(1, 90), 0.9F};
      for (int64_t i = 0; i < 5; ++i) memory[(object % 2 * kChannels + i) * kAnchors + object] = box[i];
    }
    DetectInput given = input;
    if (round % 2 == 1) given.prototypes->shape = {2, 120, 120, 3};
    const DetectOptions options{.layout = Layout::kYolov8,
                                .network_size = ImageSize{kSide, kSide},
                                .return_extras = round >= 6,
                                .prototypes_channels_last = round % 2 == 1};
    EXPECT_TRUE(run_detect({{&given, &options}})[0].value() == detect(cpu(), {&given, &options})) << "round " << round;
  }
}

TEST_P(InstanceMasks, HugeOnesCanBeStoppedAndTheContextGoesOn) {
  if (is_padded() || kind() == Target::Kind::kCudaResident) GTEST_SKIP() << "the host's calls cover it";
  describe({{0, 0, 600, 600}}, {60'000, 60'000});
  bool has_begun = false;
  const DetectTask task{&input_, &options_, {}, [&](const MaskLoad&) { has_begun = true; }};
  const StopCheck stop = [&] { return has_begun; };
  EXPECT_THAT(
      [&] {
        return kind() == Target::Kind::kCpu ? detect(cpu(), task, stop) : detect(cuda(), {&task, 1}, stop)[0].value();
      },
      Fails(Code::kCancelled, "stopped"));
  describe({{0, 0, 600, 600}}, {3, 3});
  EXPECT_THAT(masks_as(MaskFormat::kRle).rle, ::testing::ElementsAre("09"));
}

}  // namespace
}  // namespace winnow::testing
