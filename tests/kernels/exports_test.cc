// Every layout gives the same bits wherever it runs. tests/python/answers checks that those are the right ones.

#include <hwy/targets.h>

#include "kernels/padded_calls.h"
#include "kernels/targets.h"
#include "support/exports.h"
#include "support/same_outcome.h"

namespace winnow::testing {
namespace {

using ::testing::ElementsAre;

class Exports : public OnEveryTarget {
 protected:
  Detections run(const DetectInput& input, const DetectOptions& options) {
    return run_detect({{&input, &options}})[0].value().at(0);
  }
};
WINNOW_RUN_ON(Exports, all_targets({NmsStrategy::kAuto}));

/// With the portable instruction set, whatever the test's own is.
DetectOutcome portable_outcome(const Export& given, const Target& target) {
  hwy::SetSupportedTargetsForTest(0);
  hwy::SetSupportedTargetsForTest(hwy::SupportedAndGeneratedTargets().back());
  CpuContext context;
  DetectOutcome outcome = outcome_of([&] { return detect(context, {&given.input, &given.options}); });
  hwy::SetSupportedTargetsForTest(target.instruction_set);
  return outcome;
}

TEST_P(Exports, EveryLayoutAndTypeGivesOneAnswer) {
  for (const Layout layout : all<Layout>()) {
    size_t found = 0;
    for (uint64_t seed = 0; seed < 16; ++seed) {
      SCOPED_TRACE(concat(to_string(layout), ", seed ", seed));
      Random random(seed * 100 + static_cast<uint64_t>(layout));
      const bool is_spoiled = seed % 4 == 3;
      const Export given = any_export(random, layout, random.pick({32, 70, 160}), is_spoiled);
      const DetectOutcome expected = portable_outcome(given, GetParam());
      ASSERT_TRUE(expected.ok() || (is_spoiled && expected.error().details().row)) << expected.error().what();
      ASSERT_TRUE(are_same(run_detect({{&given.input, &given.options}})[0], expected));
      for (size_t i = 0; expected.ok() && i < expected.value().size(); ++i) found += expected.value()[i].size();
    }
    EXPECT_GT(found, 100) << to_string(layout);
  }
}

TEST_P(Exports, LayoutsShareABatch) {
  Random random(16);
  std::deque<Export> calls;
  std::vector<DetectTask> tasks;
  for (const Layout layout : all<Layout>()) {
    for (const bool is_spoiled : {false, true}) {
      const Export& given = calls.emplace_back(any_export(random, layout, 70, is_spoiled));
      tasks.push_back({&given.input, &given.options});
    }
  }
  const std::vector<DetectOutcome> outcomes = run_detect(tasks);
  for (size_t i = 0; i < calls.size(); ++i)
    EXPECT_TRUE(are_same(outcomes[i], portable_outcome(calls[i], GetParam()))) << "call " << i;
}

TEST_P(Exports, ARowOfNoImageIsRefused) {
  std::vector<float> rows{1, 0, 0, 9, 9, 2, 0.9F, 0, 20, 0, 29, 9, 3, 0.8F, 5, 0, 0, 1, 1, 0, 0.1F};
  DetectInput input{.head = {rows, {3, 7}}, .transforms = {{}, {}}};
  const DetectOptions options{Layout::kYolov7EndToEnd};
  EXPECT_THAT(run(input, options).indices, ElementsAre(1));
  input.transforms.clear();
  EXPECT_THAT([&] { run(input, options); }, IsRefused("image 0: anchor 0: ", "not that of an image"));
}

TEST_P(Exports, ALayoutsDefaultYieldsToOneThatIsNamed) {
  const std::vector<float> boxes{0.25F, 0.25F, 0.5F, 0.5F};
  const std::vector<float> scores{0.5F, 0.25F};
  const DetectInput input{{boxes, {1, 1, 4}}, TensorView(scores, {1, 1, 2}), {{100, 100}}};
  DetectOptions options{Layout::kDetr};
  EXPECT_THAT(run(input, options).boxes, ElementsAre(0, 0, 50, 50));
  options.explicit_defaults = {"box_format", "activation"};
  EXPECT_THAT(run(input, options).boxes, ElementsAre(25, 25, 50, 50));
  EXPECT_THAT(run(input, options).scores, ElementsAre(0.5F));
  options.explicit_defaults = {"clip"};
  EXPECT_THAT([&] { run(input, options); }, IsRefused("explicit_defaults has 'clip'"));
}

TEST_P(Exports, MasksOfManyCallsShareABatchAndOneThatIsRefusedFailsAlone) {
  Random random(17);
  std::deque<Export> calls;
  std::vector<DetectTask> tasks;
  while (calls.size() < 14) {
    Export made = any_export(random, Layout::kYolov8, 70, false);
    if (!made.input.prototypes) continue;
    const Export& given = calls.emplace_back(std::move(made));
    tasks.push_back({&given.input, &given.options});
  }
  calls[3].options.masks = MaskFormat::kRle;
  tasks[3].admit_masks = [](const MaskLoad& load) {
    throw Error(Code::kResourceExhausted, concat(load.pixels, " pixels"));
  };
  const std::vector<DetectOutcome> outcomes = run_detect(tasks);
  EXPECT_THAT([&] { outcomes[3].value(); }, Fails(Code::kResourceExhausted, "pixels"));
  size_t pixels = 0;
  for (size_t i = 0; i < calls.size(); ++i) {
    if (i == 3) continue;
    ASSERT_TRUE(are_same(outcomes[i], portable_outcome(calls[i], GetParam()))) << "call " << i;
    pixels += std::ranges::count(outcomes[i].value()[0].masks.value().pixels, 1);
  }
  EXPECT_GT(pixels, 1000);
}

TEST_P(Exports, DetectionsAndDenseMasksCanStayOnTheDevice) {
  if (kind() != Target::Kind::kCudaResident || is_padded()) GTEST_SKIP() << "only detect_on_device leaves them there";
  Random random(18);
  for (size_t tried = 0; tried < 18;) {
    Export given = any_export(random, Layout::kYolov8, 70, false);
    if (!given.input.prototypes) continue;
    given.options.masks = std::array{MaskFormat::kDense, MaskFormat::kRle, MaskFormat::kCrops}[tried++ % 3];
    const bool is_dense = given.options.masks == MaskFormat::kDense;
    const std::vector<Detections> images = detect(cpu(), {&given.input, &given.options});
    std::vector<uint8_t> expected;
    std::vector<int64_t> anchors;
    for (const Detections& found : images) {
      anchors.insert(anchors.end(), found.indices.begin(), found.indices.end());
      if (is_dense) expected.insert(expected.end(), found.masks->pixels.begin(), found.masks->pixels.end());
    }
    DeviceMemory memory;
    for_each_tensor(given.input, [&](TensorView& tensor) { tensor.elements = memory.upload(tensor.elements); });
    const DetectShape shape = shape_of(given.input, given.options);
    DetectionArrays arrays;
    const PlaceDetections place = [&](size_t rows, size_t mask_bytes) {
      EXPECT_EQ(mask_bytes, expected.size());
      return arrays = {memory.allocate<float>(4 * rows),
                       memory.allocate<float>(rows),
                       memory.allocate<int64_t>(rows),
                       memory.allocate<int64_t>(rows),
                       memory.allocate<float>(rows * shape.extras),
                       memory.allocate<float>(rows * shape.keypoint_numbers),
                       memory.allocate<uint8_t>(mask_bytes)};
    };
    const std::vector<PlacedImage> placed = detect_on_device(cuda(), {&given.input, &given.options}, place, nullptr);
    ASSERT_EQ(placed.size(), images.size());
    for (size_t i = 0; i < images.size(); ++i)
      EXPECT_TRUE(placed[i].masks == (is_dense ? std::nullopt : images[i].masks));
    EXPECT_TRUE(DeviceMemory::download(arrays.indices, anchors.size()) == anchors);
    EXPECT_TRUE(DeviceMemory::download(arrays.masks, expected.size()) == expected);
  }
}

class PaddedExports : public OnEveryTarget {};
WINNOW_RUN_ON(PaddedExports, padded_targets());

TEST_P(PaddedExports, AnImagePastItsCapacityIsCutToMaxCandidates) {
  for (const Layout layout : all<Layout>()) {
    size_t cut = 0;
    for (uint64_t seed = 0; seed < 6; ++seed) {
      SCOPED_TRACE(concat(to_string(layout), ", seed ", seed));
      Random random(seed * 100 + static_cast<uint64_t>(layout));
      Export given = any_export(random, layout, random.pick({70, 300}), seed % 3 == 2);
      given.input.tile_offsets.clear();
      given.options.merge.reset();
      if (given.input.prototypes) given.options.masks = MaskFormat::kDense, given.input.image_sizes.resize(1);
      given.options.nms.max_output = 20;
      given.options.nms.max_candidates = 8;
      const auto trimmed = outcome_of([&] {
        const Padded padded = PaddedCall(cpu_unless_gpu(), PaddedDetectTask{&given.input, &given.options, 8}).run();
        check_detect_status(padded.status, padded.details);
        std::vector<Detections> images;
        while (images.size() < padded.shape.images) images.push_back(padded.detections(images.size()));
        return images;
      });
      ASSERT_TRUE(are_same(trimmed, portable_outcome(given, GetParam())));
      cut += trimmed.ok() && trimmed.value()[0].truncated ? 1 : 0;
    }
    EXPECT_GT(cut, 0) << to_string(layout);
  }
}

TEST_P(PaddedExports, ASceneIsRefused) {
  const std::vector<float> row{0, 0, 9, 9, 0.9F, 0};
  const DetectInput input{.head = {row, {1, 1, 6}}, .tile_offsets = {{0, 0}}};
  const DetectOptions options{Layout::kEndToEnd, {.max_output = 1}};
  EXPECT_THAT([&] { shape_of(PaddedDetectTask{&input, &options}); }, IsRefused("cannot merge a scene"));
}

}  // namespace
}  // namespace winnow::testing
