// Frames too large for the reference, whose answers follow from how they are built. Many of them defeat pruning.

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "kernels/nms_fixture.h"
#include "support/scenes.h"

namespace winnow::testing {
namespace {

constexpr size_t kMillion = 1'000'000;

std::vector<Target> best_cpu_and_cuda() {
  const std::vector<Target> targets = all_targets();
  return {targets.front(), {Target::Kind::kCuda}, padded_targets().back()};
}

class NmsLarge : public NmsOnEveryTarget {
 protected:
  void expect_kept(const Scene& scene, const NmsOptions& options, const std::vector<int64_t>& rows) {
    EXPECT_TRUE(run(scene.frame(), options).indices == rows);
  }
};
WINNOW_RUN_ON(NmsLarge, best_cpu_and_cuda());

std::vector<int64_t> every(int64_t step, size_t count) {
  std::vector<int64_t> rows(count);
  for (size_t i = 0; i < count; ++i) rows[i] = static_cast<int64_t>(i) * step;
  return rows;
}

Scene identical(size_t rows) {
  Scene scene;
  while (scene.size() < rows) scene.add(10, 10, 50, 50, 1);
  return scene;
}

/// Scene-wide slivers, which are all kept. If the first half are `upright`, no shape of cell parts them.
Scene slivers(size_t rows, size_t upright) {
  Scene scene;
  while (scene.size() < rows) {
    const auto at = static_cast<float>(scene.size());
    scene.size() < upright ? scene.add(at, 0, at + 1, 1e7F, 1) : scene.add(0, at, 1e7F, at + 1, 1);
  }
  return scene;
}

TEST_P(NmsLarge, TilesThatDoNotTouchKeepWhatEachKeepsAlone) {
  Random random(3);
  Scene scene;
  std::vector<int64_t> keeper;
  for (int tile = 0; tile < 500; ++tile) {
    Scene part = clusters(random, 1000, 5);
    const std::array origin{tile % 25 * 1100, tile / 25 * 1100};
    for (size_t i = 0; i < part.boxes.size(); ++i) part.boxes[i] += static_cast<float>(origin[i % 2]);
    for (const int64_t row : reference_nms(part, {.return_keeper = true}).keeper)
      keeper.push_back(row + std::ssize(scene));
    scene.boxes.insert(scene.boxes.end(), part.boxes.begin(), part.boxes.end());
    scene.scores.insert(scene.scores.end(), part.scores.begin(), part.scores.end());
  }
  // Scene-sized boxes among the small ones. The better one suppresses only the other.
  keeper.insert(keeper.end(), 2, std::ssize(scene));
  scene.add(-1000, -1000, 30000, 30000, 0.9F);
  scene.add(-1000, -1000, 30000, 29000, 0.1F);

  std::vector<int64_t> kept = every(1, scene.size());
  std::erase_if(kept, [&](int64_t row) { return keeper[row] != row; });
  std::stable_sort(kept.begin(), kept.end(), [&](int64_t a, int64_t b) { return scene.scores[a] > scene.scores[b]; });
  EXPECT_TRUE(run(scene.frame(), {.return_keeper = true}) == (NmsResult{.indices = kept, .keeper = keeper}));
  expect_kept(scene, {}, kept);
}

TEST_P(NmsLarge, ThresholdZeroAmongBoxesOfEveryScale) {
  Random random(4);
  Scene scene = clusters(random, 40'000, 10);
  for (int i = 0; i < 20; ++i)
    scene.add(0, 0, random.between(100, 2000), random.between(100, 2000), random.between(0, 0.9F));
  const NmsOptions options{.iou_threshold = 0, .return_keeper = true};
  EXPECT_TRUE(run(scene.frame(), options) == reference_nms(scene, options));
}

TEST_P(NmsLarge, AMillionIdenticalBoxes) {
  const Scene scene = identical(kMillion);
  EXPECT_TRUE(run(scene.frame(), {.return_keeper = true}) == (NmsResult{.indices = {0}, .keeper = every(0, kMillion)}));
  expect_kept(scene, {.iou_threshold = 1}, every(1, kMillion));
}

TEST_P(NmsLarge, AHundredThousandClassesInOnePlace) {
  Scene scene = identical(300'000);
  for (size_t row = 0; row < scene.size(); ++row) scene.classes.push_back(static_cast<int64_t>(row / 3));
  expect_kept(scene, {}, every(3, 100'000));
  expect_kept(scene, {.iou_threshold = 1, .max_per_class = 1}, every(3, 100'000));
}

TEST_P(NmsLarge, AChainOfAHundredThousand) { expect_kept(chain(100'000), {}, every(2, 50'000)); }

TEST_P(NmsLarge, AMillionBoxesInShuffledChainsAreConnected) {
  constexpr int64_t kLength = 50'000;
  Random random(5);
  std::vector<int64_t> places = every(1, kMillion);
  for (size_t left = places.size(); left > 1; --left) std::swap(places[left - 1], places[random.below(left)]);
  Scene scene;
  std::vector<int64_t> best_rows(kMillion / kLength, -1);
  NmsResult expected;
  for (const int64_t place : places) {
    const std::array at{static_cast<float>(place % kLength * 2), static_cast<float>(place - place % kLength)};
    int64_t& best = best_rows[place / kLength];
    if (best < 0) {
      expected.indices.push_back(best = std::ssize(scene));
      expected.boxes.insert(expected.boxes.end(), {0, at[1], 2 * kLength + 6, at[1] + 8});
      expected.scores.push_back(1);
    }
    expected.keeper.push_back(best);
    scene.add(at[0], at[1], at[0] + 8, at[1] + 8, 1);
  }
  EXPECT_TRUE(run(scene.frame(), {.return_keeper = true, .method = NmsMethod::kMergeConnected}) == expected);
}

TEST_P(NmsLarge, APileIsConnected) { expect_kept(identical(100'000), {.method = NmsMethod::kMergeConnected}, {0}); }

TEST_P(NmsLarge, SoftNmsOfManyGroups) {
  Scene scene;
  for (int64_t pair = 0; pair < 50'000; ++pair) {
    const std::array at{static_cast<float>(pair % 250 * 20), static_cast<float>(pair - pair % 250)};
    for (const float score : {1.0F, 0.5F}) scene.add(at[0], at[1], at[0] + 8, at[1] + (score == 1 ? 8 : 6), score);
  }
  const NmsResult result = run(scene.frame(), {.method = NmsMethod::kSoftLinear});
  ASSERT_EQ(result.indices.size(), scene.size());
  for (int64_t pair = 0; pair < 50'000; ++pair) {
    ASSERT_EQ(result.indices[pair], 2 * pair);
    ASSERT_EQ(result.indices[50'000 + pair], 2 * pair + 1);
    ASSERT_EQ(result.scores[50'000 + pair], 0.125F);
  }
}

TEST_P(NmsLarge, LongThinBoxes) {
  for (const size_t upright : {0, 20'000, 40'000}) expect_kept(slivers(40'000, upright), {}, every(1, 40'000));
}

TEST_P(NmsLarge, EndlessWorkCanBeStoppedAndTheContextGoesOn) {
  if (is_padded()) GTEST_SKIP() << "a call that does not wait cannot be stopped";
  const Scene scene = slivers(4 * kMillion, 2 * kMillion);
  int asked = 0;
  EXPECT_THAT([&] { run(scene.frame(), {.return_keeper = true}, [&] { return ++asked > 20; }); },
              Fails(Code::kCancelled, "stopped"));
  expect_kept(chain(100'000), {}, every(2, 50'000));
}

TEST(NmsOnTheCpu, AsksWhetherToStopHoweverTheWorkIsSpread) {
  // Few rows, and every pair a costly one: thin rotated boxes through one point.
  constexpr int kRows = 1000;
  std::vector<float> boxes;
  for (int row = 0; row < kRows; ++row)
    boxes.insert(boxes.end(), {0, 0, 1000, 1, 3.0F * static_cast<float>(row) / kRows});
  const std::vector<float> scores(kRows, 1);
  CpuContext context;
  for (const NmsMethod method : {NmsMethod::kGreedy, NmsMethod::kSoftLinear}) {
    int asked = 0;
    nms(context, {boxes, scores}, {.iou_threshold = 0.9F, .box_format = BoxFormat::kCxcywha, .method = method},
        [&] { return ++asked < 0; });
    EXPECT_GE(asked, kRows * kRows / 2 / 10'000) << to_string(method);
  }
}

TEST(NmsOnTheCpu, BoxesThatTurnBadDuringACallAreRefused) {
  CpuContext context;
  for (const float bad : {NAN, INFINITY, -1e30F}) {
    std::vector<float> boxes;
    for (int row = 0; row < 50'000; ++row) {
      const auto x = static_cast<float>(2 * row);
      boxes.insert(boxes.end(), {x, 0, x + 1, 1});
    }
    const std::vector<float> scores(boxes.size() / 4, 1);
    const StopCheck spoil = [&] {
      for (size_t at = 0; at < boxes.size(); at += 4) boxes[at + (bad < 0 ? 0 : 2)] = bad;
      return false;
    };
    EXPECT_THAT([&] { nms(context, {boxes, scores}, {}, spoil); }, IsRefused("changed during the call")) << bad;
  }
}

TEST(NmsOnTheCpu, RotatedPilesMatchTheReferenceAtEveryThreshold) {
  CpuContext context;
  for (uint64_t seed = 0; seed < 40; ++seed) {
    // Near one centre and one or two angles, so that the bound on an overlap is often nearly met.
    Random random(seed);
    const float thickness = std::exp2(random.between(-10, 0));
    Scene scene;
    while (scene.size() < 150) {
      const float length = random.between(80, 100);
      const float width = 100 * thickness * random.between(0.8F, 1);
      const float angle = random.between(0, 4) * thickness;
      const std::array lying{0.0F, 0.0F, length, width, angle};
      const std::array standing{0.0F, 0.0F, width, length, angle + std::numbers::pi_v<float> / 2};
      std::ranges::copy(random.one_in(2) ? lying : standing, std::back_inserter(scene.boxes));
      scene.scores.push_back(random.between(0, 1));
    }
    const NmsOptions options{.iou_threshold = random.between(0, 1),
                             .box_format = BoxFormat::kCxcywha,
                             .return_keeper = true,
                             .metric = random.pick({Metric::kIou, Metric::kIos})};
    ASSERT_EQ(nms(context, scene.frame(), options), reference_nms(scene, options)) << "seed " << seed;
  }
}

TEST(NmsMemory, GrowsLinearlyAndIsGivenBackPastTheCap) {
  WINNOW_NEEDS_GPU();
  Scene scene = identical(kMillion);
  scene.classes.assign(kMillion, 1);
  const NmsOptions options{.max_per_class = 1, .return_keeper = true};
  const NmsTask task{scene.frame(), &options};

  CudaContext roomy(0, {.retained_bytes = SIZE_MAX});
  ASSERT_TRUE(nms(roomy, {&task, 1})[0].ok());
  EXPECT_LE(roomy.held_memory().device_bytes, 256 * kMillion + (64 << 20));

  roomy.trim();
  EXPECT_EQ(roomy.held_memory().device_bytes + roomy.held_memory().pinned_bytes, 0);

  CudaContext frugal(0, {.retained_bytes = 1 << 20});
  ASSERT_TRUE(nms(frugal, {&task, 1})[0].ok());
  EXPECT_EQ(frugal.held_memory().device_bytes + frugal.held_memory().pinned_bytes, 0);
}

}  // namespace
}  // namespace winnow::testing
