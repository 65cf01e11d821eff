// The C++ client and a real server, with tensors in shared memory. tests/python/end_to_end has the bad references.

#include <cmath>
#include <cstring>

#include "server/fakes.h"
#include "server/running.h"
#include "support/expect.h"
#include "support/heads.h"
#include "support/same_outcome.h"
#include "support/scenes.h"
#include "support/tensors.h"

namespace winnow::testing {
namespace {

using namespace server;

class SharedMemory : public ::testing::TestWithParam<BackendChoice> {
 protected:
  void SetUp() override {
    if (GetParam() == BackendChoice::kCuda) {
      WINNOW_NEEDS_GPU();
    }
    config_.listen = {"unix:" + socket_path("calls")};
    config_.shared_memory_listen = socket_path("memory");
    config_.limits.max_shared_bytes = 64 << 20;
    server_.emplace(config_, hardware_);
    by_value_.emplace(server_->address(), ClientOptions{.sift = false});
    client_.emplace(server_->address(), ClientOptions{.shared_memory = config_.shared_memory_listen});
    stream_ = client_->stream();
  }

  /// Points `elements` at a copy of them in a shared array, which lasts until the test ends or clears `arrays_`.
  std::span<std::byte> share(ArrayView& elements) {
    const std::span array = arrays_.emplace_back(client_->shared_array<std::byte>(elements.bytes() + 64)).subspan(64);
    std::copy_n(static_cast<const std::byte*>(elements.data), array.size(), array.begin());
    elements.data = array.data();
    return array;
  }

  Caller& either_caller(Random& random) { return random.one_in(2) ? static_cast<Caller&>(*client_) : *stream_; }
  double bytes_via(const std::string& way) {
    return scraped(*server_, concat("winnow_input_bytes_total{via=\"", way, "\"}"));
  }
  double regions() { return scraped(*server_, "winnow_shared_memory_regions"); }

