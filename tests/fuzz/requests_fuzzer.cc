// Any bytes as a message of a stream: decoded, checked, run and answered as the server does it, with one region of
// shared memory for it to name. Besides what the sanitizers catch, an accepted frame must get an answer that makes
// sense.

#include <fcntl.h>
#include <sys/mman.h>

#include <cstdlib>
#include <set>

#include "edge/catalog.h"
#include "edge/exchange.h"
#include "wire/descriptor.h"

namespace winnow::server {
namespace {

using google::protobuf::Message;

/// A page for the seeds' inputs, and room for the smallest result that goes to shared memory.
constexpr size_t kRegionBytes = 4096 + wire::kLeastSharedResultBytes + 64;
constexpr const char* kRegionName = "0123456789abcdef";

struct Setting {
  Setting() {
    const Descriptor file(memfd_create("fuzz", MFD_ALLOW_SEALING));
    if (ftruncate(file.get(), kRegionBytes) != 0 || fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK) != 0) std::abort();
    regions.add(kRegionName, file.get());
  }

  /// An earlier request may have written its results anywhere.
  void refill() const {
    auto* numbers = reinterpret_cast<float*>(regions.find(kRegionName)->bytes().data());
    for (int i = 0; i < 64; ++i) numbers[i] = static_cast<float>(i % 4 * 3 + i % 5) / 8;
  }

  const Config config{.limits = {.max_message_bytes = 1 << 17, .max_mask_pixels = 1 << 20}};
  Metrics metrics{{}};
  Regions regions{kRegionBytes, std::nullopt, metrics};
};

std::unique_ptr<Message> answer(const Operation& operation, const Message& request, TensorBlock tensors,
                                NmsStrategy strategy) {
  static Setting setting;
  setting.refill();
  const std::shared_ptr<const Message> borrowed(&request, [](const Message* /*request*/) {});
  const auto exchange =
      std::make_shared<Exchange>(borrowed, std::move(tensors), setting.config, setting.metrics, setting.regions);
  const std::shared_ptr<Call> call = operation.decode(*exchange);
  CpuContext context({.nms_strategy = strategy});
  call->run(context, [] { return false; });
  std::unique_ptr<Message> response(operation.empty_response->New());
  operation.encode(*call, {}, *exchange, *response);
  return response;
}

void check_nms(const Operation& operation, const v1::NmsRequest& request, const Message& response) {
  if (request.has_result_room()) return;  // The results may have overwritten the inputs.
  if (response.SerializeAsString() != answer(operation, request, {}, NmsStrategy::kAllPairs)->SerializeAsString())
    std::abort();
  wire::TensorReader reader;
  for (const v1::FrameResult& result : static_cast<const v1::NmsResponse&>(response).results()) {
    const std::vector<int64_t> rows = wire::from_wire(result, reader).indices;
    if (std::set(rows.begin(), rows.end()).size() != rows.size()) std::abort();
  }
}

}  // namespace
}  // namespace winnow::server

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace winnow;
  v1::StreamRequest request;
  const grpc::Slice slice(data, size);
  grpc::ByteBuffer bytes(&slice, 1);
  // The server parses only large requests by way of a block, and a fuzzer's are small.
  const auto survey = server::TensorBlock::survey(bytes, *v1::StreamRequest::descriptor(), INT32_MAX);
  server::TensorBlock tensors;
  v1::StreamRequest outline;
  if (!survey || !outline.ParseFromString(tensors.fill(bytes, *v1::StreamRequest::descriptor(), *survey))) return 0;
  if (!request.ParseFromArray(data, static_cast<int>(size))) std::abort();
  try {
    for (const server::Operation& operation : server::operations()) {
      const auto& field = *operation.request_field;
      if (request.request_case() != field.number()) continue;
      const auto response = server::answer(operation, v1::StreamRequest::GetReflection()->GetMessage(outline, &field),
                                           std::move(tensors), NmsStrategy::kGrid);
      if (request.has_nms()) server::check_nms(operation, request.nms(), *response);
      break;
    }
  } catch (const Error& error) {
    if (error.code() != Code::kInvalidArgument && error.code() != Code::kResourceExhausted &&
        error.code() != Code::kNotFound)
      std::abort();
  }
  return 0;
}
