#pragma once

#include "nms/plan.h"

namespace winnow::suppression {

/// Gives a frame of an unsized plan its number of rows, and enters it for the phases unless it is small. `like` has the
/// frame's options. In the intake's table, the frame's `first_chunk` must be kNone so far.
__device__ inline void enter_frame(const Intake& intake, size_t index, const Frame& like, uint32_t rows) {
  const Input& input = like.input;
  const bool is_plain = is_upright_iou(input.metric, input.format) && input.method == NmsMethod::kGreedy &&
                        !like.finds_keepers && like.max_per_class == kNone;
  Frame& entry = intake.frames[index];
  entry.input.rows = rows;
  if (rows == 0 || (is_plain && rows <= intake.small_rows)) return;
  entry.choose_strategy(intake.features);
  entry.first_chunk = atomicAdd(&intake.control->extent.chunks, chunks_for(rows));
  atomicMax(&intake.control->extent.most_rows, rows);
}

}  // namespace winnow::suppression
