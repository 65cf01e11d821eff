// Which inputs skip the staging copy. The choice reads no memory, so this needs no GPU.

#include "common/direct_uploads.h"

#include <gtest/gtest.h>

#include "support/random.h"

namespace winnow::testing {
namespace {

constexpr size_t kLeast = DirectUploads::kLeastBytes;

class Uploads : public ::testing::Test {
 protected:
  ArrayView array(size_t offset, size_t bytes, DType dtype = DType::kFloat32) const {
    return {memory_.data() + offset, bytes / size_of(dtype), dtype};
  }

  void pin(size_t from, size_t to) {
    const auto begin = reinterpret_cast<uintptr_t>(memory_.data());
    pinned_[begin + to] = begin + from;
  }

  std::vector<std::byte> memory_ = std::vector<std::byte>(16 * kLeast);
  PinnedRanges pinned_;
};

TEST_F(Uploads, TheFramesOfTwoTensorsTakeTwo) {
  pin(0, memory_.size());
  std::vector<ArrayView> inputs;
  for (size_t frame = 0; frame < 32; ++frame)
    inputs.insert(inputs.end(), {array(frame * 16'000, 16'000), array(12 * kLeast + frame * 4096, 4000)});
  const DirectUploads direct(inputs, pinned_);
  EXPECT_EQ(direct.uploads().size(), 2);
  EXPECT_EQ(direct.offset_of(inputs[2]), 16'000);
  EXPECT_EQ(direct.offset_of(inputs[3]), 32 * 16'000 + 4096);
}

TEST_F(Uploads, OnlyAnInputThatGoesAloneIsCutToItsStripes) {
  pin(0, memory_.size());
  const std::vector inputs{array(0, 2 * kLeast), array(4 * kLeast, 2 * kLeast), array(4 * kLeast, 2 * kLeast)};
  std::vector<Stripes> stripes;
  for (const ArrayView& input : inputs) stripes.push_back({input.data, 8, kLeast / 2, kLeast});
  const DirectUploads direct(inputs, pinned_, stripes);
  ASSERT_EQ(direct.uploads().size(), 2);
  EXPECT_EQ(direct.uploads()[0].only.value().first, 8);
  EXPECT_FALSE(direct.uploads()[1].only) << "two calls share it, and each reads its own stripes";
}

TEST_F(Uploads, WhatIsSmallAloneOrNotWhollyPinnedIsStaged) {
  pin(0, 4 * kLeast);
  pin(4 * kLeast, 8 * kLeast);
  const std::vector<ArrayView> inputs{
      array(0, kLeast / 2),          array(kLeast, kLeast / 2),     array(4 * kLeast - kLeast / 2, kLeast / 2),
      array(4 * kLeast, kLeast / 2), array(7 * kLeast, 2 * kLeast), array(10 * kLeast, 2 * kLeast)};
  const DirectUploads direct(inputs, pinned_);
  EXPECT_EQ(direct.device_bytes(), 0);
  for (const ArrayView& input : inputs) EXPECT_EQ(direct.offset_of(input), std::nullopt);
}

TEST_F(Uploads, EveryInputArrivesWholeAndAlignedHoweverTheyOverlap) {
  Random random(1);
  for (std::byte& each : memory_) each = static_cast<std::byte>(random.bits());
  pin(0, 7 * kLeast + 3);
  pin(7 * kLeast + 3, 15 * kLeast);
  size_t uploaded = 0;
  for (int trial = 0; trial < 100; ++trial) {
    std::vector<ArrayView> inputs(random.below(40));
    for (ArrayView& input : inputs) {
      const size_t offset = random.below(14 * kLeast / 8) * 8 + random.pick({0, 0, 0, 1, 2, 4});
      input = array(offset, random.below(2 * kLeast), random.pick({DType::kFloat16, DType::kFloat32, DType::kInt64}));
    }
    const DirectUploads direct(inputs, pinned_);
    std::vector<std::byte> device(direct.device_bytes());
    for (const auto& [host, bytes, offset, only] : direct.uploads()) {
      ASSERT_LE(offset + bytes, device.size());
      std::copy_n(host, bytes, device.data() + offset);
    }
    for (const ArrayView& input : inputs) {
      const std::optional<size_t> offset = direct.offset_of(input);
      if (!offset) continue;
      ++uploaded;
      ASSERT_EQ(*offset % size_of(input.dtype), 0);
      ASSERT_TRUE(std::equal(device.data() + *offset, device.data() + *offset + input.bytes(),
                             static_cast<const std::byte*>(input.data)));
    }
  }
  EXPECT_GT(uploaded, 500);
}

}  // namespace
}  // namespace winnow::testing
