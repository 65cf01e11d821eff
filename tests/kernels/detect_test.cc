#include "winnow/kernels/detect.h"

#include <cmath>
#include <deque>

#include "kernels/device_memory.h"
#include "kernels/targets.h"
#include "support/heads.h"

namespace winnow::testing {
namespace {

using ::testing::ElementsAre;

class Detect : public OnEveryTarget {
 protected:
  std::vector<Detections> run(const DetectInput& input, const DetectOptions& options) {
    return run_detect({{&input, &options}})[0].value();
  }
};
WINNOW_RUN_ON(Detect, all_targets(all<NmsStrategy>()));

std::vector<Detections> on_the_cpu(const Heads& heads) {
  CpuContext context;
  return detect(context, {&heads.input, &heads.options});
}

TEST_P(Detect, AnyLayoutWithAnyOptions) {
  size_t total = 0;
  for (uint64_t seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(concat("seed ", seed));
    Random random(seed);
    const size_t images = random.below(4);
    const Heads heads = any_heads(random, images, random.pick({0, 1, 40, 40, 255, 257, 260}));
    const std::vector<Detections> found = run(heads.input, heads.options);
    ASSERT_EQ(found.size(), images);
    for (size_t image = 0; image < images; ++image) {
      const Detections expected = reference_detect(heads.images[image], heads.options);
      ASSERT_EQ(found[image].indices, expected.indices);
      ASSERT_EQ(found[image].classes, expected.classes);
      ASSERT_EQ(found[image].boxes, expected.boxes);
      ASSERT_EQ(found[image].extras, expected.extras);
      ASSERT_EQ(found[image].truncated, expected.truncated);
      ASSERT_TRUE(
          are_near(found[image].scores, expected.scores, heads.options.activation == Activation::kNone ? 0 : 1e-6));
      total += expected.size();
    }
    ASSERT_TRUE(found == on_the_cpu(heads));
  }
  EXPECT_GT(total, 3000);
}

TEST_P(Detect, WhereEveryClassPassesTheFirstBestOneOrANanWins) {
  constexpr int64_t kAnchors = 100;
  constexpr int64_t kClasses = 80;
  Random random(5);
  std::vector<float> head((4 + kClasses) * kAnchors, 1);
  std::vector<int64_t> best(kAnchors);
  for (int64_t anchor = 0; anchor < kAnchors; ++anchor) {
    head[anchor] = 10 * static_cast<float>(anchor);
    std::vector<float> scores(kClasses);
    for (float& score : scores) score = static_cast<float>(1 + random.below(40)) / 40;
    best[anchor] = std::ranges::max_element(scores) - scores.begin();
    if (anchor % 10 == 0) scores[random.below(kClasses)] = NAN;
    for (int64_t label = 0; label < kClasses; ++label) head[(4 + label) * kAnchors + anchor] = scores[label];
  }
  DetectOptions options{.layout = Layout::kYolov8};
  options.nms.score_threshold = 0;
  options.nms.invalid = InvalidRows::kDrop;
  const Detections found = run({{head, {1, 4 + kClasses, kAnchors}}}, options).at(0);
  EXPECT_EQ(found.dropped, 10);
  ASSERT_EQ(found.size(), 90);
  for (size_t i = 0; i < found.size(); ++i) EXPECT_EQ(found.classes[i], best[found.indices[i]]);
}

TEST_P(Detect, ABatchGivesEachCallItsOwnAnswer) {
  Random random(1);
  std::deque<Heads> calls;
  std::vector<DetectTask> tasks;
  for (size_t i = 0; i < 24; ++i) {
    const size_t images = 1 + random.below(2);
    Heads& heads = calls.emplace_back(any_heads(random, images, random.pick({3, 300, 2100})));
    tasks.push_back({&heads.input, &heads.options});
    if (i % 8 == 1) heads.input.head.shape.push_back(1);
    if (i % 8 == 3) std::fill(heads.head.begin(), heads.head.end(), NAN);
    if (i % 8 == 3) std::fill(heads.scores.begin(), heads.scores.end(), NAN);
    if (i % 8 == 5 && !is_padded())
      tasks.back().admit = [](size_t /*candidates*/) { throw Error(Code::kResourceExhausted, "too many"); };
  }
  const std::vector<DetectOutcome> outcomes = run_detect(tasks);
  for (size_t i = 0; i < calls.size(); ++i) {
    const auto outcome = [&] { return outcomes[i].value(); };
    if (i % 8 == 1) {
      EXPECT_THAT(outcome, IsRefused("shape", "needs [B, "));
    } else if (i % 8 == 3) {
      EXPECT_THAT(outcome, IsRefused("image 0: anchor 0: "));
    } else if (i % 8 == 5 && !is_padded()) {
      EXPECT_THAT(outcome, Fails(Code::kResourceExhausted, "image 0: too many"));
    } else {
      EXPECT_TRUE(outcome() == on_the_cpu(calls[i])) << "call " << i;
    }
  }
}

TEST_P(Detect, ErrorsNameTheImageAndTheAnchor) {
  // Two images of three anchors. Only the first anchor is below the threshold, and is never looked at.
  std::vector<float> head;
  for (int image = 0; image < 2; ++image)
    head.insert(head.end(), {NAN, 0, 1, 1, 0.1F, 0.5F, 0, 0, 9, 9, 0.8F, 1, 20, 0, 29, 9, 0.9F, 2});
  const DetectInput input{{head, {2, 3, 6}}};
  EXPECT_THAT(run(input, {Layout::kEndToEnd})[1].indices, ElementsAre(2, 1));
  head[32] = 19;
  EXPECT_THAT([&] { run(input, {Layout::kEndToEnd}); }, IsRefused("image 1: anchor 2: the corners are swapped"));
  EXPECT_EQ(run(input, {Layout::kEndToEnd, {.invalid = InvalidRows::kDrop}})[1].dropped, 1);
  head[29] = 1.5F;
  EXPECT_THAT([&] { run(input, {Layout::kEndToEnd}); },
              IsRefused("image 1: anchor 1: the class is not a whole number"));
}

TEST_P(Detect, UndoesEachResizeAndClips) {
  const std::vector<float> head{100, 200, 700, 300, 0.9F, 0};
  const auto box = [&](Resize resize, ImageSize image) {
    return run({{head, {1, 1, 6}}, {}, {image}},
               {.layout = Layout::kEndToEnd, .network_size = ImageSize{640, 640}, .resize = resize})[0]
        .boxes;
  };
  EXPECT_THAT(box(Resize::kLetterbox, {1280, 720}), ElementsAre(200, 120, 1280, 320));
  EXPECT_THAT(box(Resize::kLetterbox, {1280, 722}), ElementsAre(200, 122, 1280, 322));  // 279 rows of padding.
  EXPECT_THAT(box(Resize::kTopLeft, {1280, 720}), ElementsAre(200, 400, 1280, 600));
  EXPECT_THAT(box(Resize::kStretch, {1280, 320}), ElementsAre(200, 100, 1280, 150));
}

TEST_P(Detect, RotatedBoxesAreNeverStretched) {
  const std::vector<float> head{0.5F, 0.5F, 0.2F, 0.2F, 0.9F, 0.7F};
  DetectOptions options{.layout = Layout::kYolov8Obb, .normalized = true, .resize = Resize::kStretch};
  const auto into = [&](ImageSize image) {
    return [&, image] { return run({{head, {1, 6, 1}}, {}, {image}}, options); };
  };
  EXPECT_THAT(into({100, 100})()[0].boxes, ElementsAre(50, 50, 20, 20, 0.7F));
  EXPECT_THAT(into({1280, 720}), IsRefused("rectangles"));
  options.network_size = {640, 640};
  EXPECT_THAT(into({1280, 720}), IsRefused("rectangles"));
}

TEST_P(Detect, AnImageWithMoreCandidatesThanFirstFitGetsRoom) {
  Random random(6);
  std::vector<float> head(size_t{3} * 24 * 2000);
  for (size_t i = 0; i < head.size(); ++i) {
    const bool is_score = i / 2000 % 24 >= 4;
    head[i] = !is_score                                    ? random.between(50, 90)
              : i / (24 * 2000) == 1 || random.one_in(100) ? random.between(0.3F, 1)
                                                           : 0;
  }
  const DetectInput crowded{{head, {3, 24, 2000}}};
  const DetectInput calm{{std::span(head).first(24 * 2000), {1, 24, 2000}}};
  const DetectOptions options{.layout = Layout::kYolov8,
                              .nms = {.iou_threshold = 0.3F, .max_output = 500},
                              .multi_label = true,
                              .class_count = 19,
                              .return_extras = true};
  const std::vector<DetectOutcome> outcomes = run_detect({{&calm, &options}, {&crowded, &options}});
  EXPECT_TRUE(outcomes[0].value() == detect(cpu(), {&calm, &options}));
  EXPECT_TRUE(outcomes[1].value() == detect(cpu(), {&crowded, &options}));
}

TEST(DetectOnTheCpu, StopsBetweenImagesAndTakesMoreCandidatesThanItFirstStores) {
  CpuContext context;
  const std::vector<float> ones(size_t{304} * 1000, 1);
  DetectInput input{{ones, {1, 304, 1000}}};
  const DetectOptions options{.layout = Layout::kYolov8, .suppress = false, .multi_label = true};
  EXPECT_EQ(detect(context, {&input, &options})[0].size(), 300'000);

  input.head = {{ones.data(), 50, DType::kFloat32}, {10, 5, 1}};
  size_t decoded = 0;
  const DetectTask task{&input, &options, [&](size_t /*candidates*/) { ++decoded; }};
  EXPECT_THAT([&] { detect(context, task, [&] { return decoded == 10; }); }, Fails(Code::kCancelled));
}

TEST_P(Detect, ReadsHalves) {
  // cx, cy, w, h and two classes: (8, 8, 4, 2) with scores 0.5 and 0.75.
  const std::vector<Float16> head{{0x4800}, {0x4800}, {0x4400}, {0x4000}, {0x3800}, {0x3A00}};
  EXPECT_TRUE(run({{head, {1, 6, 1}}}, {Layout::kYolov8})[0] == (Detections{{6, 7, 10, 9}, {0.75F}, {1}, {0}}));
}

}  // namespace
}  // namespace winnow::testing
