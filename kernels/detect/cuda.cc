// Detect calls that wait for the GPU: they stage heads for the device core, and bring its answers back. Each image gets
// a generous capacity, so that one wait will nearly always do. A call with an image past it runs again, with room for
// all.

#include <deque>
#include <numeric>

#include "common/status.h"
#include "cuda/batch.h"
#include "detect/cuda_launch.h"
#include "detect/scene.h"
#include "masks/cuda_early.h"
#include "nms/planner.h"

namespace winnow {
namespace decoding {
namespace {

/// The room for each image's candidates on the first trip. It is bounded, since it is taken before `DetectTask::admit`
/// can refuse.
size_t first_capacity(const Request& request) {
  constexpr size_t kForAnImage = 30'000;
  constexpr size_t kForACall = size_t{1} << 19;
  constexpr size_t kExtrasForACall = size_t{1} << 24;
  const size_t rows = std::min(
      kForACall, kExtrasForACall / std::max<size_t>(request.shape().extras + request.shape().keypoint_numbers, 1));
  return std::min({request.most_candidates(), kForAnImage, rows / request.shape().images});
}

/// The part of a head to upload if mask coefficients are its last rows. The trip for masks uploads the few that it
/// needs.
std::optional<Stripes> without_coefficients(const Request& request) {
  const Plane head = request.head_of(0);
  if (!request.input().prototypes || head.anchor_stride != 1 ||
      request.shape().extras + request.shape().keypoint_numbers > 0)
    return std::nullopt;
  const size_t bytes = head.index(0, request.prototypes().first_coefficient) * size_of(head.dtype);
  return Stripes{head.data, 0, bytes, static_cast<size_t>(head.image_bytes)};
}

/// Masks are made on the host's side of a trip, unless they are dense and their detections stay on the device.
bool has_masks_for_host(const Request& request, bool stays_on_device) {
  return request.input().prototypes && !(stays_on_device && request.options().masks == MaskFormat::kDense);
}

/// Asks for room, and queues the writing of the detections that `plan` found there.
void place_detections(const PlaceDetections& place, const Request& request, std::span<const NmsCounts> counts,
                      const Plan& plan, cuda::Queue& queue) {
  const bool has_dense_masks = request.input().prototypes && !has_masks_for_host(request, true);
  std::vector<size_t> rows;
  size_t mask_bytes = 0;
  for (const NmsCounts& image : counts) {
    if (has_dense_masks) mask_bytes += masking::dense_bytes(image.kept, request.shape().mask_sizes[rows.size()]);
    rows.push_back(image.kept);
  }
  const size_t all_rows = std::reduce(rows.begin(), rows.end());
  const DetectionArrays arrays = place(all_rows, mask_bytes);
  if (all_rows == 0) return;
  const PaddedOutputs outputs{.indices = arrays.indices,
                              .boxes = arrays.boxes,
                              .scores = arrays.scores,
                              .classes = arrays.classes,
                              .extras = arrays.extras,
                              .keypoints = arrays.keypoints,
                              .masks = arrays.masks};
  queue.launched(launch_join({plan, outputs}, queue.stream()));
  if (has_dense_masks) masking::enqueue_dense(request, outputs, rows, queue);
}

class Detector {
 public:
  /// With a stream, the heads are on the device. With `place` too, there is one task, and its detections stay there.
  Detector(CudaContext& context, std::span<const DetectTask> tasks, std::optional<CudaStream> stream,
           const PlaceDetections* place)
      : context_(context),
        tasks_(tasks),
        stream_(stream),
        place_(place),
        outcomes_(tasks.size(), std::vector<Detections>()) {}

  std::vector<DetectOutcome> run(const StopCheck& stop) {
    suppression::RowBudget budget;
    for (size_t task = 0; task < tasks_.size(); ++task) {
      try {
        Call call{task, Request(*tasks_[task].input, *tasks_[task].options)};
        if (place_) refuse_scene(call.request, "detect_on_device");
        if (call.request.shape().images > 0) budget.take(call.request.shape().images, first_capacity(call.request));
        calls_.push_back(std::move(call));
      } catch (const Error& error) {
        outcomes_[task] = error;
      }
    }
    for (const bool is_again : {false, true}) {
      const std::vector<PartTask> parts = list_parts(is_again);
      if (!parts.empty()) run_trip(parts, is_again, stop);
    }
    std::vector<masking::Unmasked> unmasked;
    for (const Call& call : calls_) {
      merge_scene(call, stop);
      if (lacks_masks(call)) unmasked.push_back(for_masks(call));
    }
    masking::add_masks(context_, unmasked, stream_, stop);
    return std::move(outcomes_);
  }

  std::vector<NmsCounts> counts;  ///< Filled only with `place`.

