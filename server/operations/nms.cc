#include "operations/nms.h"

#include <algorithm>
#include <cmath>

#include "operations/boxes.h"
#include "winnow/kernels/nms.h"

namespace winnow::server {
namespace {

/// A box has more neighbours in a larger frame, until the frame is a scene that grows in area instead.
Seconds cpu_time_per_box(size_t boxes_in_frame) {
  return Seconds(35e-9) * std::clamp(std::sqrt(static_cast<double>(boxes_in_frame) / 1000), 1.0, 5.0);
}

}  // namespace

NmsCall::NmsCall(std::vector<NmsFrame> frames, NmsOptions options, const CallEnvironment& environment)
    : GpuCall(environment), frames_(std::move(frames)), options_(std::move(options)), results_(frames_.size()) {
  check(options_);
  NmsWork work;
  size_t rows = 0;
  for (const NmsFrame& frame : frames_) {
    try {
      check(frame, options_.box_format);
      check_boxes_limit(frame.rows(), options_, config_.limits, "boxes");
    } catch (const Error& error) {
      throw error.in_frame("frame", &frame - frames_.data());
    }
    work.add_frames(1, frame.rows(), options_);
    rows += frame.rows();
    spec.bytes += kFrameOverheadBytes + frame.tiles.size_bytes();
  }
  spec.size = work.job_size(spec.bytes);
  work_bytes_ = work.most_boxes() * kScratchBytesPerBox + rows * kResultBytesPerBox;
  prefer_gpu_from(config_.nms_gpu_from_boxes, work.usual(), work.usual() * cpu_time_per_box(work.most_boxes()));
}

/// The frames are as large as a full batch, so that the buffers grow to their usual size.
void NmsCall::warm_up(CudaContext& context) {
  const std::vector<float> zeros(4096);
  const NmsOptions options;
  const NmsFrame frame{zeros, std::span(zeros).first(1024)};
  const size_t frames = 2 * kLargeCallBytes / (frame.boxes.bytes() + frame.scores.bytes());
  nms(context, std::vector<NmsTask>(frames, {frame, &options}));
}

Error NmsCall::failure(size_t frame, const Error& error) {
  return counting_rejected_row(error, metrics_).in_frame("frame", static_cast<int64_t>(frame));
}

void NmsCall::run(CpuContext& context, const StopCheck& stop) {
  for (size_t i = 0; i < frames_.size(); ++i) {
    try {
      if (i > 0 && stop()) throw Error(Code::kCancelled, "stopped");
      results_[i] = nms(context, frames_[i], options_, stop);
    } catch (const Error& error) {
      throw failure(i, error);
    }
  }
}

Failures NmsCall::run_batch(std::span<Job* const> batch, CudaContext& context, const StopCheck& stop) {
  std::vector<NmsTask> tasks;
  for (Job* job : batch) {
    const auto& call = static_cast<NmsCall&>(*job);
    for (const NmsFrame& frame : call.frames_) tasks.push_back({frame, &call.options_});
  }
  std::vector<Outcome<NmsResult>> outcomes = nms(context, tasks, stop);

  Failures failures(batch.size());
  auto outcome = outcomes.begin();
  for (size_t i = 0; i < batch.size(); ++i) {
    auto& call = static_cast<NmsCall&>(*batch[i]);
    for (size_t frame = 0; frame < call.frames_.size(); ++frame, ++outcome) {
      if (outcome->ok()) {
        call.results_[frame] = std::move(outcome->value());
      } else if (!failures[i]) {
        failures[i] = call.failure(frame, outcome->error());
      }
    }
  }
  return failures;
}

std::vector<NmsResult> NmsCall::take_results() {
  FrameCounts counts;
  for (size_t i = 0; i < frames_.size(); ++i)
    counts.add(frames_[i].rows(), results_[i].indices.size(), results_[i].dropped, results_[i].truncated,
               results_[i].warnings);
  metrics_.count_frames(counts);
  return std::move(results_);
}

}  // namespace winnow::server
