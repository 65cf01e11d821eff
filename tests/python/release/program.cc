// Uses the whole public API of the release. It is compiled and never linked or run. Add to it only at a new release.

#include <winnow/array.h>
#include <winnow/client.h>
#include <winnow/detect.h>
#include <winnow/device_info.h>
#include <winnow/element.h>
#include <winnow/error.h>
#include <winnow/host_device.h>
#include <winnow/kernels/context.h>
#include <winnow/kernels/detect.h>
#include <winnow/kernels/nms.h>
#include <winnow/kernels/reduce.h>
#include <winnow/names.h>
#include <winnow/nms.h>
#include <winnow/reduce.h>
#include <winnow/service.h>

#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <utility>

using namespace winnow;
using std::optional;
using std::span;
using std::string;
using std::vector;

namespace enums {

/// Whether the enumerators count up from `number`, and have the space-separated `spellings`.
template <class Enum>
constexpr bool numbered(int number, std::initializer_list<Enum> values, std::string_view spellings) {
  for (const Enum value : values) {
    const std::string_view spelling = spellings.substr(0, spellings.find(' '));
    if (static_cast<int>(value) != number++ || to_string(value) != spelling) return false;
    if (spelling != spellings) spellings.remove_prefix(spelling.size() + 1);
  }
  return true;
}

static_assert(numbered(0, {Activation::kNone, Activation::kSigmoid, Activation::kSoftmax}, "none sigmoid softmax"));
static_assert(numbered(1, {Backend::kCpu, Backend::kCuda}, "cpu cuda"));
static_assert(numbered(0,
                       {BoxFormat::kXyxy, BoxFormat::kXywh, BoxFormat::kCxcywh, BoxFormat::kYxyx, BoxFormat::kCxcywha},
                       "xyxy xywh cxcywh yxyx cxcywha"));
static_assert(numbered(0,
                       {Code::kOk, Code::kCancelled, Code::kUnknown, Code::kInvalidArgument, Code::kDeadlineExceeded,
                        Code::kNotFound, Code::kAlreadyExists, Code::kPermissionDenied, Code::kResourceExhausted,
                        Code::kFailedPrecondition, Code::kAborted, Code::kOutOfRange, Code::kUnimplemented,
                        Code::kInternal, Code::kUnavailable, Code::kDataLoss, Code::kUnauthenticated},
                       "OK CANCELLED UNKNOWN INVALID_ARGUMENT DEADLINE_EXCEEDED NOT_FOUND ALREADY_EXISTS "
                       "PERMISSION_DENIED RESOURCE_EXHAUSTED FAILED_PRECONDITION ABORTED OUT_OF_RANGE UNIMPLEMENTED "
                       "INTERNAL UNAVAILABLE DATA_LOSS UNAUTHENTICATED"));
static_assert(numbered(1,
                       {DType::kFloat32, DType::kFloat16, DType::kBFloat16, DType::kFloat64, DType::kInt32,
                        DType::kInt64, DType::kUInt8},
                       "float32 float16 bfloat16 float64 int32 int64 uint8"));
static_assert(numbered(0, {InvalidRows::kReject, InvalidRows::kDrop, InvalidRows::kRepair}, "reject drop repair"));
static_assert(numbered(1,
                       {Layout::kYolov8, Layout::kYolov8Obb, Layout::kYolov5, Layout::kEndToEnd, Layout::kBoxesScores},
                       "yolov8 yolov8_obb yolov5 end_to_end boxes_scores"));
static_assert(numbered(0, {Metric::kIou, Metric::kIos}, "iou ios"));
static_assert(numbered(0,
                       {NmsMethod::kGreedy, NmsMethod::kMergeUnion, NmsMethod::kMergeWeighted, NmsMethod::kSoftLinear,
                        NmsMethod::kSoftGaussian},
                       "greedy merge_union merge_weighted soft_linear soft_gaussian"));
static_assert(numbered(0, {NmsStrategy::kAuto, NmsStrategy::kAllPairs, NmsStrategy::kGrid}, "auto all_pairs grid"));
static_assert(numbered(1,
                       {ReduceOp::kSum, ReduceOp::kMean, ReduceOp::kMin, ReduceOp::kMax, ReduceOp::kArgMin,
                        ReduceOp::kArgMax, ReduceOp::kTopK, ReduceOp::kSoftmax, ReduceOp::kLogSumExp},
                       "sum mean min max argmin argmax topk softmax logsumexp"));
static_assert(numbered(0, {Resize::kLetterbox, Resize::kTopLeft, Resize::kStretch}, "letterbox top_left stretch"));

}  // namespace enums

