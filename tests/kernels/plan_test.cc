// The GPU's planners at their extremes. They are pure, so this needs no GPU and no memory.

#include <algorithm>

#include "detect/planner.h"
#include "nms/planner.h"
#include "reduce/planner.h"
#include "reduce/request.h"
#include "support/expect.h"

namespace winnow::testing {
namespace {

namespace nms_plan = suppression;

/// No address in it is ever read.
NmsFrame frame_of_rows(size_t rows) { return {{nullptr, 4 * rows, DType::kFloat32}, {nullptr, rows, DType::kFloat32}}; }

const NmsOptions kEveryPhase{
    .max_per_class = 1, .max_output = 300, .return_keeper = true, .method = NmsMethod::kMergeWeighted};

TEST(Planning, EveryScheduleFitsItsListAndAGrid) {
  using namespace nms_plan;
  uint32_t most_phases = 0;
  for (const uint32_t rows :
       {0U, 1U, 1024U, 1025U, 65'536U, 65'537U, kSpanRows + 1, 41'000'000U, uint32_t{kMaxNmsRows}}) {
    for (const uint32_t chunks : {chunks_for(rows), kMostChunks}) {
      for (uint32_t bits = 0; bits < 3 * 64; ++bits) {
        const auto has = [bits](int bit) { return (bits >> bit & 1) != 0; };
        const Features features{has(0) ? 0 : kNone, has(1), has(2), has(3), has(4), has(5), false, false, false};
        Schedule schedule{};
        schedule.list(features, {chunks, rows}, static_cast<Stage>(bits / 64));
        ASSERT_LE(schedule.phase_count, Schedule::kMostPhases);
        uint64_t tasks = 0;
        for (const Phase& phase : std::span(schedule.phases, schedule.phase_count)) {
          ASSERT_EQ(phase.first_task, tasks);
          ASSERT_LE(phase.tasks_awaited, phase.first_task) << "a task would wait for a later one";
          ASSERT_EQ(schedule.phase_of(phase.first_task).first_task, phase.first_task);
          tasks += uint64_t{chunks} * phase.tasks_per_chunk;
        }
        ASSERT_EQ(schedule.task_count, tasks);
        ASSERT_LE(tasks, INT32_MAX);
        most_phases = std::max(most_phases, schedule.phase_count);
      }
    }
  }
  EXPECT_EQ(most_phases, 23);
}

TEST(Planning, TheSortReachesEveryRun) {
  for (uint32_t rows = 1; rows <= kMaxNmsRows; rows += rows / 7 + 1) {
    const auto [passes, ways] = nms_plan::sorting_for(rows);
    EXPECT_GE(std::pow(ways, passes), nms_plan::chunks_for(rows)) << rows;
    EXPECT_LE(ways, nms_plan::kMostSortWays);
  }
}

TEST(Planning, MemoryIsLinearUpToTheLargestFrame) {
  for (const size_t rows : {size_t{100'000}, size_t{41'000'000}, kMaxNmsRows}) {
    const size_t bytes = shape_of(PaddedNmsTask{frame_of_rows(rows), 1, &kEveryPhase}).workspace_bytes;
    EXPECT_GT(bytes, 100 * rows);
    EXPECT_LT(bytes, 200 * rows);
  }
}

TEST(Planning, WhatTheKernelsCannotAddressIsRefused) {
  const auto planning = [](size_t frames, size_t rows) {
    return [=] { shape_of(PaddedNmsTask{frame_of_rows(rows), frames, &kEveryPhase}); };
  };
  EXPECT_NO_THROW(planning(nms_plan::kMostChunks, 0)());
  EXPECT_NO_THROW(planning(kMaxNmsRows / 32, 1)());
  for (const auto& [frames, rows] : {std::pair<size_t, size_t>{1, kMaxNmsRows + 1},
                                     {2, kMaxNmsRows / 2 + 1},
                                     {kMaxNmsRows / 32 + 1, 1},
                                     {nms_plan::kMostChunks + 1, 0},
                                     {SIZE_MAX, 1000}}) {
    EXPECT_THAT(planning(frames, rows), Fails(Code::kResourceExhausted, "that one call takes"));
  }
}

TEST(Planning, ABatchIsSplitByRuleAndItsFramesShareNoSlot) {
  const NmsOptions usual;
  const NmsOptions other{.metric = Metric::kIos};
  std::vector<ResidentNmsTask> tasks;
  for (const size_t rows : {33, 7, 0, 257}) tasks.push_back({{frame_of_rows(rows), rows == 7 ? &other : &usual}});
  MemoryPlan sizes;
  const std::vector<nms_plan::Plan> plans = nms_plan::plan_frames(tasks, nullptr, NmsStrategy::kAuto, sizes);
  ASSERT_EQ(plans.size(), 2);
  EXPECT_FALSE(plans[0].features.needs_any_overlap);
  EXPECT_TRUE(plans[1].features.needs_any_overlap);
  ASSERT_EQ(plans[0].frame_count, 3);
  EXPECT_EQ(plans[0].frames()[2].first_slot, 64);
  EXPECT_EQ(plans[0].frames()[2].first_chunk, 2);
  EXPECT_EQ(plans[0].extent.chunks, 4);
}

TEST(Planning, CapacitySizesDetectsWorkspace) {
  const auto workspace = [](int64_t images, int64_t anchors, std::optional<int64_t> capacity) {
    const DetectInput input{
        {{nullptr, static_cast<size_t>(images * 84 * anchors), DType::kFloat16}, {images, 84, anchors}}};
    const DetectOptions options{
        .layout = Layout::kYolov8, .nms = {.max_candidates = 1000, .max_output = 300}, .multi_label = true};
    return shape_of(PaddedDetectTask{&input, &options, capacity}).workspace_bytes;
  };
  EXPECT_EQ(workspace(0, 8400, {}), 0);
  EXPECT_EQ(workspace(32, 8400, {}), workspace(32, 8400, 8400));
  EXPECT_EQ(workspace(1, 8400, INT64_MAX), workspace(1, 8400, 8400 * 80));
  EXPECT_LT(workspace(32, 8400, 1000), 32 * 1000 * 160);
  EXPECT_LT(workspace(1, kMaxNmsRows, 1000), kMaxNmsRows / 16);
  EXPECT_THAT([&] { workspace(512, 8400, INT64_MAX); }, Fails(Code::kResourceExhausted));
  EXPECT_THAT([&] { workspace(4096, kMaxNmsRows, 1); }, Fails(Code::kResourceExhausted, "too many anchors"));
}

TEST(Planning, TheLongestReductionsTakeAFewLaunches) {
  const TensorView longest({nullptr, kMaxReduceLength, DType::kFloat32}, {kMaxReduceLength});
  for (const ReduceOptions& options :
       {ReduceOptions{ReduceOp::kSum}, {ReduceOp::kSoftmax}, {.op = ReduceOp::kTopK, .k = 5}}) {
    const reduction::Job job = reduction::job_of(longest, options);
    MemoryPlan sizes;
    EXPECT_LE(reduction::plan_launches({&job, 1}, sizes).size(), 10);
    EXPECT_EQ(sizes.table_bytes(), 0);
    EXPECT_LT(workspace_bytes({longest, options}), longest.elements.bytes() / 50);
  }
}

}  // namespace
}  // namespace winnow::testing
