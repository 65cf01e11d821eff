#include "edge/catalog.h"

#include <concepts>

#include "edge/exchange.h"
#include "operations/detect.h"
#include "operations/fuse.h"
#include "operations/nms.h"
#include "operations/reduce.h"

namespace winnow::server {
namespace {

// A reply gives plain numbers to a request that gave them. Results are freed one by one as they are written.

bool has_values(const v1::Tensor& tensor) { return tensor.values_size() > 0; }

/// `word` is what errors call a frame.
std::vector<NmsFrame> decode_frames(const google::protobuf::RepeatedPtrField<v1::Frame>& given, BoxFormat format,
                                    const char* word, Exchange& exchange) {
  check_limit(given.size(), exchange.limits().max_frames_per_call, "frames", "--max-frames-per-call");
  std::vector<NmsFrame> frames;
  frames.reserve(given.size());
  size_t tiles = 0;
  for (const v1::Frame& frame : given) {
    try {
      frames.push_back(wire::from_wire(frame, format, exchange.reader));
    } catch (const Error& error) {
      throw error.in_frame(word, std::ssize(frames));
    }
    wire::check_tile_count(tiles += frames.back().tiles.size());
    exchange.writer.as_values |= has_values(frame.boxes());
  }
  return frames;
}

std::shared_ptr<NmsCall> decode_nms(const v1::NmsRequest& request, Exchange& exchange) {
  NmsOptions options;
  wire::read_fields(request.options(), options);
  std::vector<NmsFrame> frames = decode_frames(request.frames(), options.box_format, "frame", exchange);
  return std::make_shared<NmsCall>(std::move(frames), std::move(options), exchange.environment());
}

void encode_nms(NmsCall& call, const wire::TensorWriter& writer, v1::NmsResponse& response) {
  std::vector<NmsResult> results = call.take_results();
  for (size_t i = 0; i < results.size(); ++i)
    wire::to_wire(std::exchange(results[i], {}), call.frames()[i], call.options(), writer, *response.add_results());
}

std::shared_ptr<ReduceCall> decode_reduce(const v1::ReduceRequest& request, Exchange& exchange) {
  if (request.op() == v1::REDUCE_OP_UNSPECIFIED) throw invalid_option("op", " is not set");
  check_limit(request.input().shape_size(), exchange.limits().max_rank, "axes", "--max-rank");
  ReduceTask task{exchange.reader.read(request.input(), "input"), {}};
  wire::read_fields(request, task.options);
  exchange.writer.as_values = has_values(request.input());
  return std::make_shared<ReduceCall>(std::move(task), exchange.writer.as_values ? sizeof(double) : 1,
                                      exchange.environment());
}

void encode_reduce(ReduceCall& call, const wire::TensorWriter& writer, v1::ReduceResponse& response) {
  wire::to_wire(call.take_result(), writer, response);
}

std::shared_ptr<DetectCall> decode_detect(const v1::DetectRequest& request, Exchange& exchange) {
  DetectOptions options;
  wire::read_fields(request.options(), options);
  DetectInput input = wire::from_wire(request, exchange.reader);
  exchange.writer.as_values = has_values(request.maps().empty() ? request.head() : request.maps(0).boxes());
  return std::make_shared<DetectCall>(std::move(input), std::move(options), exchange.environment());
}

void encode_detect(DetectCall& call, const wire::TensorWriter& writer, v1::DetectResponse& response) {
  for (Detections& image : call.take_results())
    wire::to_wire(std::exchange(image, {}), call.options().return_extras, call.is_scene(), writer,
                  *response.add_results());
}

std::shared_ptr<FuseCall> decode_fuse(const v1::FuseRequest& request, Exchange& exchange) {
  FuseOptions options;
  wire::read_fields(request.options(), options);
  std::vector<NmsFrame> models = decode_frames(request.models(), options.box_format, "model", exchange);
  return std::make_shared<FuseCall>(std::move(models), std::move(options), exchange.environment());
}

void encode_fuse(FuseCall& call, const wire::TensorWriter& writer, v1::FuseResponse& response) {
  wire::to_wire(call.take_result(), writer, response);
}

/// Makes an Operation of a typed decoder and encoder, and adds the steps that all operations share.
template <class C, class Request, class Response>
Operation operation(std::string_view name, std::string_view method,
                    std::shared_ptr<C> (*decode)(const Request&, Exchange&),
                    void (*encode)(C&, const wire::TensorWriter&, Response&)) {
  return {name,
          method,
          &Request::default_instance(),
          &Response::default_instance(),
          wire::stream_field(v1::StreamRequest(), *Request::descriptor()),
          wire::stream_field(v1::StreamResponse(), *Response::descriptor()),
          []([[maybe_unused]] CudaContext& context) {
            if constexpr (std::derived_from<C, GpuCall>) C::warm_up(context);
          },
          [decode](Exchange& exchange) {
            const auto& request = static_cast<const Request&>(exchange.request());
            wire::refuse_unknown_fields(request);
            if (request.has_result_room()) exchange.use_result_room(request.result_room());
            return decode(request, exchange);
          },
          [encode](Call& call, const Execution& execution, Exchange& exchange, google::protobuf::Message& out) {
            auto& response = static_cast<Response&>(out);
            encode(static_cast<C&>(call), exchange.writer, response);
            wire::to_wire(execution, *response.mutable_execution());
          }};
}

}  // namespace

std::span<const Operation> operations() {
  static const std::vector<Operation> kAll{
      operation("nms", "Nms", decode_nms, encode_nms),
      operation("reduce", "Reduce", decode_reduce, encode_reduce),
      operation("detect", "Detect", decode_detect, encode_detect),
      operation("fuse", "Fuse", decode_fuse, encode_fuse),
  };
  return kAll;
}

}  // namespace winnow::server
