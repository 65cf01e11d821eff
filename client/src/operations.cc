// Each operation's request and reply, for unary calls and streams alike.

#include <algorithm>
#include <atomic>
#include <new>

#include "sender.h"
#include "sift.h"

namespace winnow {
namespace remote {
namespace {

// ---- Nms ----

NmsReply read_nms(const v1::NmsResponse& response, wire::TensorReader& reader) {
  NmsReply reply{{}, wire::from_wire(response.execution())};
  for (const v1::FrameResult& result : response.results()) reply.frames.push_back(wire::from_wire(result, reader));
  return reply;
}

void expect_frame(const NmsFrame& frame, const NmsOptions& options, Loan& loan) {
  for (const ArrayView& array : {frame.boxes, frame.scores, frame.classes.value_or(ArrayView())})
    loan.expect_input(array);
  const size_t kept = std::min<size_t>(frame.rows(), options.max_output.value_or(INT64_MAX));
  loan.expect_result(sizeof(int32_t) * kept);
  if (gives_boxes(frame, options)) loan.expect_result(sizeof(float) * kept * (numbers_per_box(options.box_format) + 1));
  if (options.return_keeper) loan.expect_result(sizeof(int32_t) * frame.rows());
  if (options.return_overlap) loan.expect_result(sizeof(float) * frame.rows());
}

void start(Sender sender, std::span<const NmsFrame> frames, const NmsOptions& options, Callback<NmsReply> done) {
  for (const NmsFrame& frame : frames) expect_frame(frame, options, sender.loan());
  const wire::TensorWriter writer = sender.writer();
  v1::NmsRequest request;
  for (const NmsFrame& frame : frames) wire::to_wire(frame, writer, *request.add_frames());
  wire::write_fields(options, *request.mutable_options());
  sender.send(request, read_nms, std::move(done));
}

// ---- Fuse ----

FuseReply read_fuse(const v1::FuseResponse& response, wire::TensorReader& reader) {
  return {wire::from_wire(response, reader), wire::from_wire(response.execution())};
}

void start(Sender sender, std::span<const NmsFrame> models, const FuseOptions& options, Callback<FuseReply> done) {
  // The reply has about as much for a row as that of a merge with keepers.
  for (const NmsFrame& model : models)
    expect_frame(model, {.return_keeper = true, .method = NmsMethod::kMergeWeighted, .return_overlap = true},
                 sender.loan());
  const wire::TensorWriter writer = sender.writer();
  v1::FuseRequest request;
  for (const NmsFrame& model : models) wire::to_wire(model, writer, *request.add_models());
  wire::write_fields(options, *request.mutable_options());
  sender.send(request, read_fuse, std::move(done));
}

// ---- Reduce ----

/// glibc keeps free heap of up to twice the largest block that it has unmapped (mallopt(3), "dynamic mmap threshold").
/// A reply passes through three buffers, so its pages would be given back and fault in anew on every call. Freeing one
/// larger block, untouched, lets them stay.
void keep_heap_for(size_t reply_bytes) {
  constexpr size_t kMostBytes = size_t{31} << 20;  // glibc takes no notice of larger blocks.
  static std::atomic<size_t> largest = size_t{64} << 10;
  if (reply_bytes <= largest) return;
  largest = reply_bytes;
  void* volatile block = ::operator new(std::min(2 * reply_bytes, kMostBytes), std::nothrow);
  ::operator delete(block);
}

ReduceReply read_reduce(const v1::ReduceResponse& response, wire::TensorReader& reader) {
  keep_heap_for(response.values().data().size() + response.indices().data().size());
  return {wire::from_wire(response, reader), wire::from_wire(response.execution())};
}

size_t most_result_bytes(const TensorView& input, const ReduceOptions& options) {
  const ArrayView& elements = input.elements;
  if (options.op == ReduceOp::kSoftmax)
    return elements.size *
           (is_integer(elements.dtype) ? sizeof(double) : std::max(size_of(elements.dtype), sizeof(float)));
  const int64_t rank = std::ssize(input.shape);
  if (options.axis && (*options.axis < -rank || *options.axis >= rank)) return 0;
  const size_t length = options.axis ? input.shape[(*options.axis + rank) % rank] : elements.size;
  const size_t rows = length == 0 ? 0 : elements.size / length;
  if (options.op != ReduceOp::kTopK) return rows * sizeof(int64_t);
  // Values and indices, and the gap that aligns the second.
  return rows * std::min<size_t>(options.k.value_or(0), length) * (size_of(elements.dtype) + sizeof(int64_t)) + 256;
}

void start(Sender sender, const TensorView& input, const ReduceOptions& options, Callback<ReduceReply> done) {
  sender.loan().expect_input(input.elements);
  sender.loan().expect_result(most_result_bytes(input, options));
  v1::ReduceRequest request;
  sender.writer().write(input, *request.mutable_input());
  wire::write_fields(options, request);
  sender.send(request, read_reduce, std::move(done));
}

// ---- Detect ----

DetectReply read_detect(const v1::DetectResponse& response, wire::TensorReader& reader) {
  DetectReply reply{{}, wire::from_wire(response.execution())};
  for (const v1::Detections& image : response.results()) reply.images.push_back(wire::from_wire(image, reader));
  return reply;
}

void start_unsifted(Sender& sender, const DetectInput& input, const DetectOptions& options,
                    Callback<DetectReply> done) {
  constexpr size_t kMostExtrasBytes = size_t{4} << 20;  // Extras and crops beyond these sizes come in the message.
  constexpr size_t kMostCropBytes = size_t{8} << 20;
  for_each_tensor(input, [&sender](const TensorView& tensor) { sender.loan().expect_input(tensor.elements); });
  if (options.return_extras || options.keypoint_shape)
    sender.loan().expect_result(std::min(input.head.elements.bytes(), kMostExtrasBytes));
  if (options.masks == MaskFormat::kCrops) sender.loan().expect_result(kMostCropBytes);
  v1::DetectRequest request;
  wire::to_wire(input, sender.writer(), request);
  wire::write_fields(options, *request.mutable_options());
  sender.send(request, read_detect, std::move(done));
}

void start(Sender sender, const DetectInput& input, const DetectOptions& options, Callback<DetectReply> done) {
  const std::optional<bool> wanted = sender.connection().options().sift;
  const SharedMemory* memory = sender.connection().shared_memory();
  const TensorView& scores = !input.maps.empty() ? input.maps[0].scores : input.scores ? *input.scores : input.head;
  const bool is_shared = memory != nullptr && memory->region_holding(scores.elements);
  std::optional<Sifted> sifted = wanted.value_or(!is_shared) ? sift(input, options, !wanted) : std::nullopt;
  if (!sifted) return start_unsifted(sender, input, options, std::move(done));
  start_unsifted(sender, sifted->input, sifted->options,
                 [anchors = std::move(sifted->anchors), done = std::move(done)](Outcome<DetectReply> outcome) {
                   done(with_original_anchors(std::move(outcome), anchors));
                 });
}

template <class Reply, class Input, class Options>
Reply call(Transport& transport, const Input& input, const Options& options, Timeout timeout) {
  return wait_for<Reply>([&](Callback<Reply> done) {
    start({transport, timeout, true}, input, options, std::move(done));
  });
}

}  // namespace

Method find_method(const Message& empty_request, const Message& empty_response) {
  const google::protobuf::Descriptor& type = *empty_request.GetDescriptor();
  const google::protobuf::ServiceDescriptor& service = *type.file()->service(0);
  for (int i = 0; i < service.method_count(); ++i) {
    if (service.method(i)->input_type() != &type) continue;
    return {concat("/", service.full_name(), "/", service.method(i)->name()), empty_response,
            wire::stream_field(v1::StreamRequest(), type),
            wire::stream_field(v1::StreamResponse(), *empty_response.GetDescriptor())};
  }
  throw std::logic_error(concat("no RPC takes a ", type.name()));
}

}  // namespace remote

RemoteCaller::RemoteCaller(std::unique_ptr<Transport> transport) : transport_(std::move(transport)) {}

RemoteCaller::~RemoteCaller() = default;

NmsReply RemoteCaller::nms_frames(std::span<const NmsFrame> frames, const NmsOptions& options, Timeout timeout) {
  return remote::call<NmsReply>(*transport_, frames, options, timeout);
}

void RemoteCaller::nms_then(std::span<const NmsFrame> frames, const NmsOptions& options, Timeout timeout,
                            Callback<NmsReply> done) {
  remote::start({*transport_, timeout, false}, frames, options, std::move(done));
}

ReduceReply RemoteCaller::reduce(const TensorView& input, const ReduceOptions& options, Timeout timeout) {
  return remote::call<ReduceReply>(*transport_, input, options, timeout);
}

void RemoteCaller::reduce_then(const TensorView& input, const ReduceOptions& options, Timeout timeout,
                               Callback<ReduceReply> done) {
  remote::start({*transport_, timeout, false}, input, options, std::move(done));
}

FuseReply RemoteCaller::fuse(std::span<const NmsFrame> models, const FuseOptions& options, Timeout timeout) {
  return remote::call<FuseReply>(*transport_, models, options, timeout);
}

void RemoteCaller::fuse_then(std::span<const NmsFrame> models, const FuseOptions& options, Timeout timeout,
                             Callback<FuseReply> done) {
  remote::start({*transport_, timeout, false}, models, options, std::move(done));
}

DetectReply RemoteCaller::detect(const DetectInput& input, const DetectOptions& options, Timeout timeout) {
  return remote::call<DetectReply>(*transport_, input, options, timeout);
}

void RemoteCaller::detect_then(const DetectInput& input, const DetectOptions& options, Timeout timeout,
                               Callback<DetectReply> done) {
  remote::start({*transport_, timeout, false}, input, options, std::move(done));
}

}  // namespace winnow
