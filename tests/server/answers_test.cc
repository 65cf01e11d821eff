// The real kernels behind the real server: right answers, and clear refusals.

#include <google/protobuf/text_format.h>

#include <array>
#include <cmath>
#include <future>

#include "edge/codec.h"
#include "operations/detect.h"
#include "operations/nms.h"
#include "reference/reduce.h"
#include "server/fakes.h"
#include "server/running.h"
#include "support/expect.h"
#include "support/heads.h"
#include "support/scenes.h"
#include "support/tensors.h"
#include "winnow/kernels/detect.h"
#include "winnow/kernels/fuse.h"

namespace winnow::testing {
namespace {

using namespace server;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

template <class Message>
Message from_text(const std::string& text) {
  Message message;
  if (!google::protobuf::TextFormat::ParseFromString(text, &message)) throw std::logic_error(text);
  return message;
}

class Served : public ::testing::TestWithParam<BackendChoice> {
 protected:
  void SetUp() override {
    if (GetParam() == BackendChoice::kCuda) {
      WINNOW_NEEDS_GPU();
    }
    Config config = test_config(GetParam());
    config.limits = {.max_message_bytes = 1 << 20,
                     .max_boxes_per_frame = 5000,
                     .max_frames_per_call = 8,
                     .max_rank = 4,
                     .max_soft_boxes_per_frame = 1000};
    server_.emplace(config, hardware_);
    client_.emplace(server_->address());
    stub_ = v1::Winnow::NewStub(channel_to(*server_));
  }

  template <class Request, class Response>
  Response call(grpc::Status (v1::Winnow::Stub::*method)(grpc::ClientContext*, const Request&, Response*),
                const Request& request) {
    grpc::ClientContext context;
    Response response;
    const grpc::Status status = (*stub_.*method)(&context, request, &response);
    if (!status.ok()) throw Error(static_cast<Code>(status.error_code()), status.error_message());
    return response;
  }

  auto nms(const std::string& text) {
    return [this, text] { return call(&v1::Winnow::Stub::Nms, from_text<v1::NmsRequest>(text)); };
  }
  auto reduce(const std::string& text) {
    return [this, text] { return call(&v1::Winnow::Stub::Reduce, from_text<v1::ReduceRequest>(text)); };
  }

