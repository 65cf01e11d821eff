// What only the padded calls have: counts, capacity, a status, and sizes that stay on the device. The other suites run
// through them too.

#include <cmath>

#include "kernels/padded_calls.h"
#include "kernels/targets.h"
#include "support/heads.h"
#include "support/scenes.h"

namespace winnow::testing {
namespace {

using ::testing::ElementsAre;
using enum ImageStatus;

class PaddedCalls : public OnEveryTarget {
 protected:
  template <class Task>
  Padded run(const Task& task) {
    return PaddedCall(cpu_unless_gpu(), task).run();
  }
};
WINNOW_RUN_ON(PaddedCalls, padded_targets());

TEST_P(PaddedCalls, EachFrameIsAnsweredUpToItsCount) {
  for (uint64_t seed = 0; seed < 80; ++seed) {
    SCOPED_TRACE(concat("seed ", seed));
    Random random(seed);
    const auto frames = random.pick<size_t>({1, 3, 9});
    const auto rows = random.pick<size_t>({1, 40, 600, 1025, 1500});
    Scene all = any_scene(random, frames * rows);
    const bool rotated = random.one_in(6);
    NmsOptions options = any_options(random, all, rotated);
    options.max_output = random.pick<int64_t>({0, 5, 300, 2000});
    if (random.one_in(6)) options.invalid = InvalidRows::kReject;
    if (!rotated && random.one_in(4)) options.method = NmsMethod::kMergeUnion;
    if (options.per_class.empty() && random.one_in(6))
      options = {.max_output = 50,
                 .box_format = options.box_format,
                 .invalid = InvalidRows::kDrop,
                 .method = NmsMethod::kSoftGaussian};
    std::vector<int32_t> counts;
    while (counts.size() < frames)
      counts.push_back(
          static_cast<int32_t>(random.pick<size_t>({0, rows - 1, rows, static_cast<size_t>(random.below(rows))})));
    const auto part = [&](size_t frame, size_t count) {
      const size_t numbers = numbers_per_box(options.box_format);
      NmsFrame out{std::span(all.boxes).subspan(frame * rows * numbers, count * numbers),
                   std::span(all.scores).subspan(frame * rows, count)};
      if (!all.classes.empty()) out.classes = std::span(all.classes).subspan(frame * rows, count);
      return out;
    };

    const Padded padded = run(PaddedNmsTask{part(0, rows), frames, &options, counts});
    for (size_t frame = 0; frame < frames; ++frame) {
      try {
        const NmsResult expected = nms(cpu(), part(frame, counts[frame]), options);
        ASSERT_EQ(padded.status[frame], kOk);
        ASSERT_EQ(padded.nms_result(frame, counts[frame], {part(0, rows), &options}), expected) << "frame " << frame;
      } catch (const Error& expected) {
        EXPECT_THAT(
            [&] {
              check_nms_status({&padded.status[frame], 1}, {&padded.details[frame], 1});
            },
            IsRefused(expected.what()));
        EXPECT_EQ(padded.nms_result(frame, 0, {part(0, rows), &options}).indices.size(), 0);
      }
    }
  }
}

TEST_P(PaddedCalls, GreedyRowsComeBackAsTheyWereGiven) {
  const std::vector<double> boxes{0.1, 0.2, 1000.3, 10, 0.1, 0.2, 1000.3, 10, 50, 50, 0.7, 0.9};
  const std::vector<float> scores{0.5F, 0.4F, 0.9F};
  const std::vector<int32_t> classes{7, 7, -3};
  const NmsOptions options{.max_output = 3, .box_format = BoxFormat::kXywh};
  const Padded padded = run(PaddedNmsTask{{boxes, scores, classes}, 1, &options});
  EXPECT_THAT(padded.indices, ElementsAre(2, 0, -1));
  EXPECT_THAT(padded.classes, ElementsAre(-3, 7, -1));
  EXPECT_THAT(padded.scores, ElementsAre(0.9F, 0.5F, 0));
  EXPECT_THAT(padded.boxes, ElementsAre(50, 50, 0.7F, 0.9F, 0.1F, 0.2F, 1000.3F, 10, 0, 0, 0, 0));
}

TEST_P(PaddedCalls, ABadCountOrAFullFrameHarmsNoOther) {
  const Scene scene = chain(16);
  const std::vector<int64_t> counts{-1, 3, 5, 4};
  NmsOptions options{.max_output = 2};
  const PaddedNmsTask task{
      {std::span(scene.boxes).first(16), std::span(scene.scores).first(4)}, 4, &options, counts, 3};
  const Padded padded = run(task);
  EXPECT_THAT(padded.status, ElementsAre(kBadCount, kOk, kBadCount, kPastCapacity));
  EXPECT_THAT(padded.details, ElementsAre(-1, 0, 5, 4));
  EXPECT_THAT(padded.indices, ElementsAre(-1, -1, 0, 2, -1, -1, -1, -1));
  EXPECT_THAT([&] { check_nms_status(padded.status, padded.details); }, IsRefused("frame 0: the count is -1"));
  options.max_candidates = 3;
  EXPECT_THAT(run(task).counts, ElementsAre(0, 2, 0, 2));
}

TEST_P(PaddedCalls, AnImagePastItsCapacityIsReportedOrCutToMaxCandidates) {
  size_t past = 0;
  size_t within = 0;
  for (uint64_t seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE(concat("seed ", seed));
    Random random(seed);
    Heads heads = any_heads(random, 3, random.pick({40, 300, 2100}));
    NmsOptions& options = heads.options.nms;
    options.max_output = 100;
    options.max_candidates.reset();
    options.invalid = random.one_in(4) ? InvalidRows::kReject : InvalidRows::kDrop;
    for (int i = 0; i < 5 && heads.options.layout != Layout::kEndToEnd && seed % 2 == 0; ++i)
      heads.head[random.below(std::ssize(heads.head))] = NAN;
    heads.options.return_extras = false;  // NaN would not compare equal.
    if (heads.options.layout == Layout::kEndToEnd && heads.input.head.shape[1] != 6 && heads.input.head.shape[2] != 6)
      heads.options.return_extras = true;

    std::vector<int64_t> candidates;
    DetectOptions lenient = heads.options;
    lenient.nms.invalid = InvalidRows::kDrop;
    const std::vector<Detections> whole = detect(
        cpu(), {&heads.input, &lenient, [&](size_t count) { candidates.push_back(static_cast<int64_t>(count)); }});
    const int64_t capacity = candidates[random.below(3)];
    const Padded padded = run(PaddedDetectTask{&heads.input, &lenient, capacity});
    for (size_t image = 0; image < 3; ++image) {
      const bool is_past = candidates[image] > capacity;
      ++(is_past ? past : within);
      ASSERT_EQ(padded.status[image], is_past ? kPastCapacity : kOk);
      ASSERT_EQ(padded.details[image], is_past ? candidates[image] : 0);
      ASSERT_TRUE(is_past ? padded.detections(image).size() == 0 : padded.detections(image) == whole[image]);
    }

    const int64_t room = random.below(capacity + 1);
    options.max_candidates = random.pick({room, room / 2});
    const Padded cut = run(PaddedDetectTask{&heads.input, &heads.options, room});
    try {
      const std::vector<Detections> expected = detect(cpu(), {&heads.input, &heads.options});
      for (size_t image = 0; image < 3; ++image)
        ASSERT_TRUE(cut.status[image] == kOk && cut.detections(image) == expected[image]);
    } catch (const Error& expected) {
      EXPECT_THAT([&] { check_detect_status(cut.status, cut.details); }, IsRefused(expected.what()));
    }
  }
  EXPECT_GT(past, 50);
  EXPECT_GT(within, 50);
}

TEST_P(PaddedCalls, ImageSizesMayLieBesideTheHead) {
  Random random(5);
  constexpr int64_t kImages = 600;  // Their sizes take more than one kernel's arguments.
  std::vector<float> head;
  std::vector<int64_t> sizes;
  DetectInput input;
  for (int64_t image = 0; image < kImages; ++image) {
    head.insert(head.end(), {random.between(-0.1F, 0.5F), 0.2F, 0.6F, random.between(0.5F, 1.1F), 0.9F, 1});
    input.image_sizes.push_back(
        {static_cast<int32_t>(1 + random.below(3000)), static_cast<int32_t>(1 + random.below(3000))});
    sizes.insert(sizes.end(), {input.image_sizes.back().width, input.image_sizes.back().height});
  }
  input.head = {head, {kImages, 1, 6}};
  const DetectInput without_sizes{input.head};
  sizes[3] = 0;
  for (const std::optional<ImageSize> network : {std::optional<ImageSize>(), std::optional(ImageSize{640, 384})}) {
    const DetectOptions options{
        .layout = Layout::kEndToEnd, .nms = {.max_output = 1}, .normalized = true, .network_size = network};
    const std::vector<Detections> expected = detect(cpu(), {&input, &options});
    const Padded early = run(PaddedDetectTask{&input, &options});
    const Padded late = run(PaddedDetectTask{&without_sizes, &options, {}, sizes});
    for (size_t image = 0; image < kImages; ++image) {
      ASSERT_TRUE(early.detections(image) == expected[image]);
      ASSERT_TRUE(image == 1 ? late.status[1] == kBadImageSize && late.counts[1] == 0
                             : late.detections(image) == expected[image]);
    }
  }
}

TEST(PaddedTasks, WhatDoesNotFitIsRefusedByName) {
  const Scene scene = chain(4);
  NmsOptions options;
  PaddedNmsTask task{scene.frame(), 1, &options};
  EXPECT_THAT([&] { shape_of(task); }, IsRefused("needs max_output"));
  options.max_output = 4;
  CpuContext cpu;
  EXPECT_THAT([&] { nms_padded(cpu, task, {}); }, IsRefused("the output counts is null"));
  task.counts = scene.scores;
  EXPECT_THAT([&] { shape_of(task); }, IsRefused("counts", "integers"));
  task.capacity = -1;
  EXPECT_THAT([&] { shape_of(task); }, IsRefused("capacity is -1"));
}

}  // namespace
}  // namespace winnow::testing
