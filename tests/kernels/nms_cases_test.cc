// Small inputs with known answers.

#include <bit>
#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>

#include "kernels/nms_fixture.h"
#include "reference/nms.h"

namespace winnow::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

using NmsCases = NmsOnEveryTarget;
WINNOW_RUN_ON(NmsCases, all_targets());

/// For zero and normal numbers that the type holds exactly.
std::vector<Float16> to_float16(const std::vector<float>& values) {
  std::vector<Float16> halves;
  for (const float value : values) {
    halves.push_back({static_cast<uint16_t>(value == 0 ? 0 : (std::bit_cast<uint32_t>(value) >> 13) - (112 << 10))});
  }
  return halves;
}

/// Rows 1 and 3 overlap rows 0 and 2 by 2/3. Rows 0 to 3 are of class 0, row 4 of class 1.
Scene five_boxes() {
  return {{0, 0, 10, 10, 2, 0, 12, 10, 50, 0, 60, 10, 52, 0, 62, 10, 0, 0, 10, 10}, {9, 8, 7, 6, 5}, {0, 0, 0, 0, 1}};
}

TEST_P(NmsCases, ThoseThatOtherLibrariesGetWrong) {
  const nlohmann::json cases = nlohmann::json::parse(std::ifstream(std::string(WINNOW_TESTS_DIR) + "/cases/nms.json"));
  ASSERT_GE(cases.size(), 24);
  for (const nlohmann::json& each : cases) {
    SCOPED_TRACE(each["why"].get<std::string>());
    Scene scene{.classes = each.value("classes", std::vector<int64_t>())};
    for (const auto& box : each["boxes"]) scene.boxes.insert(scene.boxes.end(), box.begin(), box.end());
    for (const auto& score : each["scores"]) scene.scores.push_back(score == "nan" ? NAN : score.get<float>());
    const NmsOptions options{.iou_threshold = each["iou_threshold"],
                             .score_threshold = each.contains("score_threshold")
                                                    ? std::optional(each["score_threshold"].get<float>())
                                                    : std::nullopt,
                             .box_format = parse<BoxFormat>(each.value("box_format", "xyxy"), "box_format"),
                             .invalid = parse<InvalidRows>(each.value("invalid", "reject"), "invalid"),
                             .return_keeper = each.contains("keeper"),
                             .metric = parse<Metric>(each.value("metric", "iou"), "metric"),
                             .method = parse<NmsMethod>(each.value("method", "greedy"), "method"),
                             .sigma = each.value("sigma", 0.5F)};
    NmsFrame frame = scene.frame();
    const std::vector<Float16> halves = to_float16(scene.boxes);
    if (each.value("dtype", "") == "float16") frame.boxes = halves;

    if (each.contains("error_names")) {
      EXPECT_THAT([&] { run(frame, options); }, IsRefused(each["error_names"].get<std::string>()));
      continue;
    }
    const NmsResult result = run(frame, options);
    EXPECT_EQ(result.indices, each["keep"].get<std::vector<int64_t>>());
    EXPECT_EQ(result.dropped, each.value("dropped", 0));
    EXPECT_FALSE(result.truncated);
    EXPECT_EQ(result.keeper, each.value("keeper", std::vector<int64_t>()));
    EXPECT_TRUE(!each.contains("merged") || are_near(result.boxes, each["merged"][0], 0));
    EXPECT_TRUE(!each.contains("new_scores") || are_near(result.scores, each["new_scores"], 1e-5));
  }
}

TEST_P(NmsCases, ACapSetsTruncatedOnlyIfItRemovedSomething) {
  const Scene scene = five_boxes();
  EXPECT_EQ(run(scene.frame(), {.max_candidates = 5, .max_per_class = 2, .max_output = 3}),
            (NmsResult{{0, 2, 4}, false}));
  EXPECT_EQ(run(scene.frame(), {.max_candidates = 4}), (NmsResult{{0, 2}, true}));
  EXPECT_EQ(run(scene.frame(), {.max_per_class = 1}), (NmsResult{{0, 4}, true}));
  EXPECT_EQ(run(scene.frame(), {.max_output = 2}), (NmsResult{{0, 2}, true}));
  EXPECT_EQ(run(scene.frame(), {.max_output = 0}), (NmsResult{{}, true}));
  EXPECT_EQ(run(scene.frame(), {.max_output = INT64_MAX}), (NmsResult{{0, 2, 4}, false}));
  EXPECT_EQ(run(scene.frame(), {.score_threshold = 7}), (NmsResult{{0}, false}));
}

