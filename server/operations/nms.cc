#include "operations/nms.h"

#include "operations/boxes.h"
#include "winnow/kernels/nms.h"

namespace winnow::server {

NmsCall::NmsCall(Request&& request, const Config& config, Metrics& metrics)
    : request_(std::move(request)), metrics_(metrics) {
  wire::refuse_unknown_fields(request_);
  check_limit(request_.frames_size(), config.limits.max_frames_per_call, "frames", "--max-frames-per-call");
  options_ = wire::from_wire(request_.options());
  check(options_);

  Effort effort;
  size_t tiles = 0;
  size_t rows = 0;
  frames_.reserve(request_.frames_size());
  for (const v1::Frame& message : request_.frames()) {
    try {
      const NmsFrame frame = wire::from_wire(message, options_.box_format, converted_);
      check(frame, options_.box_format);
      check_boxes_limit(frame.rows(), options_, config.limits, "boxes");
      frames_.push_back(frame);
    } catch (const Error& error) {
      throw error.within(concat("frame ", frames_.size()));
    }
    effort.add_frames(1, frames_.back().rows(), options_);
    rows += frames_.back().rows();
    wire::check_tile_count(tiles += frames_.back().tiles.size());
    if (message.boxes().values_size() > 0) form_ = wire::Form::kValues;
  }
  results_.resize(frames_.size());

  terms.bytes = request_.ByteSizeLong() + frames_.size() * kFrameOverheadBytes + tiles * sizeof(Tile);
  terms.backend = effort.usual() >= static_cast<size_t>(config.nms_gpu_from_boxes) ? Backend::kCuda : Backend::kCpu;
  terms.size = effort.is_long() ? Size::kLong : std::max(effort.worst_size(), size_by_bytes(terms.bytes));
  work_bytes_ = effort.most_boxes() * kScratchBytesPerBox + rows * kResultBytesPerBox;
}

Error NmsCall::failure(size_t frame, const Error& error) {
  return counting_rejected_row(error, metrics_).within(concat("frame ", frame));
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

void NmsCall::write(Response& response) {
  for (size_t i = 0; i < frames_.size(); ++i) {
    const NmsResult result = std::move(results_[i]);
    wire::to_wire(result, frames_[i], options_, form_, *response.add_results());
    metrics_.count_frame(frames_[i].rows(), result.indices.size(), result.dropped, result.truncated);
  }
}

}  // namespace winnow::server
