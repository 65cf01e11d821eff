#include "winnow/kernels/reduce.h"

#include <hwy/targets.h>

#include <algorithm>
#include <cmath>

#include "kernels/device_memory.h"
#include "kernels/targets.h"
#include "reference/reduce.h"
#include "support/tensors.h"

namespace winnow::testing {
namespace {

using ::testing::ElementsAre;
using enum ReduceOp;

class Reduce : public OnEveryTarget {
 protected:
  ReduceResult run(const TensorView& input, const ReduceOptions& options) { return run_reduce(input, options); }

  template <class T>
  std::vector<long double> values(const std::vector<T>& input, ReduceOp op) {
    return numbers_of(run(TensorView(input), {op}).values.value().view());
  }

  template <class T>
  std::vector<long double> indices(const std::vector<T>& input, ReduceOp op, std::optional<int64_t> k = {}) {
    return numbers_of(run(TensorView(input), {.op = op, .k = k}).indices.value().view());
  }

  /// The answer is right, and has the same bits as that of the CPU's best instruction set.
  void expect_right(const Tensor& input, const ReduceOptions& options) {
    SCOPED_TRACE(concat(to_string(options.op), " of ", to_string(input.dtype), to_string(input.shape), ", axis ",
                        options.axis.value_or(99), ", k ", options.k.value_or(0)));
    const Tensor before = input;
    const ReduceResult result = run(input, options);
    EXPECT_TRUE(input == before);
    hwy::SetSupportedTargetsForTest(0);
    EXPECT_TRUE(result == reduce(cpu(), input, options));
    hwy::SetSupportedTargetsForTest(GetParam().instruction_set);
    EXPECT_EQ(difference_from_reference(input, options, result), "");
  }
};
WINNOW_RUN_ON(Reduce, all_targets());

TEST_P(Reduce, AnyTensorWithAnyOptions) {
  for (uint64_t seed = 0; seed < 700 && !HasFailure(); ++seed) {
    Random random(seed);
    const auto [input, options] = any_reduction(random, random.pick({50, 2000, 20000}));
    expect_right(input, options);
  }
}

TEST_P(Reduce, LengthsAroundEveryEdge) {
  Random random(1);
  for (const int64_t edge : {4, 32, 128, 256, 1024, 4096}) {
    for (const int64_t length : {edge - 1, edge, edge + 1}) {
      for (const ReduceOp op : {kSum, kArgMax, kTopK, kSoftmax}) {
        const auto k =
            op == kTopK ? std::optional(std::min(length, random.pick<int64_t>({16, 17, 300}))) : std::nullopt;
        const DType dtype = random.pick({DType::kFloat32, DType::kFloat32, DType::kFloat16, DType::kFloat64});
        expect_right(any_tensor(random, dtype, {3, length}), {op, 1, k});
        expect_right(any_tensor(random, dtype, {length, 3}), {op, 0, k});
      }
    }
  }
}

TEST_P(Reduce, LinesThatTakeSeveralSteps) {
  Random random(2);
  for (const Shape& shape : {Shape{140'001}, Shape{17'000, 2}}) {
    for (const ReduceOp op : {kMean, kMin, kLogSumExp})
      expect_right(any_tensor(random, DType::kFloat32, shape), {op, 0});
    for (const int64_t k : {int64_t{5}, int64_t{300}, shape[0]})
      expect_right(any_tensor(random, DType::kFloat64, shape), {kTopK, 0, k});
  }
  // These take three.
  std::vector<uint8_t> bytes(17'000'000, 3);
  bytes[16'999'998] = 4;
  EXPECT_THAT(values(bytes, kSum), ElementsAre(51'000'001));
  EXPECT_THAT(indices(bytes, kArgMax), ElementsAre(16'999'998));
}

TEST_P(Reduce, SumsAccumulateInFloat64AndRoundOnce) {
  std::vector<float> input(1001, 1);
  input[0] = 0x1p24F;
  EXPECT_THAT(values(input, kSum), ElementsAre(0x1p24 + 1000));
  EXPECT_THAT(values(std::vector<float>{3e38F, 3e38F, -3e38F}, kSum), ElementsAre(3e38F));
  EXPECT_THAT(values(std::vector<Float16>(100, {0x7BFF}), kSum), ElementsAre(6'550'400));
}

TEST_P(Reduce, ANanWinsFromEveryPosition) {
  for (const size_t length : {5, 131}) {
    for (size_t at = 0; at < length; ++at) {
      std::vector<float> input(length, at % 2 == 0 ? INFINITY : -2);
      input[at] = at % 3 == 0 ? -NAN : NAN;
      input.push_back(NAN);
      for (const ReduceOp op : {kArgMin, kArgMax}) EXPECT_THAT(indices(input, op), ElementsAre(at));
      EXPECT_THAT(indices(input, kTopK, 2), ElementsAre(at, length));
      input.pop_back();
      for (const ReduceOp op : {kSum, kMin, kMax, kLogSumExp, kSoftmax}) EXPECT_TRUE(std::isnan(values(input, op)[0]));
    }
  }
}

TEST_P(Reduce, TiesGoToTheFirstAcrossBlocks) {
  std::vector<float> input(50'000, -5);
  for (const size_t at : {49'000, 4097, 8192, 20'000}) input[at] = at == 4097 ? -0.0F : 0.0F;
  EXPECT_THAT(indices(input, kArgMax), ElementsAre(4097));
  EXPECT_TRUE(std::signbit(values(input, kMax)[0]));
  EXPECT_THAT(indices(input, kArgMin), ElementsAre(0));
  EXPECT_THAT(indices(input, kTopK, 6), ElementsAre(4097, 8192, 20'000, 49'000, 0, 1));
}

TEST_P(Reduce, TheEndsOfEachRangeAreOrdinaryValues) {
  EXPECT_THAT(values(std::vector<float>(5000, -INFINITY), kMax), ElementsAre(-INFINITY));
  EXPECT_THAT(values(std::vector<float>(5000, -INFINITY), kLogSumExp), ElementsAre(-INFINITY));
  EXPECT_THAT(values(std::vector<double>{1, INFINITY}, kLogSumExp), ElementsAre(INFINITY));
  EXPECT_THAT(values(std::vector<float>{-3e38F, 3e38F, -INFINITY}, kSoftmax), ElementsAre(0, 1, 0));
  EXPECT_THAT(indices(std::vector<int64_t>(5000, INT64_MIN), kArgMax), ElementsAre(0));
  EXPECT_THAT(indices(std::vector<int64_t>(5000, INT64_MAX), kArgMin), ElementsAre(0));
  EXPECT_THAT(indices(std::vector<int64_t>(5000, INT64_MIN), kTopK, 3), ElementsAre(0, 1, 2));
  EXPECT_THAT(indices(std::vector<int64_t>{INT64_MAX - 1, INT64_MAX}, kArgMax), ElementsAre(1));
}

TEST_P(Reduce, OnlyASumThatIsReallyBeyondInt64Overflows) {
  EXPECT_THAT(values(std::vector<int32_t>(3, INT32_MAX), kSum), ElementsAre(3 * int64_t{INT32_MAX}));
  EXPECT_THAT(values(std::vector<int64_t>{INT64_MAX, INT64_MAX, -INT64_MAX}, kSum), ElementsAre(INT64_MAX));
  EXPECT_THAT(values(std::vector<int64_t>{INT64_MIN + 1, -1}, kSum), ElementsAre(INT64_MIN));
  EXPECT_THAT(values(std::vector<int64_t>(4, INT64_MIN), kMean), ElementsAre(-0x1p63));
  const auto sum_of = [this](const std::vector<int64_t>& input) { return [=, this] { values(input, kSum); }; };
  EXPECT_THAT(sum_of({INT64_MAX, 1}), IsRefused("overflows int64"));
  EXPECT_THAT(sum_of({INT64_MIN, -1}), IsRefused("overflows int64"));
  EXPECT_THAT(sum_of(std::vector<int64_t>(8192, int64_t{1} << 51)), IsRefused("overflows int64"));
}

TEST_P(Reduce, EmptyAxes) {
  const Tensor empty{DType::kFloat32, {2, 0}, {}};
  EXPECT_THAT(run(empty, {kSum, 1}).values->as<float>(), ElementsAre(0, 0));
  EXPECT_THAT(run(empty, {kLogSumExp, 1}).values->as<float>(), ElementsAre(-INFINITY, -INFINITY));
  EXPECT_EQ(run(empty, {kSoftmax, 1}).values->shape, (Shape{2, 0}));
  EXPECT_EQ(run(empty, {kTopK, 1, 0}).indices->shape, (Shape{2, 0}));
  EXPECT_EQ(run(Tensor{DType::kInt32, {0, INT32_MAX}, {}}, {kTopK, 1, INT32_MAX}).indices->shape,
            (Shape{0, INT32_MAX}));
  EXPECT_EQ(run(empty, {kMax, 0}).values->shape, Shape{0});
  for (const ReduceOp op : {kMean, kMin, kMax, kArgMin, kArgMax}) {
    EXPECT_THAT([&] { run(empty, {op, 1}); }, IsRefused(std::string(to_string(op)), "empty"));
  }
}

TEST_P(Reduce, BadRequestsAreRefused) {
  const std::vector<float> six(6);
  const auto with = [&](const Shape& shape, const ReduceOptions& options) {
    return [=, this] { run({six, shape}, options); };
  };
  EXPECT_THAT(with({2, 3}, {kSum, 2}), IsRefused("axis 2", "[2, 3]"));
  EXPECT_THAT(with({2, 3}, {kSum, -3}), IsRefused("axis -3"));
  EXPECT_THAT(with({2, 3}, {kSum, INT64_MIN}), IsRefused("out of range"));
  EXPECT_THAT(with({2, 4}, {kSum}), IsRefused("needs 8 elements"));
  EXPECT_THAT(with({-2, -3}, {kSum}), IsRefused("negative"));
  EXPECT_THAT(with({int64_t{1} << 62, 4, 0}, {kSum}), IsRefused("overflows"));
  EXPECT_THAT(with({2, 3}, {kTopK, 0, 3}), IsRefused("k is 3", "2 elements"));
  EXPECT_THAT(with({2, 3}, {kTopK, 0, -1}), IsRefused("k is -1"));
  EXPECT_THAT(with({2, 3}, {kTopK}), IsRefused("needs k"));
  EXPECT_THAT(with({2, 3}, {kMax, 0, 1}), IsRefused("k is for topk"));
  EXPECT_THAT(with({2, 3}, {static_cast<ReduceOp>(0)}), IsRefused("unknown op 0"));
}

TEST(ReduceOnCpu, OneLongLineCanBeStopped) {
  CpuContext cpu;
  const std::vector<uint8_t> bytes(5'000'000);
  for (const ReduceOptions& options : {ReduceOptions{kSum}, ReduceOptions{.op = kTopK, .k = 1'000'000}}) {
    EXPECT_THAT([&] { reduce(cpu, TensorView(bytes), options, [] { return true; }); }, Fails(Code::kCancelled));
  }
}

TEST(ReduceLayout, FollowsTheManual) {
  const auto layout = [](DType dtype, const ReduceOptions& options) {
    const ReduceLayout found = layout_of({{nullptr, 24, dtype}, {2, 3, 4}}, options);
    return concat(found.values ? to_string(*found.values) : "", found.has_indices ? "+indices" : "",
                  to_string(found.shape));
  };
  EXPECT_EQ(layout(DType::kFloat16, {kSum}), "float32[]");
  EXPECT_EQ(layout(DType::kUInt8, {kSum, 0}), "int64[3, 4]");
  EXPECT_EQ(layout(DType::kInt32, {kMean, -1}), "float64[2, 3]");
  EXPECT_EQ(layout(DType::kBFloat16, {kMax, 1}), "bfloat16[2, 4]");
  EXPECT_EQ(layout(DType::kFloat32, {kArgMin, 1}), "+indices[2, 4]");
  EXPECT_EQ(layout(DType::kUInt8, {kTopK, 1, 2}), "uint8+indices[2, 2, 4]");
  EXPECT_EQ(layout(DType::kFloat64, {kTopK, {}, 7}), "float64+indices[7]");
  EXPECT_EQ(layout(DType::kFloat16, {kSoftmax}), "float32[2, 3, 4]");
  EXPECT_EQ(layout(DType::kInt64, {kLogSumExp, 0}), "float64[3, 4]");
}

TEST(ReduceBatch, GivesEachTaskTheBitsOfTheCpu) {
  WINNOW_NEEDS_GPU();
  CpuContext cpu;
  CudaContext cuda;
  Random random(3);
  std::vector<Reduction> reductions(400);
  std::vector<ReduceTask> tasks;
  for (Reduction& each : reductions) {
    each = any_reduction(random, random.pick({50, 2000, 20000}));
    tasks.push_back({each.input, each.options});
  }
  const std::vector<int64_t> too_large{INT64_MAX, 1};
  tasks[7] = {TensorView(too_large), {kSum}};
  tasks[9].options.axis = 9;

  const std::vector<Outcome<ReduceResult>> outcomes = reduce(cuda, tasks);
  EXPECT_LT(cuda.last_batch().launches, 50);
  EXPECT_THAT([&] { outcomes[7].value(); }, IsRefused("overflows"));
  EXPECT_THAT([&] { outcomes[9].value(); }, IsRefused("axis 9"));
  for (size_t i = 0; i < tasks.size(); ++i) {
    EXPECT_TRUE(i == 7 || i == 9 || outcomes[i].value() == reduce(cpu, tasks[i].input, tasks[i].options)) << i;
  }
}

TEST(ReduceBatch, SumsOfManyLengthsShareOneLaunch) {
  WINNOW_NEEDS_GPU();
  CudaContext cuda;
  const std::vector<float> ones(4000, 1);
  std::vector<ReduceTask> tasks;
  for (size_t length = 0; length < ones.size(); length += 13)
    tasks.push_back({TensorView(std::span(ones).first(length)), {kSum}});
  const std::vector<Outcome<ReduceResult>> outcomes = reduce(cuda, tasks);
  EXPECT_EQ(cuda.last_batch().launches, 1);
  for (size_t i = 0; i < tasks.size(); ++i) EXPECT_THAT(outcomes[i].value().values->as<float>(), ElementsAre(13 * i));
}

}  // namespace
}  // namespace winnow::testing