TEST_P(NmsCases, AKeeperIsAlwaysInTheAnswer) {
  const Scene scene = five_boxes();
  EXPECT_THAT(run(scene.frame(), {.return_keeper = true}).keeper, ElementsAre(0, 0, 2, 2, 4));
  EXPECT_THAT(run(scene.frame(), {.max_per_class = 1, .return_keeper = true}).keeper, ElementsAre(0, 0, -1, -1, 4));
  EXPECT_THAT(run(scene.frame(), {.score_threshold = 6, .return_keeper = true}).keeper, ElementsAre(0, 0, 2, -1, -1));
}

TEST_P(NmsCases, AClassMayHaveItsOwnThresholds) {
  const NmsOptions options{
      .per_class = {{.class_id = 1, .score_threshold = 5}, {.class_id = 0, .iou_threshold = 0.7F}}};
  EXPECT_THAT(run(five_boxes().frame(), options).indices, ElementsAre(0, 1, 2, 3));
}

TEST_P(NmsCases, EveryTypeGivesTheSameAnswer) {
  const Scene scene = five_boxes();
  const std::vector<float> classes(scene.classes.begin(), scene.classes.end());
  const auto expect_with = [&](auto convert) {
    EXPECT_THAT(run({convert(scene.boxes), convert(scene.scores), convert(classes)}).indices, ElementsAre(0, 2, 4));
  };
  expect_with([](const auto& v) { return std::vector<double>(v.begin(), v.end()); });
  expect_with([](const auto& v) { return std::vector<int32_t>(v.begin(), v.end()); });
  expect_with([](const auto& v) { return std::vector<int64_t>(v.begin(), v.end()); });
  expect_with([](const auto& v) { return std::vector<uint8_t>(v.begin(), v.end()); });
  expect_with(to_float16);
  expect_with([](const auto& v) {
    std::vector<BFloat16> halves;
    for (const float value : v) halves.push_back({static_cast<uint16_t>(std::bit_cast<uint32_t>(value) >> 16)});
    return halves;
  });
}

TEST_P(NmsCases, WideTypesThatFloat32WouldSpoilAreRefused) {
  const std::vector<float> scores{1, 2};
  const std::vector<double> survey{0, 0, 1, 1, 5e6 + 0.2, 0, 5e6 + 2.2, 2};
  EXPECT_THAT(
      [&] {
        run({survey, scores}, {.invalid = InvalidRows::kDrop});
      },
      IsRefused("row 1", "subtract an origin"));
  const std::vector<int32_t> pixels{0, 100'000'001, 10, 100'000'011, 0, 0, 1, 1};
  EXPECT_THAT([&] { run({pixels, scores}); }, IsRefused("row 0", "subtract an origin"));
  const std::vector<double> large{5e6 + 0.2, 0, 5e6 + 200.2, 2, 5e6, 0, 5e6 + 1, 1};
  EXPECT_THAT(run({large, scores}).indices, ElementsAre(1, 0));
}

TEST_P(NmsCases, ARefusalNamesTheFirstBadRowAndItsCause) {
  const auto with = [this](size_t at, float value, BoxFormat format = BoxFormat::kXyxy) {
    return [=, this] {
      Scene scene = five_boxes();
      scene.boxes[at] = value;
      scene.scores[4] = NAN;
      run(scene.frame(), {.box_format = format});
    };
  };
  EXPECT_THAT(with(0, 0), IsRefused("row 4", "score is NaN"));
  EXPECT_THAT(with(5, NAN), IsRefused("row 1", "not finite"));
  EXPECT_THAT(with(11, INFINITY), IsRefused("row 2", "not finite"));
  EXPECT_THAT(with(14, 2e9F), IsRefused("row 3", "beyond 1e9"));
  EXPECT_THAT(with(2, -1), IsRefused("row 0", "swapped", "xywh"));
  EXPECT_THAT(with(2, -1, BoxFormat::kXywh), IsRefused("row 0", "negative"));

  const Scene scene = five_boxes();
  for (const double label : {0.5, 1e30, double{NAN}}) {
    const std::vector<double> classes{0, 0, label, 0, 0};
    EXPECT_THAT([&] { run({scene.boxes, scene.scores, classes}); }, IsRefused("row 2", "whole number"));
  }
}

