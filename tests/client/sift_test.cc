// The C++ client's sifting, against a real server.

#include <cmath>

#include "server/running.h"
#include "support/expect.h"
#include "support/exports.h"
#include "support/heads.h"
#include "support/same_outcome.h"

namespace winnow::testing {
namespace {

class Sifting : public ::testing::Test {
 protected:
  double bytes_received() const { return scraped(server_, R"(winnow_input_bytes_total{via="value"})"); }

  server::Hardware hardware_;
  server::Server server_{test_config(server::BackendChoice::kCpu), hardware_};
  Client whole_{server_.address(), {.sift = false}};
  Client sifting_{server_.address(), {.sift = true}};
};

TEST_F(Sifting, GivesTheWholeHeadsAnswerOrError) {
  Random random(15);
  int refused = 0;
  double whole_bytes = 0;
  double sifted_bytes = 0;
  for (int trial = 0; trial < 300; ++trial) {
    Heads heads = any_heads(random, 1 + random.below(3), 1 + random.below(60));
    heads.options.return_extras &= !random.one_in(3);  // Then nothing spoiled is in the answer, where NaN != NaN.
    std::vector<float>& scored = heads.scores.empty() ? heads.head : heads.scores;
    for (int spoiled = heads.options.return_extras ? 0 : random.pick({0, 1, 20}); spoiled > 0; --spoiled) {
      std::vector<float>& numbers = random.one_in(2) ? scored : heads.head;
      numbers[random.below(numbers.size())] = random.pick({NAN, INFINITY, -INFINITY, -2.0F, 0.25F, -0.0F});
    }
    heads.options.nms.invalid = random.pick({InvalidRows::kReject, InvalidRows::kDrop});
    if (random.one_in(2)) heads.options.nms.score_threshold = random.pick({-1.0F, 0.7F, 0.95F, 2.0F});
    if (random.one_in(20)) heads.options.class_count = random.below(30);

    const double at_first = bytes_received();
    const auto expected = outcome_of([&] { return whole_.detect(heads.input, heads.options).images; });
    const double after_whole = bytes_received();
    ASSERT_TRUE(are_same(outcome_of([&] { return sifting_.detect(heads.input, heads.options).images; }), expected))
        << "trial " << trial;
    whole_bytes += after_whole - at_first;
    sifted_bytes += bytes_received() - after_whole;
    refused += expected.ok() ? 0 : 1;
  }
  EXPECT_GT(refused, 20);
  EXPECT_LT(refused, 200);
  EXPECT_LT(sifted_bytes, 0.8 * whole_bytes);
}

TEST_F(Sifting, GivesTheWholeAnswerInEveryLayoutAndType) {
  for (const Layout layout : all<Layout>()) {
    double saved_bytes = 0;
    for (uint64_t seed = 0; seed < 24; ++seed) {
      Random random(seed * 100 + static_cast<uint64_t>(layout));
      Export given = any_export(random, layout, 70, seed % 3 == 2);
      if (given.options.masks == MaskFormat::kDense) given.options.masks.reset();
      const double at_first = bytes_received();
      const auto expected = outcome_of([&] { return whole_.detect(given.input, given.options).images; });
      const double after_whole = bytes_received();
      ASSERT_TRUE(expected.ok() || expected.error().details().row) << expected.error().what();
      ASSERT_TRUE(are_same(outcome_of([&] { return sifting_.detect(given.input, given.options).images; }), expected))
          << to_string(layout) << ", seed " << seed;
      saved_bytes += (after_whole - at_first) - (bytes_received() - after_whole);
    }
    EXPECT_EQ(saved_bytes > 10'000, layout != Layout::kYolov7EndToEnd) << to_string(layout);
  }
}

TEST_F(Sifting, ALargeHeadIsSiftedUnlessToldNotTo) {
  constexpr int64_t kAnchors = 8400;
  std::vector<Float16> head(84 * kAnchors);
  for (const int64_t channel : {2, 3, 70}) head[channel * kAnchors + 5000] = {0x3C00};  // One.
  const DetectInput input{{head, {1, 84, kAnchors}}};
  Client usual(server_.address());
  const std::vector<Detections> images = usual.stream()->detect(input, {Layout::kYolov8}).images;
  EXPECT_LT(bytes_received(), 1000);
  EXPECT_EQ(images.at(0).indices, std::vector<int64_t>{5000});
  EXPECT_TRUE(whole_.detect(input, {Layout::kYolov8}).images == images);
  EXPECT_GT(bytes_received(), head.size());
}

}  // namespace
}  // namespace winnow::testing
