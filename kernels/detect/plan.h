#pragma once

// The arguments of the Detect kernels. They run in this order, and no count goes back to the host in between:
//
//   select    prepares the workspace, decodes the head, and writes each image's candidates in anchor order
//   trim      only with `max_candidates`: cuts an image that is past its capacity down to its best candidates
//   NMS       the phases of an unsized plan of nms/plan.h, which have work only if an image has many candidates
//   finish    suppresses a small frame, looks up what was kept, maps it to the source image, and reports
//
// Once the host knows the counts, `join` may write the detections of all images again, end to end.

#include "detect/images.h"
#include "nms/plan.h"

namespace winnow::decoding {

inline constexpr uint32_t kAnchorsPerBlock = 256;
inline constexpr uint32_t kServingBlocks = 2;  ///< The first and last of select, which decode nothing.
inline constexpr uint64_t kNoRefusal = UINT64_MAX;

/// The blocks of `select` for one level of one image.
WINNOW_SHARED uint32_t blocks_for(uint32_t anchors) { return greater(divide_up(anchors, kAnchorsPerBlock), 1U); }

/// What the host hears of an image, in a call that waits.
struct ImageOutcome {
  ImageReport report;
  uint64_t candidates;
};

/// Consecutive images of one call, with one capacity.
struct Part {
  Images images;
  uint32_t first_in_call;
  uint32_t count;
  uint32_t first_image, first_block;  ///< Within the plan.
  uint32_t blocks_each;               ///< Of select, for an image.
  uint32_t capacity;
  uint32_t most_kept;
  bool trims;
  Candidates candidates;     ///< Of the first image. Each has room for `capacity`.
  suppression::Frame frame;  ///< Of the first image. Each has room for `most_kept` in its answer.
  PaddedOutputs outputs;     ///< Of the first image. Each has `shape.max_output` rows. If null, none are written.
  PaddedShape shape;
  ImageOutcome* outcomes;  ///< If not null, it stands for the counts and the status, and rows are not padded.

  WINNOW_SHARED Candidates candidates_of(size_t index) const {
    const size_t row = index * capacity;
    return {candidates.boxes + row * shape.numbers_per_box, candidates.scores + row, candidates.labels + row,
            candidates.anchors + row};
  }
};

/// What select and trim find of an image.
struct ImageState {
  uint64_t candidates;
  /// The first anchor whose candidate has kNoClass or kNoImage, with that label in the low half; or kNoRefusal.
  uint64_t bad_label;
  // Of the candidates that trim saw, and NMS will not.
  bool was_cut;
  uint64_t dropped;
  uint64_t refusal;  ///< The `trim_refusal` of the first that was refused, or kNoRefusal.

  WINNOW_SHARED uint32_t refused_anchor() const { return static_cast<uint32_t>(refusal >> 32); }
  WINNOW_SHARED suppression::Fault refused_for() const { return static_cast<suppression::Fault>(refusal % 256); }
};

/// Packs a refusal so that the first candidate's is the least. An anchor has several only where labels are below 2^24.
WINNOW_SHARED uint64_t trim_refusal(uint32_t anchor, uint32_t label, suppression::Fault fault) {
  return uint64_t{anchor} << 32 | label << 8 | static_cast<uint32_t>(fault);
}

struct Plan {
  Part first;
  const Part* parts;  ///< In device memory: all of them, if there are several.
  uint32_t part_count, image_count, block_count;
  bool trims;
  bool copies_columns;   ///< A part has extras or keypoints.
  uint64_t* block_sums;  ///< A word for each block of select that decodes.
  ImageState* states;
  suppression::Summary* summaries;
  suppression::Intake intake;

  /// The part that holds an image or a block: `first_of_part` is `first_image` or `first_block`.
  WINNOW_SHARED const Part& part_of(uint32_t index, uint32_t Part::*first_of_part) const {
    if (part_count == 1) return first;
    const Part* found = parts;
    for (uint32_t left = part_count; left > 1; left -= left / 2) {
      if (found[left / 2].*first_of_part <= index) found += left / 2;
    }
    return *found;
  }
};

struct Joining {
  Plan plan;
  PaddedOutputs outputs;
};

}  // namespace winnow::decoding
