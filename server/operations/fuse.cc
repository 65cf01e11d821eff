#include "operations/fuse.h"

#include "operations/boxes.h"
#include "winnow/kernels/fuse.h"

namespace winnow::server {
namespace {

/// The most that a row takes as a member, as a cluster of its own in the grid, and in the result and its message.
constexpr size_t kWorkBytesPerRow = 640;

}  // namespace

FuseCall::FuseCall(std::vector<NmsFrame> models, FuseOptions options, const CallEnvironment& environment)
    : Call(environment), models_(std::move(models)), options_(std::move(options)) {
  check(models_, options_);
  size_t rows = 0;
  for (const NmsFrame& model : models_) {
    rows += model.rows();
    spec.bytes += kFrameOverheadBytes + model.tiles.size_bytes();
  }
  check_limit(rows, config_.limits.max_boxes_per_frame, "boxes of all models", "--max-boxes-per-frame");
  // As in soft NMS, pairs are looked at one by one, and every pair may touch.
  NmsWork work;
  work.add_frames(1, rows, {.method = NmsMethod::kSoftLinear});
  spec.size = work.job_size(spec.bytes);
  work_bytes_ = rows * kWorkBytesPerRow;
}

void FuseCall::run(CpuContext& /*context*/, const StopCheck& stop) {
  try {
    result_ = fuse(models_, options_, stop);
  } catch (const Error& error) {
    throw counting_rejected_row(error, metrics_);
  }
}

FuseResult FuseCall::take_result() {
  FrameCounts counts;
  counts.add(result_.clusters.size(), result_.scores.size(), result_.dropped, false, result_.warnings);
  metrics_.count_frames(counts);
  return std::move(result_);
}

}  // namespace winnow::server