 private:
  struct Call {
    size_t task;
    Request request;
    std::vector<size_t> needed{};  ///< The capacity of each image, if the call must run again.
    bool has_masks = false;
  };

  /// Whether the host gets the call's detections, and not only their counts.
  bool downloads(const Request& request) const { return !place_ || has_masks_for_host(request, true); }

  bool lacks_masks(const Call& call) const {
    return has_masks_for_host(call.request, place_) && !call.has_masks && outcomes_[call.task].ok();
  }

  masking::Unmasked for_masks(const Call& call) { return {&call.request, &tasks_[call.task], &outcomes_[call.task]}; }

  /// The parts of one trip, with those of `has_usual_rule` first.
  std::vector<PartTask> list_parts(bool is_again) {
    std::vector<PartTask> parts;
    owners_.clear();
    for (const bool is_usual : {true, false}) {
      for (Call& call : calls_) {
        const Request& request = call.request;
        if (suppression::has_usual_rule(request.nms_options()) != is_usual) continue;
        const auto add = [&](size_t first, size_t count, size_t capacity) {
          parts.push_back(
              {&request, first, count, capacity, false, downloads(request) ? request.most_kept(capacity) : 0});
          owners_.push_back(&call);
        };
        if (!is_again && request.shape().images > 0) add(0, request.shape().images, first_capacity(request));
        for (size_t image = 0; image < call.needed.size(); ++image) add(image, 1, call.needed[image]);
      }
      if (is_usual) usual_parts_ = parts.size();
    }
    return parts;
  }

  std::vector<Plans> plan(std::span<const PartTask> parts, MemoryPlan& memory) const {
    std::vector<Plans> plans;
    for (const std::span<const PartTask> of_one_rule : {parts.first(usual_parts_), parts.subspan(usual_parts_)}) {
      if (!of_one_rule.empty()) plans.push_back(plan_parts(of_one_rule, context_.state().options.nms_strategy, memory));
    }
    return plans;
  }

  /// Prototypes go up later, and only if there are detections.
  template <class Visit>
  void for_each_upload(const PartTask& part, Visit visit) const {
    const DetectInput& input = part.request->input();
    if (stream_ || part.first > 0) return;
    for_each_tensor(input, [&](const TensorView& tensor) {
      if (!input.prototypes || &tensor != &*input.prototypes) visit(tensor.elements);
    });
  }

  cuda::BatchSize measure(std::span<const PartTask> parts) const {
    cuda::BatchSize size{.write_in_place = true};
    plan(parts, size.plan);
    for (const PartTask& part : parts) {
      for_each_upload(part, [&](const ArrayView& elements) { size.inputs.push_back(elements); });
      if (const std::optional<Stripes> stripes = without_coefficients(*part.request)) size.stripes.push_back(*stripes);
      size.output_bytes += Arena::room_for<ImageOutcome>(part.count);
      for_each_output(part.request->shape(), part.outputs, [&]<class T>(T*, auto /*field*/, size_t each) {
        size.output_bytes += Arena::room_for<T>(part.count * part.output_rows * each);
      });
    }
    return size;
  }

  void stage(std::span<PartTask> parts, cuda::Batch& batch) const {
    for (PartTask& part : parts) {
      for_each_upload(part, [&](const ArrayView& elements) { part.copies.push_back(batch.put(elements).data); });
      part.outcomes = batch.output<ImageOutcome>(part.count).device;
      if (!downloads(*part.request)) continue;
      for_each_output(part.request->shape(), part.outputs, [&]<class T>(T*& address, auto /*field*/, size_t each) {
        address = batch.output<T>(part.count * part.output_rows * each).device;
      });
    }
  }

  /// The outputs are written in place, so the host reads them at the device's addresses.
  void run_trip(std::vector<PartTask> parts, bool is_again, const StopCheck& stop) {
    masking::EarlyRle early_rle(stream_ && !is_again ? parts : std::span<const PartTask>());
    cuda::BatchSize size = measure(parts);
    early_rle.add_to(size);
    size.adds_to_report = is_again;
    cuda::Batch batch(context_, size, stream_);
    stage(parts, batch);
    MemoryPlan memory = batch.memory_plan();
    const std::vector<Plans> plans = plan(parts, memory);
    cuda::Queue queue = batch.start_kernels();
    for (const Plans& each : plans) enqueue(each, batch.signals(false).stop, queue);
    early_rle.enqueue(batch, memory, queue);
    batch.wait(plans.front().nms.is_long || plans.back().nms.is_long ? stop : StopCheck());

    suppression::RowBudget budget;
    for (size_t i = 0; i < parts.size(); ++i) {
      Call& call = *owners_[i];
      if (!is_again) admit(call, parts[i], budget);
      if (!is_again && !call.needed.empty()) continue;
      collect(call, parts[i]);
      if (lacks_masks(call)) call.has_masks = early_rle.finish(parts[i], for_masks(call));
    }
    if (!place_ || counts.empty() || !outcomes_[0].ok()) return;
    place_detections(*place_, *parts[0].request, counts, plans.front().detect, queue);
    batch.leave_running();
  }

