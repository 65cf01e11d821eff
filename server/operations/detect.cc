#include "operations/detect.h"

#include <algorithm>
#include <numeric>

#include "operations/boxes.h"
#include "winnow/internal/layout.h"

namespace winnow::server {
namespace {

// What a candidate would take in an Nms request.
constexpr size_t kCandidateBytes = 24;
// Below this score threshold, thousands of anchors an image are candidates.
constexpr float kCrowdedThreshold = 0.05F;

constexpr Seconds kCpuTimePerScore{0.8e-9};
constexpr Seconds kCpuTimePerComputeBoundScore{7e-9};
// The CPU's time for each pixel of an image that has about 20 masks.
constexpr Seconds kCpuTimePerImagePixel{0.5e-9};
// How many times faster an upload from pinned memory is than a staged one.
constexpr size_t kPinnedUploadSpeedUp = 4;

// A call that takes the CPU no longer than this is tiny. Most sifted heads are.
constexpr Seconds kTinyCpuTime{100e-6};

/// Whether decoding costs more than reading the head. If not, the CPU is done before the head could be staged for the
/// GPU.
bool is_compute_bound(const DetectOptions& resolved) {
  return resolved.activation == Activation::kSoftmax || *resolved.nms.score_threshold < kCrowdedThreshold;
}

/// The bytes of extras and keypoints that each detection copies from the head.
size_t copied_bytes(const DetectShape& shape) { return (shape.extras + shape.keypoint_numbers) * sizeof(float); }

}  // namespace

DetectCall::DetectCall(DetectInput input, DetectOptions options, const CallEnvironment& environment)
    : GpuCall(environment), input_(std::move(input)), options_(std::move(options)), shape_(shape_of(input_, options_)) {
  check_limit(shape_.images, config_.limits.max_frames_per_call, "images", "--max-frames-per-call");
  if (options_.masks == MaskFormat::kDense)
    throw invalid_option("masks", " dense is too large for a reply, and is for the library alone; choose rle or crops");

  // How many candidates there are is known only later, so the call is sized for the most that there can be.
  const DetectOptions resolved = decoding::resolved(options_);
  if (decoding::rule_of(resolved.layout).numbers_images)  // Each image reads the whole list.
    check_limit(shape_.images * shape_.anchors, config_.limits.max_message_bytes, "rows, counted for each image,",
                "--max-message-bytes");
  const size_t most_candidates = shape_.anchors * (resolved.multi_label ? shape_.classes : 1);
  NmsWork work;
  work.add_frames(shape_.images, most_candidates, resolved.nms);
  if (is_scene()) {
    merge_ = resolved.merge.value_or(NmsOptions());
    merge_.box_format = resolved.nms.box_format;
    work.add_frames(1, shape_.images * std::min<size_t>(most_candidates, resolved.nms.max_output.value_or(INT64_MAX)),
                    merge_);
  }
  const size_t extras_bytes = shape_.images * most_candidates * copied_bytes(shape_);
  spec.bytes += shape_.images * kFrameOverheadBytes + std::min<size_t>(extras_bytes, config_.limits.max_message_bytes);
  const size_t scores = shape_.images * shape_.anchors * shape_.classes;
  const bool compute_bound = is_compute_bound(resolved);
  Seconds cpu_time = scores * (compute_bound ? kCpuTimePerComputeBoundScore : kCpuTimePerScore);
  for (const auto& [width, height] : shape_.mask_sizes) cpu_time += kCpuTimePerImagePixel * width * height;
  const size_t bins = shape_.images * shape_.anchors * (shape_.box_channels - 4);
  const Seconds worst_time =
      (resolved.activation == Activation::kNone ? cpu_time : scores * kCpuTimePerComputeBoundScore) +
      bins * kCpuTimePerComputeBoundScore;
  const bool is_tiny = spec.bytes <= kTinyCallBytes && worst_time <= kTinyCpuTime;
  spec.size = std::max({work.worst_size(), size_by_bytes(spec.bytes),
                        input_.prototypes ? Size::kLarge
                        : is_tiny         ? Size::kTiny
                                          : Size::kSmall});
  if (input_.prototypes)
    gpu_size_ = std::max({work.worst_size(), Size::kSmall,
                          size_by_bytes(storage_.is_pinned ? spec.bytes / kPinnedUploadSpeedUp : spec.bytes)});
  if (compute_bound || storage_.is_pinned) prefer_gpu_from(config_.detect_gpu_from_scores, scores, cpu_time);
}

void DetectCall::warm_up(CudaContext& context) {
  const std::vector<float> zeros(6);
  const DetectInput head{{zeros, {1, 6, 1}}};
  const DetectOptions plain{.layout = Layout::kYolov8};
  const DetectOptions rotated_and_soft{.layout = Layout::kYolov8Obb, .nms = {.method = NmsMethod::kSoftLinear}};
  const std::vector<float> ones(6, 1);
  const DetectInput segment{.head = {ones, {1, 6, 1}},
                            .prototypes = TensorView({ones.data(), 1, DType::kFloat32}, {1, 1, 1, 1})};
  const DetectOptions with_masks{.layout = Layout::kYolov8, .network_size = ImageSize{4, 4}};
  detect(context, std::vector<DetectTask>{{&head, &plain}, {&head, &rotated_and_soft}, {&segment, &with_masks}});
}

DetectTask DetectCall::task() {
  candidates_.clear();
  candidate_bytes_ = most_candidates_ = 0;
  masks_ = {};
  return {&input_, &options_, [this](size_t count) { admit_candidates(count); },
          [this](const MaskLoad& load) { admit_masks(load); }};
}

void DetectCall::admit_candidates(size_t count) {
  if (candidates_.size() == shape_.images) {
    check_boxes_limit(count, merge_, config_.limits, "detections of all tiles");
  } else {
    check_boxes_limit(count, options_.nms, config_.limits, "candidates");
    candidate_bytes_ += count * (kCandidateBytes + copied_bytes(shape_));
    check_limit(candidate_bytes_, config_.limits.max_message_bytes, "bytes of candidates", "--max-message-bytes");
  }
  most_candidates_ = std::max(most_candidates_, count);
  reserve_for_candidates_and_masks();
  candidates_.push_back(count);
}

void DetectCall::admit_masks(const MaskLoad& load) {
  check_limit(load.pixels, config_.limits.max_mask_pixels, "pixels of masks", "--max-mask-pixels");
  check_limit(load.result_bytes, config_.limits.max_message_bytes, "bytes of masks", "--max-message-bytes");
  masks_ = load;
  reserve_for_candidates_and_masks();
}

/// A candidate is held as it is found, in a result, and in the response. A mask is in the last two, and RLE doubles its
/// room as it grows.
void DetectCall::reserve_for_candidates_and_masks() {
  reserve_for_work(most_candidates_ * kScratchBytesPerBox + 4 * candidate_bytes_ + masks_.scratch_bytes +
                   3 * masks_.result_bytes);
}

void DetectCall::run(CpuContext& context, const StopCheck& stop) {
  try {
    results_ = detect(context, task(), stop);
  } catch (const Error& error) {
    throw counting_rejected_row(error, metrics_);
  }
}

Failures DetectCall::run_batch(std::span<Job* const> batch, CudaContext& context, const StopCheck& stop) {
  std::vector<DetectTask> tasks;
  for (Job* job : batch) tasks.push_back(static_cast<DetectCall&>(*job).task());
  std::vector<DetectOutcome> outcomes = detect(context, tasks, stop);

  Failures failures(batch.size());
  for (size_t i = 0; i < batch.size(); ++i) {
    if (outcomes[i].ok()) {
      static_cast<DetectCall&>(*batch[i]).results_ = std::move(outcomes[i].value());
    } else {
      failures[i] = counting_rejected_row(outcomes[i].error(), metrics_);
    }
  }
  return failures;
}

std::vector<Detections> DetectCall::take_results() {
  FrameCounts counts;
  for (size_t i = 0; i < results_.size(); ++i) {
    const size_t candidates = is_scene() ? std::reduce(candidates_.begin(), candidates_.end() - 1) : candidates_[i];
    counts.add(candidates, results_[i].size(), results_[i].dropped, results_[i].truncated, results_[i].warnings);
  }
  metrics_.count_frames(counts);
  if (input_.prototypes) metrics_.count_masks(counts.kept, masks_.pixels);
  return std::move(results_);
}

}  // namespace winnow::server
