#include "src/encoder.h"

#include <google/protobuf/util/message_differencer.h>

#include "support/expect.h"
#include "support/scenes.h"

namespace winnow::testing {
namespace {

wire::TensorWriter writer_of(remote::Encoder& encoder) {
  return {[&encoder](const ArrayView& elements, v1::Tensor& out) { return encoder.defer(elements, out); }};
}

TEST(Encoder, GivesTheMessageThatProtobufWouldWithArraysOfAnySize) {
  Random random(1);
  for (int trial = 0; trial < 20; ++trial) {
    std::vector<Scene> scenes(1 + random.below(4));
    for (Scene& scene : scenes) scene = any_scene(random, random.pick({0, 100, 3000, 9000}));
    const NmsOptions options = any_options(random, scenes[0]);
    const std::vector<Tile> tiles(random.pick({0, 5000}));
    const auto request_by = [&](const wire::TensorWriter& writer) {
      v1::NmsRequest request;
      for (const Scene& scene : scenes) {
        NmsFrame frame = scene.frame();
        frame.tiles = tiles;
        wire::to_wire(frame, writer, *request.add_frames());
      }
      wire::write_fields(options, *request.mutable_options());
      return request;
    };
    remote::Encoder encoder;
    v1::NmsRequest request = request_by(writer_of(encoder));
    const grpc::Slice bytes = encoder.encode(request);
    ASSERT_TRUE(request.ParseFromArray(bytes.begin(), static_cast<int>(bytes.size())));
    EXPECT_TRUE(google::protobuf::util::MessageDifferencer::Equals(request, request_by({}))) << trial;
  }
}

TEST(Encoder, RequestsInFlightKeepTheirBytesWhileOthersReuseBuffers) {
  Random random(2);
  std::vector<std::pair<std::vector<uint8_t>, grpc::Slice>> in_flight(8);
  for (int trial = 0; trial < 200; ++trial) {
    auto& [elements, bytes] = in_flight[random.below(in_flight.size())];
    v1::ReduceRequest request;
    ASSERT_TRUE(request.ParseFromArray(bytes.begin(), static_cast<int>(bytes.size())));
    ASSERT_TRUE(request.input().data() == std::string(elements.begin(), elements.end())) << trial;
    elements.assign(random.pick({70'000, 100'000, 900'000}), static_cast<uint8_t>(trial));
    remote::Encoder encoder;
    request.Clear();
    writer_of(encoder).write(TensorView(elements), *request.mutable_input());
    bytes = encoder.encode(request);
  }
}

TEST(Encoder, RefusesTwoGibibytesWithoutReadingThem) {
  remote::Encoder encoder;
  v1::ReduceRequest request;
  writer_of(encoder).write(TensorView(ArrayView(nullptr, size_t{1} << 30, DType::kFloat32)), *request.mutable_input());
  EXPECT_THAT([&] { encoder.encode(request); }, Fails(Code::kResourceExhausted, "--max-message-bytes"));
}

}  // namespace
}  // namespace winnow::testing