  Hardware hardware_;
  Config config_ = test_config(GetParam());
  std::optional<Server> server_;
  std::optional<Client> by_value_, client_;
  std::unique_ptr<Stream> stream_;
  std::vector<SharedArray<std::byte>> arrays_;
};
INSTANTIATE_TEST_SUITE_P(, SharedMemory, ::testing::Values(BackendChoice::kCpu, BackendChoice::kCuda),
                         [](const auto& each) { return std::string(to_string(each.param)); });

TEST_P(SharedMemory, GivesTheSameAnswersAndErrorsAsByValue) {
  Random random(15);
  for (int trial = 0; trial < 30; ++trial, arrays_.clear()) {
    SCOPED_TRACE(trial);
    Scene scene = any_scene(random, random.below(trial % 10 == 0 ? 5000 : 300));
    const NmsOptions options = any_options(random, scene);
    if (!scene.scores.empty() && random.one_in(3)) scene.scores.back() = NAN;
    NmsFrame frame = scene.frame();
    const auto kept = outcome_of([&] { return by_value_->nms(frame, options); });
    share(frame.boxes);
    if (random.one_in(2)) share(frame.scores);
    EXPECT_TRUE(are_same(outcome_of([&] { return either_caller(random).nms(frame, options); }), kept));

    Heads heads = any_heads(random, 2, trial % 10 == 0 ? 1500 : 40);
    const auto found = outcome_of([&] { return by_value_->detect(heads.input, heads.options).images; });
    share(heads.input.head.elements);
    if (heads.input.scores) share(heads.input.scores->elements);
    EXPECT_TRUE(
        are_same(outcome_of([&] { return either_caller(random).detect(heads.input, heads.options).images; }), found));

    const Reduction reduction = any_reduction(random, 60'000);
    TensorView input = reduction.input;
    const auto reduce = [&](Caller& caller) {
      return outcome_of([&]() -> ReduceResult { return caller.reduce(input, reduction.options); });
    };
    const auto reduced = reduce(*by_value_);
    if (random.one_in(2)) share(input.elements);
    EXPECT_TRUE(are_same(reduce(either_caller(random)), reduced));
  }
  EXPECT_GT(bytes_via("reference"), 1e6);
}

TEST_P(SharedMemory, FramesThatAdjoinInOneArrayGiveTheSameAnswers) {
  Random random(3);
  const SharedArray<std::byte> array = client_->shared_array<std::byte>(8 << 20);
  for (int trial = 0; trial < 10; ++trial) {
    std::vector<Scene> scenes(1 + random.below(40));
    std::vector<NmsFrame> frames;
    for (Scene& scene : scenes) frames.push_back((scene = clusters(random, random.below(1500))).frame());
    const NmsOptions options{.return_keeper = random.one_in(2)};
    const std::vector<NmsResult> expected = by_value_->nms_frames(frames, options).frames;

    std::byte* next = array.data();
    const auto move_in = [&](ArrayView& elements) {
      next += random.pick({0, 0, 0, 4, 8, 1000});
      std::byte* place = std::exchange(next, next + elements.bytes());
      std::copy_n(static_cast<const std::byte*>(elements.data), elements.bytes(), place);
      elements.data = place;
    };
    for (NmsFrame& frame : frames) move_in(frame.boxes);
    for (NmsFrame& frame : frames) move_in(frame.scores);
    EXPECT_TRUE(either_caller(random).nms_frames(frames, options).frames == expected) << trial;
  }
}

TEST_P(SharedMemory, LargeOrdinaryArraysAndResultsShareOneReusedRegion) {
  Random random(1);
  const Tensor input = any_tensor(random, DType::kFloat32, {100, 1000});
  const ReduceOptions options{.op = ReduceOp::kSoftmax, .axis = 1};
  const std::array replies{client_->reduce(input, options), stream_->reduce(input, options),
                           client_->reduce_async(input, options).get()};
  EXPECT_LT(bytes_via("value"), 1000);
  EXPECT_EQ(regions(), 1);
  const ReduceResult expected = by_value_->reduce(input, options);
  for (const ReduceResult& reply : replies) EXPECT_TRUE(reply == expected);
}

TEST_P(SharedMemory, ARegionLastsAsLongAsItsArrayAndItsCalls) {
  std::future<ReduceReply> sum;
  {
    const SharedArray<int32_t> ones = client_->shared_array<int32_t>(1'000'000);
    std::ranges::fill(ones, 1);
    EXPECT_EQ(scraped(*server_, "winnow_shared_memory_bytes"), 4e6);
    sum = client_->reduce_async(TensorView(ones), {});
  }
  EXPECT_EQ(sum.get().values->as<int64_t>()[0], 1'000'000);
  await([&] { return regions() == 0; });
}

TEST_P(SharedMemory, TheClientRegistersAgainAfterARestart) {
  const SharedArray<int32_t> ones = client_->shared_array<int32_t>(1000);
  std::ranges::fill(ones, 1);
  const std::vector<int32_t> twos(100'000, 2);
  for (Caller* caller : std::array<Caller*, 2>{&*client_, stream_.get()}) {
    EXPECT_EQ(caller->reduce(TensorView(twos), {}).values->as<int64_t>()[0], 200'000);
    server_.emplace(config_, hardware_);
    EXPECT_EQ(caller->reduce(TensorView(ones), {}).values->as<int64_t>()[0], 1000);
    EXPECT_EQ(caller->reduce(TensorView(twos), {}).values->as<int64_t>()[0], 200'000);
    EXPECT_EQ(bytes_via("reference"), 404'000);
  }
}

TEST_P(SharedMemory, PastTheLimitASharedArrayIsRefusedAndAnOrdinaryOneGoesByValue) {
  const SharedArray<uint8_t> all = client_->shared_array<uint8_t>(64 << 20);
  EXPECT_THAT([&] { client_->shared_array<float>(1); }, Fails(Code::kResourceExhausted, "--max-shared-bytes"));
  const std::vector<int32_t> twos(100'000, 2);
  EXPECT_EQ(client_->reduce(TensorView(twos), {}).values->as<int64_t>()[0], 200'000);
}

TEST_P(SharedMemory, IdleScratchMakesWayForASharedArrayRightAfterItsCall) {
  const std::vector<float> ordinary(100'000);
  for (int trial = 0; trial < 10; ++trial) {
    client_->reduce(TensorView(ordinary), {});
    EXPECT_NO_THROW(client_->shared_array<std::byte>(config_.limits.max_shared_bytes));
  }
  EXPECT_EQ(bytes_via("reference"), 10 * 400'000);
}

TEST_P(SharedMemory, AWrongSetUpIsNamed) {
  EXPECT_THAT([&] { by_value_->shared_array<float>(1); }, Fails(Code::kFailedPrecondition, "shared_memory"));
  Client absent(server_->address(), {.shared_memory = socket_path("absent")});
  EXPECT_THAT([&] { absent.shared_array<float>(1); }, Fails(Code::kUnavailable, "absent", "--shared-memory-listen"));

  Config other_config = test_config(BackendChoice::kCpu);
  other_config.shared_memory_listen = socket_path("other");
  const Server other(other_config, hardware_);
  Client crossed(server_->address(), {.shared_memory = other_config.shared_memory_listen});
  const SharedArray<float> array = crossed.shared_array<float>(1);
  EXPECT_THAT([&] { crossed.reduce(TensorView(array), {}); }, Fails(Code::kNotFound, "another server"));
  EXPECT_THAT([&] { crossed.stream()->reduce(TensorView(array), {}); }, Fails(Code::kNotFound, "another server"));
}

/// Rewrites floats without a pause: now to values that no check would pass, and now back.
class Scribbler {
 public:
  explicit Scribbler(const std::vector<std::span<std::byte>>& arrays)
      : thread_([arrays](const std::stop_token& stop) {
          Random random(1);
          while (!stop.stop_requested()) {
            const std::span<std::byte> bytes = arrays[random.below(arrays.size())];
            volatile float& number = reinterpret_cast<float*>(bytes.data())[random.below(bytes.size() / sizeof(float))];
            const float before = number;
            number = random.pick({NAN, INFINITY, -3e38F, 3e38F, 9e8F, -1.0F, 0.9F});
            if (!random.one_in(1000)) number = before;
          }
        }) {}

 private:
  std::jthread thread_;
};

TEST_P(SharedMemory, InputThatChangesDuringACallGetsAnAnswerOrARefusal) {
  Random random(2);
  const auto try_often = [](const std::vector<std::span<std::byte>>& arrays, const auto& call) {
    const Scribbler scribbler(arrays);
    for (int i = 0; i < 5; ++i) {
      const auto outcome = outcome_of(call);
      EXPECT_TRUE(outcome.ok() || outcome.error().code() == Code::kInvalidArgument) << outcome.error().what();
    }
  };
  for (int trial = 0; trial < 10; ++trial, arrays_.clear()) {
    Scene scene = clusters(random, 1 + random.below(1500));
    NmsOptions options = any_options(random, scene, random.one_in(4));
    options.invalid = InvalidRows::kDrop;
    NmsFrame frame = scene.frame();
    try_often({share(frame.boxes), share(frame.scores)}, [&] { return client_->nms(frame, options); });

    Heads heads = any_heads(random, 2, 1 + random.below(300));
    heads.options.nms.invalid = InvalidRows::kDrop;
    try_often({share((heads.input.scores ? *heads.input.scores : heads.input.head).elements)},
              [&] { return client_->detect(heads.input, heads.options); });

    const Tensor tensor = any_tensor(random, DType::kFloat32, {random.pick<int64_t>({1, 7}), 3000});
    TensorView input = tensor;
    ReduceOptions reduction{.op = random.pick({ReduceOp::kTopK, ReduceOp::kArgMax, ReduceOp::kSoftmax}), .axis = 1};
    if (reduction.op == ReduceOp::kTopK) reduction.k = random.pick({1, 50, 2000});
    try_often({share(input.elements)}, [&] { return client_->reduce(input, reduction); });
  }
}

}  // namespace
}  // namespace winnow::testing