TEST_P(NmsCases, BadOptionsAndLengthsAreRefused) {
  const Scene scene = five_boxes();
  const auto with = [&](const NmsOptions& options) { return [&scene, options, this] { run(scene.frame(), options); }; };
  for (const float iou : {-0.1F, 1.5F, NAN}) EXPECT_THAT(with({.iou_threshold = iou}), IsRefused("iou_threshold"));
  EXPECT_THAT(with({.score_threshold = NAN}), IsRefused("score_threshold"));
  EXPECT_THAT(with({.max_output = -1}), IsRefused("max_output"));
  EXPECT_THAT(with({.box_format = static_cast<BoxFormat>(99)}), IsRefused("box_format 99"));
  EXPECT_THAT(with({.per_class = {{3, 2.0F}}}), IsRefused("class 3", "iou_threshold"));
  EXPECT_THAT(with({.per_class = {{3}, {1}, {3}}}), IsRefused("class 3 twice"));

  const std::vector<float> three{1, 2, 3};
  EXPECT_THAT([&] { run({three, three}); }, IsRefused("not 4 a box"));
  EXPECT_THAT([&] { run({scene.boxes, three}); }, IsRefused("5 boxes but 3 scores"));
  EXPECT_THAT([&] { run({scene.boxes, scene.scores, three}); }, IsRefused("5 boxes but 3 classes"));
}

TEST_P(NmsCases, AThresholdOfMinusZeroIsZero) {
  const Scene scene{{0, 0, 10, 10, 9, 9, 20, 20, 30, 30, 40, 40}, {3, 2, 1}};
  EXPECT_THAT(run(scene.frame(), {.iou_threshold = -0.0F}).indices, ElementsAre(0, 2));
}

TEST_P(NmsCases, WarnsWhereOverATenthOfTheCandidatesLookMistaken) {
  for (const size_t rows : {20, 3000}) {
    for (const size_t odd : {rows / 10, rows / 10 + 1}) {
      std::vector<float> rotated;
      std::vector<double> upright;
      for (size_t row = 0; row < rows; ++row) {
        const bool is_odd = row >= rows - odd;
        rotated.insert(rotated.end(), {static_cast<float>(row), 0, 1, 1, is_odd ? 30.0F : 3.0F});
        upright.insert(upright.end(), {151.200002, 0, is_odd ? 151.200032 : 160, 1});
      }
      const std::vector<float> scores(rows, 0.5F);
      const auto warnings = [&](const ArrayView& boxes, BoxFormat format) {
        return run({boxes, scores}, {.box_format = format}).warnings;
      };
      if (odd == rows / 10) {
        EXPECT_THAT(warnings(rotated, BoxFormat::kCxcywha), IsEmpty());
        EXPECT_THAT(warnings(upright, BoxFormat::kXyxy), IsEmpty());
      } else {
        EXPECT_THAT(warnings(rotated, BoxFormat::kCxcywha), ElementsAre(::testing::Field(&Warning::kind, "degrees")));
        EXPECT_THAT(warnings(upright, BoxFormat::kXyxy), ElementsAre(::testing::Field(&Warning::kind, "rounding")));
      }
    }
  }
}

TEST_P(NmsCases, AnEmptyFrameTakesEveryOption) {
  EXPECT_EQ(run(Scene().frame(), {.max_per_class = 0, .max_output = 0, .return_keeper = true}), NmsResult());
  EXPECT_THAT(run_batch({}), IsEmpty());
}

}  // namespace
}  // namespace winnow::testing