namespace aggregates {

template <class Type>
struct Exactly {
  template <std::same_as<Type> Wanted>
  operator Wanted() const;
};

template <class Type>
struct Member {
  size_t offset;
};

/// Whether `Struct{a, b, ...}` fills these members in this order. The types show that the first members are like them,
/// and the offsets that they are the same ones: a member inserted among others of its type would still compile.
template <class Struct, class... Types>
constexpr bool starts_with(Member<Types>... members) {
  size_t end = 0;
  const auto is_next = [&end](size_t offset, size_t size, size_t alignment) {
    return offset - std::exchange(end, offset + size) < alignment;
  };
  constexpr bool kTakesTypes = requires { Struct{Exactly<Types>{}...}; };
  return std::is_aggregate_v<Struct> && kTakesTypes && (is_next(members.offset, sizeof(Types), alignof(Types)) && ...);
}

template <class Type, class Struct>
constexpr Member<Type> member(Type Struct::*, size_t offset) {
  return {offset};
}

#define M(Type, name) member<Type>(&Struct::name, offsetof(Struct, name))
#define STARTS_WITH(Name, ...)                   \
  static_assert(                                 \
      [] {                                       \
        using Struct = Name;                     \
        return starts_with<Struct>(__VA_ARGS__); \
      }(),                                       \
      #Name " has changed")

using Three = std::array<int, 3>;

STARTS_WITH(Float16, M(uint16_t, bits));
STARTS_WITH(BFloat16, M(uint16_t, bits));
STARTS_WITH(Tensor, M(DType, dtype), M(vector<int64_t>, shape), M(vector<std::byte>, data));

STARTS_WITH(ClassThresholds, M(int64_t, class_id), M(optional<float>, iou_threshold),
            M(optional<float>, score_threshold));
STARTS_WITH(NmsOptions, M(float, iou_threshold), M(optional<float>, score_threshold),
            M(optional<int64_t>, max_candidates), M(optional<int64_t>, max_per_class), M(optional<int64_t>, max_output),
            M(BoxFormat, box_format), M(InvalidRows, invalid), M(vector<ClassThresholds>, per_class),
            M(bool, return_keeper), M(Metric, metric), M(NmsMethod, method), M(float, sigma), M(bool, return_overlap));
STARTS_WITH(Tile, M(int64_t, rows), M(double, x), M(double, y));
STARTS_WITH(NmsFrame, M(ArrayView, boxes), M(ArrayView, scores), M(optional<ArrayView>, classes),
            M(span<const Tile>, tiles));
STARTS_WITH(NmsResult, M(vector<int64_t>, indices), M(bool, truncated), M(int64_t, dropped), M(vector<int64_t>, keeper),
            M(vector<float>, boxes), M(vector<float>, scores), M(vector<float>, overlap));
STARTS_WITH(NmsTask, M(NmsFrame, frame), M(const NmsOptions*, options));
STARTS_WITH(NmsStrides, M(optional<int64_t>, box), M(int64_t, coordinate), M(int64_t, score), M(int64_t, label));
STARTS_WITH(ResidentNmsTask, M(NmsTask, task), M(NmsStrides, strides), M(int64_t*, indices), M(int64_t*, keeper),
            M(float*, boxes), M(float*, scores));
STARTS_WITH(NmsCounts, M(int64_t, kept), M(int64_t, dropped), M(bool, truncated));

STARTS_WITH(ImageSize, M(int32_t, width), M(int32_t, height));
STARTS_WITH(DetectOptions, M(Layout, layout), M(NmsOptions, nms), M(optional<bool>, suppress), M(bool, class_agnostic),
            M(bool, multi_label), M(optional<bool>, channels_last), M(optional<int64_t>, class_count),
            M(Activation, activation), M(optional<int64_t>, background_class), M(bool, normalized),
            M(optional<ImageSize>, network_size), M(Resize, resize), M(bool, return_extras));
STARTS_WITH(DetectInput, M(TensorView, head), M(optional<TensorView>, scores), M(vector<ImageSize>, image_sizes));
STARTS_WITH(Detections, M(vector<float>, boxes), M(vector<float>, scores), M(vector<int64_t>, classes),
            M(vector<int64_t>, indices), M(vector<float>, extras), M(bool, truncated), M(int64_t, dropped),
            M(size_t, numbers_per_box), M(size_t, extras_per_box));
STARTS_WITH(DetectShape, M(size_t, images), M(size_t, anchors), M(size_t, classes), M(size_t, extras));
STARTS_WITH(DetectTask, M(const DetectInput*, input), M(const DetectOptions*, options),
            M(std::function<void(size_t)>, admit));

STARTS_WITH(ReduceOptions, M(ReduceOp, op), M(optional<int64_t>, axis), M(optional<int64_t>, k));
STARTS_WITH(ReduceResult, M(optional<Tensor>, values), M(optional<Tensor>, indices));
STARTS_WITH(ReduceLayout, M(Shape, shape), M(optional<DType>, values), M(bool, has_indices));
STARTS_WITH(ReduceTask, M(TensorView, input), M(ReduceOptions, options));

STARTS_WITH(ContextOptions, M(size_t, retained_bytes), M(NmsStrategy, nms_strategy), M(bool, time_stages),
            M(bool, high_priority));
STARTS_WITH(BatchReport, M(int, launches), M(double, upload_seconds), M(double, kernel_seconds),
            M(double, download_seconds));
STARTS_WITH(HeldMemory, M(size_t, device_bytes), M(size_t, pinned_bytes));
STARTS_WITH(DeviceInfo, M(int, index), M(string, name), M(string, driver_version), M(string, runtime_version),
            M(string, compute_capability), M(string, pci_bus_id), M(int64_t, memory_bytes), M(int, multiprocessors),
            M(int, clock_khz), M(int, memory_clock_khz), M(int, memory_bus_bits), M(int64_t, l2_cache_bytes),
            M(int64_t, constant_memory_bytes), M(int64_t, shared_memory_per_block_bytes),
            M(int64_t, shared_memory_per_multiprocessor_bytes), M(int, registers_per_block), M(int, warp_size),
            M(int, max_threads_per_multiprocessor), M(int, max_threads_per_block), M(Three, max_block_size),
            M(Three, max_grid_size), M(int, copy_engines), M(bool, concurrent_kernels), M(bool, integrated),
            M(bool, ecc), M(bool, unified_addressing));

STARTS_WITH(Execution, M(Backend, backend), M(int, batch_size), M(double, queue_seconds), M(double, compute_seconds));
STARTS_WITH(Limits, M(int64_t, max_message_bytes), M(int64_t, max_boxes_per_frame), M(int64_t, max_frames_per_call),
            M(int64_t, max_rank), M(int64_t, max_queued_bytes), M(double, max_work_seconds),
            M(int64_t, max_stream_in_flight), M(int64_t, max_soft_boxes_per_frame));
STARTS_WITH(ServerInfo, M(string, version), M(Backend, backend), M(string, backend_note), M(string, cpu_target),
            M(optional<DeviceInfo>, device), M(Limits, limits));
STARTS_WITH(ClientOptions, M(optional<std::chrono::duration<double>>, timeout), M(int, max_attempts), M(bool, tls),
            M(string, tls_ca_file), M(string, tls_cert_file), M(string, tls_key_file), M(string, token_file),
            M(std::chrono::duration<double>, max_stream_age));
STARTS_WITH(NmsReply, M(vector<NmsResult>, frames), M(Execution, execution));
STARTS_WITH(DetectReply, M(vector<Detections>, images), M(Execution, execution));

static_assert(std::derived_from<ReduceReply, ReduceResult>);
const Execution kOfReduceReply = ReduceReply{ReduceResult{}, Execution{}}.execution;

static_assert(std::regular<Tensor> && std::regular<NmsResult> && std::regular<Detections> &&
              std::regular<ReduceResult>);

}  // namespace aggregates

namespace constants {

static_assert(kDetectIouThreshold == 0.7F && kDetectScoreThreshold == 0.25F);
static_assert(NmsOptions{}.iou_threshold == 0.5F && NmsOptions{}.sigma == 0.5F &&
              DetectOptions{}.nms.iou_threshold == 0.7F);
static_assert(kMaxNmsRows >= size_t{1} << 28 && kMaxReduceLength >= INT32_MAX);
static_assert(kDTypeOf<float> == DType::kFloat32 && kDTypeOf<Float16> == DType::kFloat16 &&
              kDTypeOf<BFloat16> == DType::kBFloat16 && kDTypeOf<double> == DType::kFloat64 &&
              kDTypeOf<int32_t> == DType::kInt32 && kDTypeOf<int64_t> == DType::kInt64 &&
              kDTypeOf<uint8_t> == DType::kUInt8);
static_assert(size_of(DType::kInt32) == 4 && is_integer(DType::kInt32) && numbers_per_box(BoxFormat::kCxcywha) == 5);
static_assert(is_merging(NmsMethod::kMergeUnion) && is_soft(NmsMethod::kSoftLinear));
static_assert(kNames<Metric>[0] == names("iou")[0]);

}  // namespace constants

/// Compiles only if the argument is of exactly this type.
template <class Type>
void is(const std::same_as<Type> auto&);

WINNOW_SHARED float inlined(float x) { return x; }
WINNOW_SHARED_CALL float called(float x) { return x; }

void use_arrays(const Tensor& tensor, const vector<float>& numbers, span<const int64_t> labels,
                const double (&plain)[4]) {
  const ArrayView views[] = {{},           numbers, labels, plain, {numbers.data(), numbers.size(), DType::kFloat32},
                             tensor.view()};
  const ArrayView& view = views[0];
  is<const void*>(view.data);
  is<size_t>(view.size);
  is<DType>(view.dtype);
  is<size_t>(view.bytes());
  const TensorView tensors[] = {{}, {numbers, {2, 3}}, TensorView(view), tensor};
  is<ArrayView>(tensors[0].elements);
  is<Shape>(tensors[0].shape);
  check(tensors[0]);
  is<span<const float>>(tensor.as<float>());
  is<string>(winnow::to_string(tensor.shape));
  is<size_t>(element_count(tensor.shape));

  is<float>(widen(Float16{}) + widen(BFloat16{}) + widen(1.0F));
  is<uint32_t>(bits_as<uint32_t>(1.0F));
  is<double>(element_as<double>(view.data, view.dtype, 0));
  is<size_t>(with_elements(view.data, view.dtype, [](const auto* first) { return sizeof(*first); }));
  is<size_t>(with_floats(view.data, view.dtype, [](const auto* first) { return sizeof(*first); }));
}

void use_errors(Outcome<int> outcome, const Outcome<int>& constant) {
  static_assert(std::derived_from<Error, std::runtime_error> && std::derived_from<DeviceFault, Error>);
  const Error error(Code::kInternal, concat("row ", 1));
  is<Code>(error.code());
  is<Error>(error.within("frame 0"));
  is<Error>(invalid_argument("row ", 1));
  is<Code>(DeviceFault("lost").code());
  outcome = 1;
  outcome = error;
  outcome.value() = constant.value();
  is<bool>(constant.ok());
  is<Error>(constant.error());
  is<int>(std::move(outcome).value());
  is<vector<Metric>>(all<Metric>());
  is<Metric>(checked(parse<Metric>("iou", "metric"), "metric"));
}

void use_contexts() {
  static_assert(std::is_nothrow_move_constructible_v<CpuContext> && std::is_nothrow_move_assignable_v<CpuContext>);
  static_assert(std::is_nothrow_move_constructible_v<CudaContext> && std::is_nothrow_move_assignable_v<CudaContext>);
  static_assert(std::same_as<CudaStream, CUstream_st*> && std::same_as<StopCheck, std::function<bool()>>);
  const CpuContext cpus[] = {CpuContext(), CpuContext({.retained_bytes = 0})};
  const CudaContext gpus[] = {CudaContext(), CudaContext(1), CudaContext(1, {.time_stages = true})};
  is<BatchReport>(gpus[0].last_batch());
  is<HeldMemory>(gpus[0].held_memory());
  is<string>(cpu_target());
  is<optional<string>>(why_no_cuda() ? why_no_cuda(1) : std::nullopt);
  is<DeviceInfo>(describe_device(describe_device().index));
  is<size_t>(free_device_bytes() + free_device_bytes(1));
  const TraceRange range("name");
}

void use_nms(CpuContext& cpu, CudaContext& gpu, CudaStream stream, const StopCheck& stop, const NmsFrame& frame,
             const NmsOptions& options, const NmsTask& task, const vector<ResidentNmsTask>& resident) {
  check(options);
  check(frame);
  check(frame, BoxFormat::kXywh);
  is<size_t>(frame.rows());
  is<bool>(gives_boxes(frame, options));
  is<NmsResult>(nms(cpu, {frame.boxes, frame.scores}, {}));
  is<NmsResult>(nms(cpu, frame, options, stop));
  is<vector<Outcome<NmsResult>>>(nms(gpu, {&task, 1}));
  is<vector<Outcome<NmsResult>>>(nms(gpu, {&task, 1}, stop));
  is<vector<Outcome<NmsCounts>>>(nms_resident(gpu, resident, nullptr));
  is<vector<Outcome<NmsCounts>>>(nms_resident(gpu, resident, stream, stop));
}

void use_detect(CpuContext& cpu, CudaContext& gpu, CudaStream stream, const StopCheck& stop, const DetectInput& input,
                const DetectOptions& options, const vector<DetectTask>& tasks) {
  static_assert(std::same_as<DetectOutcome, Outcome<vector<Detections>>>);
  is<DetectShape>(shape_of(input, options));
  is<size_t>(detect(cpu, {&input, &options})[0].size());
  is<vector<Detections>>(detect(cpu, tasks[0], stop));
  is<vector<DetectOutcome>>(detect(gpu, tasks));
  is<vector<DetectOutcome>>(detect(gpu, tasks, stop));
  is<vector<DetectOutcome>>(detect_resident(gpu, tasks, nullptr));
  is<vector<DetectOutcome>>(detect_resident(gpu, tasks, stream, stop));
}

void use_reduce(CpuContext& cpu, CudaContext& gpu, CudaStream stream, const StopCheck& stop, const TensorView& input,
                const vector<ReduceTask>& tasks, void* values, int64_t* indices) {
  const ReduceLayout layout = layout_of(input, {});
  is<size_t>(layout.values_bytes() + layout.indices_bytes());
  is<ReduceResult>(reduce(cpu, input, {ReduceOp::kTopK, -1, 5}));
  is<ReduceResult>(reduce(cpu, input, {}, stop));
  is<vector<Outcome<ReduceResult>>>(reduce(gpu, tasks));
  reduce_resident(gpu, tasks[0], values, indices, stream);
}

/// A user's test double, which a new pure virtual function would break.
struct FakeCaller : Caller {
  NmsReply nms_frames(span<const NmsFrame>, const NmsOptions&, Timeout) override;
  ReduceReply reduce(const TensorView&, const ReduceOptions&, Timeout) override;
  DetectReply detect(const DetectInput&, const DetectOptions&, Timeout) override;
  void nms_then(span<const NmsFrame>, const NmsOptions&, Timeout, Callback<NmsReply>) override;
  void reduce_then(const TensorView&, const ReduceOptions&, Timeout, Callback<ReduceReply>) override;
  void detect_then(const DetectInput&, const DetectOptions&, Timeout, Callback<DetectReply>) override;
};

void use_calls(std::derived_from<Caller> auto& caller) {
  const vector<NmsFrame> frames;
  const TensorView tensor;
  const DetectInput input;
  const Timeout timeout = std::chrono::seconds(1);
  is<NmsResult>(caller.nms(frames[0]));
  is<NmsResult>(caller.nms(frames[0], {}, timeout));
  is<NmsReply>(caller.nms_frames(frames));
  is<NmsReply>(caller.nms_frames(frames, {}, timeout));
  is<std::future<NmsReply>>(caller.nms_async(frames));
  is<std::future<NmsReply>>(caller.nms_async(frames, {}, timeout));
  caller.nms_then(frames, {}, timeout, [](Outcome<NmsReply>) {});
  is<ReduceReply>(caller.reduce(tensor, {}));
  is<ReduceReply>(caller.reduce(tensor, {}, timeout));
  is<std::future<ReduceReply>>(caller.reduce_async(tensor, {}));
  is<std::future<ReduceReply>>(caller.reduce_async(tensor, {}, timeout));
  caller.reduce_then(tensor, {}, timeout, [](Outcome<ReduceReply>) {});
  is<DetectReply>(caller.detect(input, {}));
  is<DetectReply>(caller.detect(input, {}, timeout));
  is<std::future<DetectReply>>(caller.detect_async(input, {}));
  is<std::future<DetectReply>>(caller.detect_async(input, {}, timeout));
  caller.detect_then(input, {}, timeout, [](Outcome<DetectReply>) {});
}

void use_client(const string& target, Timeout timeout) {
  Client clients[] = {Client(), Client(target), Client("unix:path", {.timeout = timeout})};
  Client& client = clients[0];
  const std::unique_ptr<Stream> streams[] = {client.stream(), client.stream(8)};
  const std::unique_ptr<Caller> fake = std::make_unique<FakeCaller>();
  use_calls(client);
  use_calls(*streams[0]);
  use_calls(*fake);
  streams[0]->cancel();
  is<ServerInfo>(client.info());
  is<ServerInfo>(client.info(timeout));
  is<bool>(client.health() && client.health(timeout) && client.health(timeout, "liveness"));
}
