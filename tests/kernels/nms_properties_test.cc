// Seeded inputs against the naive reference, with each strategy forced in turn.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <deque>

#include "kernels/nms_fixture.h"
#include "support/scenes.h"

namespace winnow::testing {
namespace {

using NmsProperties = NmsOnEveryTarget;
WINNOW_RUN_ON(NmsProperties, all_targets(all<NmsStrategy>()));

TEST_P(NmsProperties, AnySceneWithAnyOptions) {
  for (uint64_t seed = 0; seed < 250; ++seed) {
    Random random(seed);
    Scene scene = any_scene(random, random.below(random.pick({8, 100, 700, 1500})));
    const NmsOptions options = any_options(random, scene);
    const Scene before = scene;
    ASSERT_EQ(run(scene.frame(), options), reference_nms(scene, options)) << "seed " << seed;
    // The fixture checks the device's copy of a resident frame.
    const auto same_bits = [](float a, float b) { return std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b); };
    ASSERT_TRUE(std::ranges::equal(before.boxes, scene.boxes, same_bits) &&
                std::ranges::equal(before.scores, scene.scores, same_bits) && before.classes == scene.classes);
  }
}

TEST_P(NmsProperties, SizesAroundEveryEdge) {
  // A page, a group, a tile, a chunk, a scan step, ranking by counting, five runs a warp.
  for (const size_t edge : {1, 8, 16, 32, 64, 256, 1024, 2048, 10240}) {
    for (const size_t rows : {edge - 1, edge, edge + 1}) {
      Random random(rows);
      const Scene scene = clusters(random, rows, 20);
      const NmsOptions options{.max_per_class = rows / 12 + 1, .return_keeper = true};
      ASSERT_EQ(run(scene.frame(), options), reference_nms(scene, options)) << rows << " rows";
      ASSERT_EQ(run(scene.frame()), reference_nms(scene, {})) << rows << " rows";
    }
  }
}

TEST_P(NmsProperties, ThresholdsToTheLastBit) {
  // Each pair is a class, whose threshold is the pair's own IoU or the float below it.
  Random random(1);
  Scene scene;
  NmsOptions at_iou;
  NmsOptions just_below;
  for (int64_t pair = 0; pair < 1500; ++pair) {
    const float scale = std::exp2(random.pick({0.0F, 0.0F, random.between(-72, 20)}));
    const float reach = random.pick({1.0F, 1.0F, 0.01F, 1e-4F});
    const auto length = [&] { return scale * random.between(0.05F, 1); };
    const float x = length();
    const float y = length();
    scene.add(0, 0, x, y, random.between(1, 2));
    // Half are nested, so that the grid's bounds on size and position are met with no room to spare.
    if (pair % 2 == 0) scene.add(x - x * reach * random.between(0, 1), 0, x, y, random.between(1, 2));
    if (pair % 2 == 1)
      scene.add(x - reach * length(), y - reach * length(), x + length(), y + length(), random.between(1, 2));
    scene.classes.insert(scene.classes.end(), 2, pair);
    const float iou = reference_iou(&scene.boxes[8 * pair], &scene.boxes[8 * pair + 4]);
    at_iou.per_class.push_back({pair, iou});
    just_below.per_class.push_back({pair, std::nextafter(iou, 0.0F)});
  }
  EXPECT_EQ(run(scene.frame(), at_iou).indices.size(), scene.size());
  const NmsResult expected = reference_nms(scene, just_below);
  EXPECT_LT(expected.indices.size(), scene.size() * 0.52);
  EXPECT_EQ(run(scene.frame(), just_below), expected);

  // A frame this small takes another way on the GPU.
  scene.boxes.resize(4000);
  scene.scores.resize(1000);
  scene.classes.resize(1000);
  EXPECT_EQ(run(scene.frame(), at_iou).indices.size(), scene.size());
  EXPECT_EQ(run(scene.frame(), just_below), reference_nms(scene, just_below));
}

TEST_P(NmsProperties, CrowdsAtHighThresholds) {
  for (uint64_t seed = 0; seed < 12; ++seed) {
    // Whole numbers put many corners on the edges of cells, and many overlaps on the threshold.
    Random random(seed);
    const float stretch = random.pick({1.0F, 0x1p-20F, 1000.0F});
    const auto whole = [&random](int64_t from, int64_t count) {
      return static_cast<float>(from + random.below(count));
    };
    Scene scene;
    while (scene.size() < 2000) {
      const float x = whole(-8, 16);
      const float y = whole(-8, 16);
      const float width = whole(56, 16);
      const float height = whole(56, 16);
      scene.add(x * stretch, y, (x + width) * stretch, y + height, random.between(0, 1));
    }
    const NmsOptions options{.iou_threshold = random.pick({0.875F, 0.9F, 0.9375F}), .return_keeper = true};
    ASSERT_EQ(run(scene.frame(), options), reference_nms(scene, options)) << "seed " << seed;
  }
}

TEST_P(NmsProperties, ABatchGivesEachFrameItsOwnAnswer) {
  for (const size_t frames : {2, 4, 5, 40, 300}) {
    Random random(frames);
    std::deque<Scene> scenes;
    std::deque<NmsOptions> options;
    std::vector<NmsTask> tasks;
    for (size_t i = 0; i < frames; ++i) {
      Scene& scene =
          scenes.emplace_back(any_scene(random, random.below(frames > 100 ? 40 : random.pick({2, 300, 1200}))));
      options.push_back(any_options(random, scene));
      if (random.one_in(5)) options.back().invalid = InvalidRows::kReject;
      if (random.one_in(20)) options.back().iou_threshold = 2;
      tasks.push_back({scene.frame(), &options.back()});
    }
    const std::vector<Outcome<NmsResult>> outcomes = run_batch(tasks);
    ASSERT_EQ(outcomes.size(), frames);
    for (size_t i = 0; i < frames; ++i) {
      const auto outcome = [&] { return outcomes[i].value(); };
      if (options[i].iou_threshold == 2) {
        EXPECT_THAT(outcome, IsRefused("iou_threshold"));
        continue;
      }
      try {
        const NmsResult expected = reference_nms(scenes[i], options[i]);
        EXPECT_TRUE(outcomes[i].ok() && outcome() == expected) << "frame " << i << " of " << frames;
      } catch (const Error& expected) {
        EXPECT_THAT(outcome, IsRefused(expected.what()));
      }
    }
    if (kind() != Target::Kind::kCpu && !is_padded()) {
      EXPECT_EQ(cuda().last_batch().launches, 1);
    }
  }
}

TEST_P(NmsProperties, LongChainsAndDeepPiles) {
  const NmsOptions options{.return_keeper = true};
  Random random(2);
  for (const Scene& scene : {chain(2500), clusters(random, 5000, 5000), clusters(random, 5000, 1000)}) {
    EXPECT_EQ(run(scene.frame(), options), reference_nms(scene, options));
  }
  EXPECT_EQ(run(chain(1024).frame()), reference_nms(chain(1024), {}));
}

TEST_P(NmsProperties, AFewSmallFramesTogether) {
  Random random(3);
  const std::array scenes{any_scene(random, 1000), Scene(), any_scene(random, 33), any_scene(random, 700),
                          any_scene(random, 257)};
  const NmsOptions options{.score_threshold = 0, .max_output = 100};
  std::vector<NmsTask> tasks;
  for (const Scene& scene : scenes) tasks.push_back({scene.frame(), &options});
  const std::vector<Outcome<NmsResult>> outcomes = run_batch(tasks);
  for (size_t i = 0; i < scenes.size(); ++i) EXPECT_EQ(outcomes[i].value(), reference_nms(scenes[i], options));
}

}  // namespace
}  // namespace winnow::testing
