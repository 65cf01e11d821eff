// A CPU context with several threads answers, fails and stops as one with a single thread does.

#include <deque>
#include <thread>

#include "kernels/padded_calls.h"
#include "support/expect.h"
#include "support/exports.h"
#include "support/same_outcome.h"
#include "support/scenes.h"

namespace winnow::testing {
namespace {

class Threads : public ::testing::Test {
 protected:
  CpuContext one_;
  CpuContext several_{{.threads = 4}};
};

TEST_F(Threads, EachFrameHasItsOwnAnswerOrError) {
  Random random(1);
  std::deque<Scene> scenes;
  std::vector<NmsTask> tasks;
  const NmsOptions options{.return_keeper = true};
  while (tasks.size() < 60) {
    Scene& scene = scenes.emplace_back(clusters(random, 1 + random.below(900)));
    if (tasks.size() % 7 == 3) scene.scores[0] = NAN;
    tasks.push_back({scene.frame(), &options});
  }
  const std::vector<Outcome<NmsResult>> outcomes = nms_frames(several_, tasks);
  for (size_t i = 0; i < tasks.size(); ++i) {
    if (i % 7 == 3) {
      EXPECT_THAT([&] { outcomes[i].value(); }, IsRefused("row 0"));
    } else {
      EXPECT_EQ(outcomes[i].value(), nms(one_, tasks[i].frame, options));
    }
  }
}

TEST_F(Threads, HeadsGiveTheSameDetectionsAndTheSameFirstError) {
  for (uint64_t seed = 0; seed < 120; ++seed) {
    Random random(seed);
    const Export given = any_export(random, all<Layout>()[seed % all<Layout>().size()], 70, seed % 4 == 3);
    const auto on = [&](CpuContext& context) {
      return outcome_of([&] { return detect(context, {&given.input, &given.options}); });
    };
    ASSERT_TRUE(are_same(on(several_), on(one_))) << "seed " << seed;
  }
}

TEST_F(Threads, OnlyTheCallerIsAskedWhetherToStopAndAllStop) {
  Scene endless;
  for (int row = 0; row < 200'000; ++row) {
    endless.boxes.insert(endless.boxes.end(), {0, 0, 1000, 1e-3F, 1e-5F * static_cast<float>(row)});
    endless.scores.push_back(1);
  }
  const NmsOptions options{.box_format = BoxFormat::kCxcywha};
  const std::vector<NmsTask> tasks(9, {endless.frame(), &options});
  int asked = 0;
  const StopCheck stop = [&, caller = std::this_thread::get_id()] {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    return ++asked > 20;
  };
  EXPECT_THAT([&] { nms_frames(several_, tasks, stop); }, Fails(Code::kCancelled, "stopped"));
}

}  // namespace
}  // namespace winnow::testing
