// Enums cross the wire by a cast, so each must have the numbers of its twin in the .proto file, and no others.

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "wire/wire.h"

namespace winnow::wire {
namespace {

/// `pairs` must be in order, and leave out only an "unspecified" 0. `wire_count` counts that too.
template <class Ours, class Theirs>
constexpr bool are_twins(int wire_count, std::initializer_list<std::pair<Ours, Theirs>> pairs) {
  int number = kNames<Ours>[0].empty() ? 1 : 0;
  for (const auto& [ours, theirs] : pairs) {
    if (static_cast<int>(ours) != number || theirs != number) return false;
    ++number;
  }
  return number == wire_count && number == std::ssize(kNames<Ours>);
}

static_assert(are_twins<DType, v1::DType>(v1::DType_ARRAYSIZE, {{DType::kFloat32, v1::DTYPE_FLOAT32},
                                                                {DType::kFloat16, v1::DTYPE_FLOAT16},
                                                                {DType::kBFloat16, v1::DTYPE_BFLOAT16},
                                                                {DType::kFloat64, v1::DTYPE_FLOAT64},
                                                                {DType::kInt32, v1::DTYPE_INT32},
                                                                {DType::kInt64, v1::DTYPE_INT64},
                                                                {DType::kUInt8, v1::DTYPE_UINT8},
                                                                {DType::kInt8, v1::DTYPE_INT8}}));
static_assert(are_twins<Backend, v1::Backend>(v1::Backend_ARRAYSIZE,
                                              {{Backend::kCpu, v1::BACKEND_CPU}, {Backend::kCuda, v1::BACKEND_CUDA}}));
static_assert(are_twins<BoxFormat, v1::BoxFormat>(v1::BoxFormat_ARRAYSIZE,
                                                  {{BoxFormat::kXyxy, v1::BOX_FORMAT_XYXY},
                                                   {BoxFormat::kXywh, v1::BOX_FORMAT_XYWH},
                                                   {BoxFormat::kCxcywh, v1::BOX_FORMAT_CXCYWH},
                                                   {BoxFormat::kYxyx, v1::BOX_FORMAT_YXYX},
                                                   {BoxFormat::kCxcywha, v1::BOX_FORMAT_CXCYWHA}}));
static_assert(are_twins<Metric, v1::Metric>(v1::Metric_ARRAYSIZE,
                                            {{Metric::kIou, v1::METRIC_IOU}, {Metric::kIos, v1::METRIC_IOS}}));
static_assert(are_twins<NmsMethod, v1::Method>(v1::Method_ARRAYSIZE,
                                               {{NmsMethod::kGreedy, v1::METHOD_GREEDY},
                                                {NmsMethod::kMergeUnion, v1::METHOD_MERGE_UNION},
                                                {NmsMethod::kMergeWeighted, v1::METHOD_MERGE_WEIGHTED},
                                                {NmsMethod::kSoftLinear, v1::METHOD_SOFT_LINEAR},
                                                {NmsMethod::kSoftGaussian, v1::METHOD_SOFT_GAUSSIAN},
                                                {NmsMethod::kMergeConnected, v1::METHOD_MERGE_CONNECTED}}));
static_assert(are_twins<InvalidRows, v1::InvalidRows>(v1::InvalidRows_ARRAYSIZE,
                                                      {{InvalidRows::kReject, v1::INVALID_ROWS_REJECT},
                                                       {InvalidRows::kDrop, v1::INVALID_ROWS_DROP},
                                                       {InvalidRows::kRepair, v1::INVALID_ROWS_REPAIR}}));
static_assert(are_twins<ReduceOp, v1::ReduceOp>(v1::ReduceOp_ARRAYSIZE,
                                                {{ReduceOp::kSum, v1::REDUCE_OP_SUM},
                                                 {ReduceOp::kMean, v1::REDUCE_OP_MEAN},
                                                 {ReduceOp::kMin, v1::REDUCE_OP_MIN},
                                                 {ReduceOp::kMax, v1::REDUCE_OP_MAX},
                                                 {ReduceOp::kArgMin, v1::REDUCE_OP_ARGMIN},
                                                 {ReduceOp::kArgMax, v1::REDUCE_OP_ARGMAX},
                                                 {ReduceOp::kTopK, v1::REDUCE_OP_TOPK},
                                                 {ReduceOp::kSoftmax, v1::REDUCE_OP_SOFTMAX},
                                                 {ReduceOp::kLogSumExp, v1::REDUCE_OP_LOGSUMEXP}}));
static_assert(are_twins<Layout, v1::Layout>(v1::Layout_ARRAYSIZE,
                                            {{Layout::kYolov8, v1::LAYOUT_YOLOV8},
                                             {Layout::kYolov8Obb, v1::LAYOUT_YOLOV8_OBB},
                                             {Layout::kYolov5, v1::LAYOUT_YOLOV5},
                                             {Layout::kEndToEnd, v1::LAYOUT_END_TO_END},
                                             {Layout::kBoxesScores, v1::LAYOUT_BOXES_SCORES},
                                             {Layout::kDetr, v1::LAYOUT_DETR},
                                             {Layout::kRtdetr, v1::LAYOUT_RTDETR},
                                             {Layout::kYolov7EndToEnd, v1::LAYOUT_YOLOV7_END_TO_END},
                                             {Layout::kYolox, v1::LAYOUT_YOLOX},
                                             {Layout::kYolov8Strides, v1::LAYOUT_YOLOV8_STRIDES},
                                             {Layout::kPriors, v1::LAYOUT_PRIORS}}));
static_assert(are_twins<MaskFormat, v1::MaskFormat>(v1::MaskFormat_ARRAYSIZE,
                                                    {{MaskFormat::kRle, v1::MASK_FORMAT_RLE},
                                                     {MaskFormat::kCrops, v1::MASK_FORMAT_CROPS},
                                                     {MaskFormat::kDense, v1::MASK_FORMAT_DENSE}}));
static_assert(are_twins<FusedScore, v1::FusedScore>(
    v1::FusedScore_ARRAYSIZE, {{FusedScore::kAvg, v1::FUSED_SCORE_AVG},
                               {FusedScore::kMax, v1::FUSED_SCORE_MAX},
                               {FusedScore::kBoxAndModelAvg, v1::FUSED_SCORE_BOX_AND_MODEL_AVG},
                               {FusedScore::kAbsentModelAwareAvg, v1::FUSED_SCORE_ABSENT_MODEL_AWARE_AVG}}));
static_assert(are_twins<Activation, v1::Activation>(v1::Activation_ARRAYSIZE,
                                                    {{Activation::kNone, v1::ACTIVATION_NONE},
                                                     {Activation::kSigmoid, v1::ACTIVATION_SIGMOID},
                                                     {Activation::kSoftmax, v1::ACTIVATION_SOFTMAX}}));
static_assert(are_twins<Resize, v1::Resize>(v1::Resize_ARRAYSIZE, {{Resize::kLetterbox, v1::RESIZE_LETTERBOX},
                                                                   {Resize::kTopLeft, v1::RESIZE_TOP_LEFT},
                                                                   {Resize::kStretch, v1::RESIZE_STRETCH},
                                                                   {Resize::kUltralytics, v1::RESIZE_ULTRALYTICS}}));

}  // namespace
}  // namespace winnow::wire
