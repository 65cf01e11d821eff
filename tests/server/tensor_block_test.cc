#include "edge/tensor_block.h"

#include <gtest/gtest.h>

#include "edge/codec.h"
#include "support/random.h"
#include "winnow/v1/winnow.pb.h"

namespace winnow::testing {
namespace {

using server::TensorBlock;

v1::StreamRequest any_request(Random& random) {
  v1::StreamRequest request;
  request.set_id(random.below(1000));
  request.set_timeout_seconds(2);
  request.mutable_nms()->mutable_options()->set_iou_threshold(0.25F);
  for (int64_t frames = random.below(4); frames > 0; --frames) {
    v1::Frame& frame = *request.mutable_nms()->add_frames();
    for (v1::Tensor* tensor : {frame.mutable_boxes(), frame.mutable_scores()}) {
      tensor->mutable_data()->assign(random.pick({0, 1, 16, 17, 200}), static_cast<char>(random.below(128)));
      tensor->add_shape(random.below(300));
      if (random.one_in(4)) tensor->add_values(3);
    }
  }
  return request;
}

/// Parses by way of a block, from slices of a few bytes, and puts each tensor's data back.
std::optional<v1::StreamRequest> parse_with_block(const std::string& text) {
  std::vector<grpc::Slice> slices;
  for (size_t at = 0; at < text.size(); at += 7) slices.emplace_back(text.substr(at, 7));
  grpc::ByteBuffer bytes(slices.data(), slices.size());
  const auto survey = TensorBlock::survey(bytes, *v1::StreamRequest::descriptor(), INT32_MAX);
  TensorBlock block;
  v1::StreamRequest request;
  if (!survey || !request.ParseFromString(block.fill(bytes, *v1::StreamRequest::descriptor(), *survey)))
    return std::nullopt;
  for (int i = 0; i < request.nms().frames_size(); ++i) {
    v1::Frame& frame = *request.mutable_nms()->mutable_frames(i);
    for (const v1::Tensor* tensor :
         {&frame.boxes(), &frame.scores(), &frame.classes(), &frame.tile_rows(), &frame.tile_offsets()}) {
      if (tensor->data().empty()) continue;
      const std::span<const std::byte> data = block.bytes_of(tensor->data());
      EXPECT_EQ(reinterpret_cast<uintptr_t>(data.data()) % alignof(double), 0);
      const_cast<v1::Tensor*>(tensor)->set_data(data.data(), data.size());
    }
  }
  return request;
}

TEST(TensorBlock, GivesWhatProtobufDoesAlsoForMessagesThatAreJoinedOrCut) {
  Random random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    std::string text = any_request(random).SerializeAsString();
    if (trial % 2 == 1) text += any_request(random).SerializeAsString();
    if (trial % 3 == 0) text.resize(1 + random.below(std::ssize(text)));
    v1::StreamRequest expected;
    const std::optional<v1::StreamRequest> parsed = parse_with_block(text);
    ASSERT_EQ(parsed.has_value(), expected.ParseFromString(text)) << trial;
    ASSERT_TRUE(!parsed || parsed->SerializeAsString() == expected.SerializeAsString()) << trial;
  }
}

TEST(TensorBlock, AcceptsNoDamageThatProtobufRefuses) {
  Random random(2);
  int accepted = 0;
  for (int trial = 0; trial < 5000; ++trial) {
    std::string text = any_request(random).SerializeAsString();
    text[random.below(std::ssize(text))] = static_cast<char>(random.below(256));
    if (!parse_with_block(text)) continue;
    ++accepted;
    ASSERT_TRUE(v1::StreamRequest().ParseFromString(text)) << trial;
  }
  EXPECT_GT(accepted, 1000);
}

TEST(TensorBlock, TakesPaddedNumbersOnlyAsLongAsProtobufDoes) {
  const auto padded = [](int number, size_t bytes) {
    std::string text(bytes, '\x80');
    text.front() = static_cast<char>(128 + number);
    text.back() = '\0';
    return text;
  };
  const int id_tag = v1::StreamRequest::kIdFieldNumber * 8;
  const int nms_tag = v1::StreamRequest::kNmsFieldNumber * 8 + 2;
  for (size_t bytes = 2; bytes <= 11; ++bytes) {
    for (const std::string& text : {padded(id_tag, bytes) + '\1', static_cast<char>(id_tag) + padded(1, bytes),
                                    static_cast<char>(nms_tag) + padded(0, bytes)}) {
      EXPECT_EQ(parse_with_block(text).has_value(), v1::StreamRequest().ParseFromString(text))
          << ::testing::PrintToString(text);
    }
  }
}

TEST(TensorBlock, IsUsedOnlyWhereItIsNoLargerThanItsRequest) {
  const auto uses_block = [](size_t data_bytes, int repeats) {
    v1::ReduceRequest request;
    request.mutable_input()->mutable_data()->assign(data_bytes, 'x');
    std::string text;
    for (int i = 0; i < repeats; ++i) request.AppendToString(&text);
    const grpc::Slice slice(text);
    grpc::ByteBuffer bytes(&slice, 1);
    TensorBlock block;
    EXPECT_FALSE(server::parse_message(bytes, {}, request, block));
    EXPECT_EQ(block.bytes_of(request.input().data()).size(), data_bytes);
    return block.request_bytes().has_value();
  };
  EXPECT_TRUE(uses_block(16'004, 64));
  EXPECT_FALSE(uses_block(1, 100'000));
}

}  // namespace
}  // namespace winnow::testing