  /// After the first trip, whose one part has all of a call's images. Notes what they need if any was past its
  /// capacity.
  void admit(Call& call, const PartTask& part, suppression::RowBudget& budget) {
    const std::span outcomes(part.outcomes, part.count);
    const bool runs_again =
        std::ranges::any_of(outcomes, [&](const ImageOutcome& each) { return each.candidates > part.capacity; });
    for (size_t image = 0; image < outcomes.size(); ++image) {
      const auto& [report, candidates] = outcomes[image];
      try {
        if (report.status == ImageStatus::kFractionalClass || report.status == ImageStatus::kNoSuchImage)
          throw detect_error(report.status, report.detail);
        if (const auto& admit = tasks_[call.task].admit) admit(candidates);
        if (!runs_again) continue;
        budget.take(1, candidates);
        call.needed.push_back(candidates);
      } catch (const Error& error) {
        outcomes_[call.task] = within_image(error, image);
        return call.needed.clear();
      }
    }
  }

  void collect(const Call& call, const PartTask& part) {
    DetectOutcome& outcome = outcomes_[call.task];
    for (size_t image = 0; image < part.count && outcome.ok(); ++image) {
      const ImageReport& report = part.outcomes[image].report;
      if (report.status != ImageStatus::kOk) {
        outcome = within_image(detect_error(report.status, report.detail), part.first + image);
        return;
      }
      if (place_) counts.push_back({report.kept, report.dropped, report.truncated, report.warnings});
      if (!downloads(call.request)) continue;
      Detections& detections = outcome.value().emplace_back(call.request.no_detections(report));
      for_each_output(call.request.shape(), part.outputs, [&](const auto* address, auto field, size_t each) {
        const auto* first = address + image * part.output_rows * each;
        (detections.*field).assign(first, first + report.kept * each);
      });
    }
  }

  /// A trip of its own, which the context's report adds to those before it.
  void merge_scene(const Call& call, const StopCheck& stop) {
    DetectOutcome& outcome = outcomes_[call.task];
    if (!outcome.ok() || !is_scene(call.request.input(), call.request.options())) return;
    const auto run_nms = [&](const NmsFrame& frame, const NmsOptions& merge) {
      const BatchReport before = context_.last_batch();
      const NmsTask task{frame, &merge};
      Outcome<NmsResult> merged = std::move(nms(context_, {&task, 1}, stop)[0]);
      BatchReport& report = context_.state().report;
      report = {before.launches + report.launches, before.upload_seconds + report.upload_seconds,
                before.kernel_seconds + report.kernel_seconds, before.download_seconds + report.download_seconds};
      return std::move(merged).value();
    };
    failing_alone(outcome, [&] {
      outcome.value() = {merge_tiles(call.request, outcome.value(), tasks_[call.task].admit, run_nms)};
    });
  }

  CudaContext& context_;
  const std::span<const DetectTask> tasks_;
  const std::optional<CudaStream> stream_;
  const PlaceDetections* const place_;
  std::vector<DetectOutcome> outcomes_;
  std::deque<Call> calls_;
  std::vector<Call*> owners_;  ///< The call that each part of the trip belongs to.
  size_t usual_parts_ = 0;
};

}  // namespace
}  // namespace decoding

std::vector<DetectOutcome> detect(CudaContext& context, std::span<const DetectTask> tasks, const StopCheck& stop) {
  return decoding::Detector(context, tasks, std::nullopt, nullptr).run(stop);
}

std::vector<DetectOutcome> detect_resident(CudaContext& context, std::span<const DetectTask> tasks, CudaStream stream,
                                           const StopCheck& stop) {
  return decoding::Detector(context, tasks, stream, nullptr).run(stop);
}

std::vector<PlacedImage> detect_on_device(CudaContext& context, const DetectTask& task, const PlaceDetections& place,
                                          CudaStream stream, const StopCheck& stop) {
  decoding::Detector detector(context, {&task, 1}, stream, &place);
  std::vector<Detections> with_masks = std::move(detector.run(stop)[0]).value();
  std::vector<PlacedImage> images;
  for (const NmsCounts& counts : detector.counts)
    images.push_back({counts, with_masks.empty() ? std::nullopt : std::move(with_masks[images.size()].masks)});
  return images;
}

}  // namespace winnow
