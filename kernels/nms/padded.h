#pragma once

// NMS with outputs of a fixed size: what both devices do around the suppression itself, and the GPU's plan.

#include "common/memory_plan.h"
#include "common/padding.h"
#include "nms/plan.h"

namespace winnow::suppression {

/// A checked PaddedNmsTask with its outputs.
struct PaddedFrames {
  PaddedShape shape;
  PaddedOutputs outputs;
  Column counts;                                 ///< Its data is null if all rows are in use.
  int64_t boxes_step, scores_step, labels_step;  ///< In bytes, from one frame to the next.
  uint32_t rows;
  uint32_t capacity;  ///< kNone if no frame can be past it.
  bool gives_boxes;

  WINNOW_SHARED int64_t count_of(size_t frame) const {
    return counts.data == nullptr ? rows : element_as<int64_t>(counts.data, counts.dtype, static_cast<int64_t>(frame));
  }
  WINNOW_SHARED bool is_valid(int64_t count) const { return count >= 0 && count <= rows; }

  /// `input` is the first frame's. A count that is not valid leaves no rows.
  WINNOW_SHARED Input input_of(Input input, size_t frame, int64_t count) const {
    const auto advance = [frame](Column& column, int64_t step) {
      if (column.data != nullptr)
        column.data = static_cast<const char*>(column.data) + static_cast<int64_t>(frame) * step;
    };
    advance(input.boxes, boxes_step);
    advance(input.scores, scores_step);
    advance(input.labels, labels_step);
    input.rows = is_valid(count) ? static_cast<uint32_t>(count) : 0;
    return input;
  }

  /// Completes a frame's outputs, once NMS has written its indices and whatever else the options ask of it.
  WINNOW_SHARED void finish(size_t frame, const Input& input, int64_t count, const Summary& summary,
                            Share share) const {
    const Census& census = summary.census;
    const ImageReport report =
        !is_valid(count)          ? ImageReport{ImageStatus::kBadCount, count}
        : census.refusal != kNone ? ImageReport{status_of(census.fault(), input.format), census.refused_row()}
        : census.candidates > capacity
            ? ImageReport{ImageStatus::kPastCapacity, census.candidates}
            : ImageReport{ImageStatus::kOk, 0, summary.kept, summary.truncated != 0, census.dropped, summary.warnings};
    for (uint32_t place = share.first; place < report.kept; place += share.step)
      copy_row(input, frame * shape.max_output + place);
    if (share.reversed().first == 0) write_report(outputs, frame, report);
    pad_rows(outputs, shape, frame, report.kept, share);
    const size_t unanswered = frame * rows + (report.status == ImageStatus::kOk ? input.rows : 0);
    fill(outputs.keeper, unanswered, (frame + 1) * rows, int64_t{-1}, share);
    fill(outputs.overlap, unanswered, (frame + 1) * rows, 0.0F, share);
  }

 private:
  WINNOW_SHARED void copy_row(const Input& input, size_t at) const {
    const auto row = static_cast<uint32_t>(outputs.indices[at]);
    if (outputs.classes != nullptr) read_label(input, row, outputs.classes[at]);
    if (gives_boxes) return;
    outputs.scores[at] = read_score(input, row);
    for (size_t i = 0; i < shape.numbers_per_box; ++i) {
      const int64_t from = row * input.boxes.stride + static_cast<int64_t>(i) * input.coordinate_stride;
      outputs.boxes[at * shape.numbers_per_box + i] = element_as<float>(input.boxes.data, input.boxes.dtype, from);
    }
  }
};

/// Throws for a task or outputs that do not fit.
PaddedFrames padded_frames(const PaddedNmsTask& task, const PaddedOutputs& outputs);

/// For the kernels before and after those of NMS.
struct PaddedPlan {
  PaddedFrames frames;
  Frame first;
  Intake intake;
  Summary* summaries;
  int64_t* counts;  ///< The caller's counts, read once, so that all kernels agree on them.
};

std::pair<PaddedPlan, Plan> plan_padded(const PaddedNmsTask& task, const PaddedFrames& frames, MemoryPlan& memory);

}  // namespace winnow::suppression
