// Tiles, ios, merging, soft and rotated NMS against the naive reference, with each strategy forced in turn.

#include <cmath>
#include <deque>
#include <numbers>

#include "kernels/nms_fixture.h"
#include "support/scenes.h"

namespace winnow::testing {
namespace {

using NmsMethods = NmsOnEveryTarget;
WINNOW_RUN_ON(NmsMethods, all_targets(all<NmsStrategy>()));

/// Where the reference is only close, every target must still have the bits of this one.
NmsResult plainly_on_the_cpu(const Scene& scene, const NmsOptions& options) {
  CpuContext context({.nms_strategy = NmsStrategy::kAllPairs});
  return nms(context, scene.frame(), options);
}

/// Changes greedy options as little as the method needs.
void set_method(NmsOptions& options, NmsMethod method) {
  options.method = method;
  options.return_keeper &= !is_soft(method);
  options.return_overlap = options.return_keeper;
  if (!is_soft(method) && method != NmsMethod::kMergeWeighted) return;
  if (options.score_threshold || !is_soft(method))
    options.score_threshold = std::max(0.0F, options.score_threshold.value_or(0));
  for (ClassThresholds& own : options.per_class) {
    if (own.score_threshold) own.score_threshold = std::abs(*own.score_threshold);
  }
}

TEST_P(NmsMethods, AnySceneWithAnyExactMethod) {
  for (uint64_t seed = 0; seed < 260; ++seed) {
    Random random(seed);
    Scene scene = any_scene(random, random.below(random.pick({8, 100, 400, 1300})));
    NmsOptions options = any_options(random, scene);
    options.metric = random.pick({Metric::kIou, Metric::kIos, Metric::kIos});
    set_method(options, random.pick({NmsMethod::kGreedy, NmsMethod::kMergeUnion, NmsMethod::kSoftLinear,
                                     NmsMethod::kMergeConnected}));
    ASSERT_EQ(run(scene.frame(), options), reference_nms(scene, options)) << "seed " << seed;
  }
}

TEST_P(NmsMethods, TilesWeightsGaussiansAndRotation) {
  for (uint64_t seed = 0; seed < 80; ++seed) {
    SCOPED_TRACE(concat("seed ", seed));
    Random random(seed);
    Scene scene = clusters(random, random.below(random.pick({8, 300})));
    const bool rotated = random.one_in(2);
    NmsOptions options = any_options(random, scene, rotated);
    // The reference cannot tell an overlap of nothing, or of everything, from a rounding error.
    options.iou_threshold = random.between(0.05F, 0.9F);
    for (ClassThresholds& own : options.per_class) own.iou_threshold = random.between(0.05F, 0.9F);
    options.metric = random.pick({Metric::kIou, Metric::kIos});
    set_method(options, random.pick({NmsMethod::kGreedy, NmsMethod::kSoftGaussian,
                                     rotated ? NmsMethod::kGreedy : NmsMethod::kMergeWeighted}));
    if (options.method == NmsMethod::kSoftGaussian) options.sigma = random.pick({0.1F, 0.5F, 3.0F});
    if (options.method == NmsMethod::kSoftGaussian) options.score_threshold = random.pick({1e-3F, 0.1F});
    if (random.one_in(2)) cut_into_tiles(random, scene);

    const NmsResult result = run(scene.frame(), options);
    const NmsResult expected = reference_nms(scene, options);
    ASSERT_EQ(result.indices, expected.indices);
    ASSERT_EQ(result.keeper, expected.keeper);
    ASSERT_EQ(result.dropped, expected.dropped);
    ASSERT_EQ(result.truncated, expected.truncated);
    ASSERT_TRUE(are_near(result.boxes, expected.boxes, options.method == NmsMethod::kMergeWeighted ? 1e-4 : 0));
    ASSERT_TRUE(are_near(result.scores, expected.scores, 1e-4));
    ASSERT_TRUE(are_near(result.overlap, expected.overlap, 1e-4));
    ASSERT_EQ(result, plainly_on_the_cpu(scene, options));
  }
}

TEST_P(NmsMethods, ABatchOfEveryKindGivesEachFrameItsOwnAnswer) {
  for (const size_t frames : {3, 40}) {
    Random random(frames);
    std::deque<Scene> scenes;
    std::deque<NmsOptions> options;
    std::vector<NmsTask> tasks;
    while (tasks.size() < frames) {
      Scene& scene = scenes.emplace_back(any_scene(random, random.below(random.pick({2, 300, 1100}))));
      std::replace(scene.scores.begin(), scene.scores.end(), INFINITY, 9.0F);
      const bool rotated = random.one_in(3);
      NmsOptions& own = options.emplace_back(any_options(random, scene, rotated));
      own.metric = random.pick({Metric::kIou, Metric::kIos});
      const auto method = static_cast<NmsMethod>(random.below(6));
      set_method(own, rotated && is_merging(method) ? NmsMethod::kGreedy : method);
      tasks.push_back({scene.frame(), &own});
    }
    const std::vector<Outcome<NmsResult>> outcomes = run_batch(tasks);
    for (size_t i = 0; i < frames; ++i)
      EXPECT_EQ(outcomes[i].value(), plainly_on_the_cpu(scenes[i], options[i])) << "frame " << i;
  }
}

TEST_P(NmsMethods, ThousandsOfBoxesWithSpecksAndGiants) {
  Random random(4);
  Scene scene = clusters(random, 4000, 4);
  scene.add(0, 0, 1e-3F, 1e-3F, 2);
  scene.add(-300, -300, 300, 300, 0.5F);
  for (const NmsMethod method : {NmsMethod::kMergeUnion, NmsMethod::kSoftLinear, NmsMethod::kMergeConnected}) {
    const NmsOptions options{.metric = Metric::kIos, .method = method};
    EXPECT_EQ(run(scene.frame(), options), reference_nms(scene, options));
  }
  rewrite(random, scene, BoxFormat::kCxcywha);
  const NmsOptions rotated{.box_format = BoxFormat::kCxcywha, .return_keeper = true};
  EXPECT_EQ(run(scene.frame(), rotated), plainly_on_the_cpu(scene, rotated));
}

TEST_P(NmsMethods, GroupsOfEverySize) {
  for (uint64_t seed = 0; seed < 12; ++seed) {
    Random random(seed);
    Scene scene = clusters(random, random.pick({150, 700, 2500}), random.pick({1, 20, 200}));
    if (seed % 2 == 0) scene.classes.clear();
    for (const NmsMethod method : {NmsMethod::kMergeConnected, NmsMethod::kSoftLinear, NmsMethod::kSoftGaussian}) {
      NmsOptions options{.iou_threshold = random.pick({0.05F, 0.3F, 0.6F}), .return_keeper = true};
      if (random.one_in(3)) options.max_output = 40;
      set_method(options, method);
      ASSERT_TRUE(run(scene.frame(), options) ==
                  (method == NmsMethod::kSoftGaussian ? plainly_on_the_cpu : reference_nms)(scene, options))
          << "seed " << seed << ", " << to_string(method);
    }
  }
}

TEST_P(NmsMethods, RotatedOverlapIsSymmetricAndNearTheReference) {
  // Each pair is a class. Threshold 0 has the better box suppress the other, whose overlap is then given.
  constexpr float kQuarter = std::numbers::pi_v<float> / 2;
  Random random(5);
  Scene scene;
  for (int64_t pair = 0; pair < 500; ++pair) {
    const float x = random.pick({0.0F, 300.0F, 1e6F});
    const float w = std::exp2(random.between(-3, 9));
    const float h = w * std::exp2(random.pick({0.0F, random.between(-1, 1), random.between(-4, 4)}));
    const float angle = random.pick({0.0F, kQuarter, random.between(-7, 7)});
    scene.boxes.insert(scene.boxes.end(), {x, x, w, h, angle});
    if (pair % 4 == 0) {
      scene.boxes.insert(scene.boxes.end(), {x, x, h, w, angle + kQuarter * random.pick({-1.0F, 1.0F})});
    } else {
      const auto near = [&](float size) { return size * random.pick({0.0F, 0.5F, 1.0F, random.between(-1, 1)}); };
      scene.boxes.insert(scene.boxes.end(),
                         {x + near(w), x + near(h), w + near(w / 2), h + near(h / 2), angle + near(near(kQuarter))});
    }
    scene.scores.insert(scene.scores.end(), {2, 1});
    scene.classes.insert(scene.classes.end(), 2, pair);
  }
  const NmsOptions options{
      .iou_threshold = 0, .box_format = BoxFormat::kCxcywha, .return_keeper = true, .return_overlap = true};
  const std::vector<float> forwards = run(scene.frame(), options).overlap;
  std::reverse(scene.scores.begin(), scene.scores.end());
  const std::vector<float> backwards = run(scene.frame(), options).overlap;
  for (size_t row = 0; row < scene.size(); row += 2) {
    ASSERT_EQ(forwards[row + 1], backwards[row]) << "row " << row;
    ASSERT_NEAR(backwards[row], reference_rotated_iou(&scene.boxes[5 * row], &scene.boxes[5 * row + 5]), 4e-5)
        << "row " << row;
    ASSERT_TRUE(row % 8 != 0 || backwards[row] == 1) << "row " << row;
  }
}

TEST_P(NmsMethods, RotatedAndSoftWorkStops) {
  if (is_padded() && kind() != Target::Kind::kCpu) GTEST_SKIP() << "a call that does not wait cannot be stopped";
  Scene crossing;
  for (int row = 0; row < 20'000; ++row) {
    crossing.boxes.insert(crossing.boxes.end(), {0, 0, 1000, 1e-3F, 1e-4F * static_cast<float>(row)});
    crossing.scores.push_back(1);
  }
  for (const NmsMethod method : {NmsMethod::kGreedy, NmsMethod::kSoftGaussian}) {
    const NmsOptions options{.box_format = BoxFormat::kCxcywha, .method = method};
    EXPECT_THAT([&] { run(crossing.frame(), options, [] { return true; }); }, Fails(Code::kCancelled));
  }
  EXPECT_EQ(run(chain(100).frame()), reference_nms(chain(100), {}));
}

TEST_P(NmsMethods, RefusesWhatMakesNoSense) {
  Scene scene{{0, 0, 10, 10, 1, 0, 11, 10}, {1, 0}};
  const auto with = [&](const NmsOptions& options) { return [&, options] { run(scene.frame(), options); }; };
  EXPECT_THAT(with({.box_format = BoxFormat::kCxcywha, .method = NmsMethod::kMergeUnion}),
              IsRefused("cannot merge rotated"));
  EXPECT_THAT(with({.box_format = BoxFormat::kCxcywha}), IsRefused("not 5 a box"));
  EXPECT_THAT(with({.return_keeper = true, .method = NmsMethod::kSoftLinear}),
              IsRefused("return_keeper", "soft_linear"));
  EXPECT_THAT(with({.score_threshold = -1, .method = NmsMethod::kSoftLinear}), IsRefused("negative scores"));
  EXPECT_THAT(with({.method = NmsMethod::kSoftGaussian, .sigma = 0}), IsRefused("sigma is 0"));
  EXPECT_THAT(with({.sigma = 2}), IsRefused("sigma is for soft_gaussian"));
  EXPECT_THAT(with({.invalid = InvalidRows::kDrop, .method = NmsMethod::kMergeWeighted}),
              IsRefused("row 1", "positive"));
  scene.tiles = {{1}};
  EXPECT_THAT(with({}), IsRefused("the tiles have 1 rows, but there are 2 boxes"));
  scene.tiles = {{1}, {1, NAN}};
  EXPECT_THAT(with({}), IsRefused("offset of tile 1"));
  scene.tiles = {{1}, {1, 1e8}};
  EXPECT_THAT(with({}), IsRefused("row 1", "subtract an origin"));
}

}  // namespace
}  // namespace winnow::testing