  Hardware hardware_;
  std::optional<Server> server_;
  std::optional<Client> client_;
  std::unique_ptr<v1::Winnow::Stub> stub_;
};
INSTANTIATE_TEST_SUITE_P(, Served, ::testing::Values(BackendChoice::kCpu, BackendChoice::kCuda),
                         [](const auto& each) { return std::string(to_string(each.param)); });

/// Good and bad frames, heads and reductions, all in flight together.
void mix_calls(Caller& caller, uint64_t seed) {
  Random random(seed);
  std::array scenes{any_scene(random, random.below(3000)), clusters(random, random.below(100))};
  const NmsOptions options = any_options(random, scenes[0]);
  Scene spoiled = clusters(random, 50);
  spoiled.scores[17] = NAN;
  const auto [input, reduce_options] = any_reduction(random, 20'000);
  const Heads heads = any_heads(random, 2, 45);

  std::future<DetectReply> detected = caller.detect_async(heads.input, heads.options);
  std::future<NmsReply> good = caller.nms_async(std::array{scenes[0].frame(), scenes[0].frame()}, options);
  const std::shared_future<NmsReply> bad = caller.nms_async(std::array{scenes[1].frame(), spoiled.frame()});
  std::future<ReduceReply> reduced = caller.reduce_async(input, reduce_options);
  EXPECT_EQ(caller.nms(scenes[1].frame()), reference_nms(scenes[1], {}));
  const NmsResult expected = reference_nms(scenes[0], options);
  EXPECT_THAT(good.get().frames, ElementsAre(expected, expected));
  EXPECT_THAT([&] { bad.get(); }, IsRefused("frame 1: row 17", "NaN"));
  EXPECT_EQ(difference_from_reference(input, reduce_options, reduced.get()), "");
  CpuContext context;
  EXPECT_TRUE(detected.get().images == detect(context, {&heads.input, &heads.options}));
}

TEST_P(Served, ConcurrentCallersEachGetTheirOwnAnswer) {
  const std::unique_ptr<Stream> stream = client_->stream(8);
  std::vector<std::future<void>> callers;
  for (uint64_t caller = 0; caller < 8; ++caller) {
    callers.push_back(std::async(std::launch::async, [&, caller] {
      for (uint64_t round = 0; round < 6; ++round)
        mix_calls(caller % 2 == 0 ? static_cast<Caller&>(*client_) : *stream, caller * 100 + round);
    }));
  }
  for (std::future<void>& caller : callers) caller.get();
  EXPECT_EQ(scraped(*server_, R"(winnow_calls_total{code="OK",method="Nms"})"), 96);
  EXPECT_EQ(scraped(*server_, R"(winnow_calls_total{code="OK",method="Reduce"})"), 48);
  EXPECT_EQ(scraped(*server_, R"(winnow_nms_invalid_rows_total{action="rejected"})"), 48);
  EXPECT_EQ(scraped(*server_, R"(winnow_kernel_duration_seconds_sum{operation="nms"})") > 0,
            GetParam() == BackendChoice::kCuda);
}

TEST_P(Served, TilesAndMethodsCrossTheWire) {
  Random random(1);
  Scene scene = clusters(random, 90);
  cut_into_tiles(random, scene);
  const NmsOptions merging{
      .return_keeper = true, .metric = Metric::kIos, .method = NmsMethod::kMergeUnion, .return_overlap = true};
  for (const NmsOptions& options : {NmsOptions(), merging, NmsOptions{.method = NmsMethod::kSoftLinear}})
    EXPECT_EQ(client_->nms(scene.frame(), options), reference_nms(scene, options));
}

TEST_P(Served, FusionIsThatOfTheKernels) {
  Random random(1);
  const Scene scene = clusters(random, 90);
  const std::vector<NmsFrame> models{scene.frame(), {}, scene.frame()};
  const FuseOptions options{.weights = {2, 1, 0.5}, .iou_threshold = 0.4, .scoring = FusedScore::kBoxAndModelAvg};
  const FuseResult expected = fuse(models, options);
  EXPECT_THAT(expected.scores.size(), ::testing::AllOf(::testing::Gt(1), ::testing::Lt(90)));
  EXPECT_EQ(client_->fuse(models, options), expected);
  EXPECT_EQ(client_->stream()->fuse_async(models, options).get(), expected);
}

TEST_P(Served, ABoxWithoutAreaIsAClusterOfItsOwn) {
  Scene scene;
  for (const float width : {9.0F, 0.0F, 0.0F, 9.0F}) scene.add(0, 0, width, 9, 1);
  for (const double threshold : {0.0, 0.5, 0.9})
    EXPECT_THAT(client_->fuse(std::vector{scene.frame()}, {.iou_threshold = threshold}).clusters,
                ElementsAre(0, 1, 2, 0));
}

TEST_P(Served, LimitsCountSoftBoxesAndTheCandidatesOfAHead) {
  const Scene scene = chain(1001);
  NmsOptions soft{.score_threshold = 0, .method = NmsMethod::kSoftLinear};
  EXPECT_THAT([&] { client_->nms(scene.frame(), soft); },
              Fails(Code::kResourceExhausted, "1001 boxes", "--max-soft-boxes-per-frame"));
  soft.max_candidates = 1000;
  EXPECT_NO_THROW(client_->nms(scene.frame(), soft));

  const std::vector<float> ones(size_t{8} * 14 * 600, 1);
  const auto detect = [&](int64_t images, int64_t anchors, bool multi_label) {
    const TensorView head({ones.data(), static_cast<size_t>(images * 14 * anchors), DType::kFloat32},
                          {images, 14, anchors});
    return [this, head, multi_label] {
      return client_->detect({head}, {.layout = Layout::kYolov8, .multi_label = multi_label});
    };
  };
  EXPECT_EQ(detect(8, 600, false)().images.size(), 8);
  EXPECT_THAT(detect(1, 600, true),
              Fails(Code::kResourceExhausted, "image 0: 6000 candidates", "--max-boxes-per-frame"));
  EXPECT_THAT(detect(9, 1, false), Fails(Code::kResourceExhausted, "9 images", "--max-frames-per-call"));
}

TEST(Limits, TilesAndExtrasCountTowardsMemory) {
  const Config config;
  Metrics metrics({});
  const std::vector<Tile> tiles(600'000);
  EXPECT_GT(NmsCall({{.boxes = {}, .scores = {}, .tiles = tiles}}, {}, {config, metrics}).spec.bytes,
            600'000 * sizeof(Tile));

  const std::vector<float> zeros(11'004);
  const DetectOptions options{
      .layout = Layout::kYolov8, .multi_label = true, .class_count = 1000, .return_extras = true};
  EXPECT_GT(DetectCall({{zeros, {1, 11'004, 1}}}, options, {config, metrics}).spec.bytes,
            1000 * 10'000 * sizeof(float));
}

TEST(Limits, TilesCountOverAllFramesOfACall) {
  Hardware hardware;
  const Server server(test_config(BackendChoice::kCpu), hardware);
  const std::vector<Tile> tiles(600'000);
  const std::vector<NmsFrame> frames(2, {.boxes = {}, .scores = {}, .tiles = tiles});
  EXPECT_THAT([&] { Client(server.address()).nms_frames(frames); }, Fails(Code::kResourceExhausted, "1200000 tiles"));
}

TEST_P(Served, AnErrorCarriesItsFrameRowAndOption) {
  const Scene good{{0, 0, 1, 1}, {1}};
  const Scene bad{{0, 0, 1, 1, 0, 0, 1, 1}, {1, NAN}};
  const auto details_of = [](const std::function<void()>& call) {
    try {
      call();
    } catch (const Error& error) {
      return error.details();
    }
    return ErrorDetails();
  };
  const std::unique_ptr<Stream> stream = client_->stream();
  for (Caller* caller : std::array<Caller*, 2>{&*client_, stream.get()}) {
    EXPECT_EQ(details_of([&] {
                caller->nms_frames(std::array{good.frame(), good.frame(), bad.frame()});
              }),
              (ErrorDetails{2, 1, "invalid", "the score is NaN; set invalid to drop to leave such rows out"}));
    const ErrorDetails of_option = details_of([&] { caller->nms(good.frame(), {.iou_threshold = 2}); });
    EXPECT_EQ(of_option, (ErrorDetails{.option = "iou_threshold", .cause = of_option.cause}));
    EXPECT_THAT(of_option.cause, HasSubstr("iou_threshold is 2"));
  }
}

TEST_P(Served, MetricsCountBoxes) {
  const Scene scene{{0, 0, 9, 9, 0, 0, 9, 9, 20, 20, 30, 30, 40, 40, 50, 50, 9, 9, 0, 0}, {5, 4, 3, 2, 1}};
  EXPECT_EQ(client_->nms(scene.frame(), {.max_output = 2, .invalid = InvalidRows::kDrop}),
            (NmsResult{{0, 2}, true, 1}));
  EXPECT_EQ(scraped(*server_, "winnow_nms_boxes_in_total"), 5);
  EXPECT_EQ(scraped(*server_, "winnow_nms_boxes_kept_total"), 2);
  EXPECT_EQ(scraped(*server_, "winnow_nms_truncated_frames_total"), 1);
  EXPECT_EQ(scraped(*server_, R"(winnow_nms_invalid_rows_total{action="dropped"})"), 1);
}

TEST_P(Served, TypedNumbersGetNumbersBack) {
  EXPECT_THAT(nms("frames { boxes { values: [0, 0, 9, 9, 1, 0, 9, 9] } scores { values: [1, 2] } }")()
                  .results(0)
                  .indices()
                  .values(),
              ElementsAre(1));
  EXPECT_THAT(reduce("op: REDUCE_OP_SUM axis: 0 input { shape: [2, 2] values: [1, 2, 3, 4] }")().values().values(),
              ElementsAre(4, 6));
  // A double would round this one.
  EXPECT_EQ(reduce("op: REDUCE_OP_SUM input { dtype: DTYPE_INT64 values: [9007199254740992, 1] }")().values().data(),
            std::string("\1\0\0\0\0\0\x20\0", 8));
  EXPECT_EQ(nms("")().results_size(), 0);
  EXPECT_EQ(nms("frames {}")().results_size(), 1);
}

TEST_P(Served, MalformedTensorsAreRefusedByName) {
  const auto boxes = [this](const std::string& fields) { return nms("frames {} frames { boxes { " + fields + " } }"); };
  EXPECT_THAT(boxes("data: 'abcd'"), IsRefused("frame 1: boxes", "needs a dtype"));
  EXPECT_THAT(boxes("dtype: DTYPE_FLOAT32 data: 'abc'"), IsRefused("3 bytes"));
  EXPECT_THAT(boxes("dtype: DTYPE_UINT8 data: 'abcd' values: 1"), IsRefused("both"));
  EXPECT_THAT(boxes("dtype: 77 data: 'abcd'"), IsRefused("unknown dtype 77"));
  EXPECT_THAT(boxes("shape: [1, 4] values: [1, 2, 3]"), IsRefused("needs 4 elements"));
  EXPECT_THAT(boxes("shape: [4, 1] values: [1, 2, 3, 4]"), IsRefused("[4, 1]", "[n, 4]"));
  EXPECT_THAT(boxes("shape: [1, 1, 4] values: [1, 2, 3, 4]"), IsRefused("rank is 3"));
  EXPECT_THAT(boxes("shape: [4611686018427387904, 4]"), IsRefused("overflows"));
  EXPECT_THAT(boxes("dtype: DTYPE_UINT8 values: [1, 2, 3, 256]"), IsRefused("256", "uint8"));
  EXPECT_THAT(boxes("dtype: DTYPE_FLOAT16 values: [1, 2, 3, 4]"), IsRefused("as data"));
  EXPECT_THAT(boxes("values: [1, 2, 3, 4]"), IsRefused("1 boxes but 0 scores"));
  EXPECT_THAT(nms("options { invalid: 9 }"), IsRefused("invalid 9"));
  EXPECT_THAT(reduce("input { values: 1 }"), IsRefused("op is not set"));
  EXPECT_THAT(reduce("op: 44 input { values: 1 }"), IsRefused("unknown op 44"));
}

TEST_P(Served, AFieldFromALaterVersionIsNotIgnored) {
  v1::NmsRequest request;
  v1::NmsOptions::GetReflection()->MutableUnknownFields(request.mutable_options())->AddVarint(500, 1);
  EXPECT_THAT([&] { call(&v1::Winnow::Stub::Nms, request); }, IsRefused("NmsOptions has field 500"));
}

TEST_P(Served, EachLimitNamesItsFlag) {
  const auto is_past = [](const char* flag) { return Fails(Code::kResourceExhausted, flag); };
  EXPECT_THAT([&] { client_->nms(chain(5001).frame()); }, is_past("--max-boxes-per-frame 5000"));
  EXPECT_THAT([&] { client_->nms_frames(std::vector<NmsFrame>(9)); }, is_past("--max-frames-per-call 8"));
  EXPECT_THAT(reduce("op: REDUCE_OP_SUM input { shape: [1, 1, 1, 1, 1] values: 1 }"), is_past("--max-rank 4"));
  EXPECT_THAT(reduce("op: REDUCE_OP_SUM axis: 0 input { shape: [0, 1000000000000] }"), is_past("in the reply"));
  v1::NmsRequest swelling;  // Two bytes a part on the wire, and dozens once parsed.
  while (swelling.options().per_class_size() < 450'000) swelling.mutable_options()->add_per_class();
  EXPECT_THAT([&] { call(&v1::Winnow::Stub::Nms, swelling); }, is_past("too many frames, classes or axes"));
  const std::vector<float> large(300'000);
  EXPECT_THAT([&] { client_->reduce(TensorView(large), {}); }, is_past("--max-message-bytes"));
  const std::unique_ptr<Stream> stream = client_->stream();
  EXPECT_THAT([&] { stream->reduce(TensorView(large), {}); }, is_past("--max-message-bytes"));
  EXPECT_EQ(stream->nms({}), NmsResult());
  EXPECT_EQ(client_->info().limits.max_boxes_per_frame, 5000);
}

TEST_P(Served, AStreamOutlivesMessagesThatMakeNoSense) {
  grpc::ClientContext context;
  const auto stream = stub_->Stream(&context);
  // Field 3 should hold an NmsRequest.
  v1::StreamRequest garbled;
  v1::StreamRequest::GetReflection()->MutableUnknownFields(&garbled)->AddLengthDelimited(3, "\xFF\xFF");
  const auto exchange = [&](const v1::StreamRequest& request) {
    v1::StreamResponse response;
    EXPECT_TRUE(stream->Write(request) && stream->Read(&response));
    EXPECT_EQ(response.id(), request.id());
    return response;
  };
  EXPECT_THAT(exchange(garbled).error().message(), HasSubstr("not a winnow.v1.StreamRequest"));
  EXPECT_THAT(exchange(from_text<v1::StreamRequest>("id: 1")).error().message(), HasSubstr("no request"));
  EXPECT_THAT(exchange(from_text<v1::StreamRequest>("id: 2 timeout_seconds: nan nms {}")).error().message(),
              HasSubstr("timeout_seconds"));
  EXPECT_TRUE(exchange(from_text<v1::StreamRequest>("id: 3 nms {}")).has_nms());
  stream->WritesDone();
  EXPECT_TRUE(stream->Finish().ok());
}

TEST(UnreadReplies, CountAgainstTheBudget) {
  Hardware hardware;
  Config config = test_config(BackendChoice::kCpu);
  config.limits.max_queued_bytes = 50'000'000;
  const Server server(config, hardware);
  const auto stub = v1::Winnow::NewStub(channel_to(server));
  const auto request = from_text<v1::StreamRequest>(
      "reduce { op: REDUCE_OP_SUM axis: 1 input { dtype: DTYPE_FLOAT32 shape: [8000000, 0] } }");
  std::array<grpc::ClientContext, 2> contexts;
  std::vector<std::unique_ptr<grpc::ClientReaderWriter<v1::StreamRequest, v1::StreamResponse>>> streams;
  for (grpc::ClientContext& context : contexts) {
    ASSERT_TRUE(streams.emplace_back(stub->Stream(&context))->Write(request));
    await([&] { return unsent_reply_bytes() >= streams.size() * 32'000'000; });
  }
  Client client(server.address(), {.max_attempts = 1});
  EXPECT_THAT([&] { client.nms(chain(3000).frame()); }, Fails(Code::kUnavailable, "unread replies"));
  for (grpc::ClientContext& context : contexts) context.TryCancel();
  await([] { return unsent_reply_bytes() == 0; });
  EXPECT_EQ(client.nms(chain(3000).frame()).indices.size(), 1500);
}

template <class Enum>
void expect_same_names(const google::protobuf::EnumDescriptor& wire, const std::string& prefix) {
  for (const Enum value : all<Enum>()) {
    std::string name(to_string(value));
    for (char& c : name) c = static_cast<char>(std::toupper(c));
    EXPECT_EQ(wire.FindValueByNumber(static_cast<int>(value))->name(), prefix + name);
  }
}

/// wire/enums.cc checks the numbers as it compiles.
TEST(Wire, EnumsHaveTheNamesOfTheProto) {
  expect_same_names<DType>(*v1::DType_descriptor(), "DTYPE_");
  expect_same_names<Backend>(*v1::Backend_descriptor(), "BACKEND_");
  expect_same_names<BoxFormat>(*v1::BoxFormat_descriptor(), "BOX_FORMAT_");
  expect_same_names<InvalidRows>(*v1::InvalidRows_descriptor(), "INVALID_ROWS_");
  expect_same_names<ReduceOp>(*v1::ReduceOp_descriptor(), "REDUCE_OP_");
  expect_same_names<Metric>(*v1::Metric_descriptor(), "METRIC_");
  expect_same_names<NmsMethod>(*v1::Method_descriptor(), "METHOD_");
  expect_same_names<Layout>(*v1::Layout_descriptor(), "LAYOUT_");
  expect_same_names<MaskFormat>(*v1::MaskFormat_descriptor(), "MASK_FORMAT_");
  expect_same_names<FusedScore>(*v1::FusedScore_descriptor(), "FUSED_SCORE_");
  expect_same_names<Activation>(*v1::Activation_descriptor(), "ACTIVATION_");
  expect_same_names<Resize>(*v1::Resize_descriptor(), "RESIZE_");
}

TEST(Log, TextStaysText) { EXPECT_EQ(escaped("a\n\"b\"\x1B[2J\xFF"), R"(a\n\"b\"\u001b[2J\ufffd)"); }

}  // namespace
}  // namespace winnow::testing
