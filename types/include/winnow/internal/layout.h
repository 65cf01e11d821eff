#pragma once

// What each layout means, as a row of data. Not part of the public API.

#include <cstdint>
#include <optional>

#include "winnow/detect.h"

namespace winnow::decoding {

/// Where a candidate's score and class come from.
enum class Scoring : uint8_t {
  kClasses,          ///< A column for each class.
  kTimesObjectness,  ///< The same, times one more column.
  kObjectness,       ///< That column alone; the greatest class column is the class.
  kLabelled,         ///< One column is the score, and another the class.
};

/// What the numbers of a box are.
enum class BoxCoding : uint8_t {
  kPlain,
  kCellOffsets,    ///< The centre from its cell's corner, and the logarithms of the sides, all in strides.
  kCellDistances,  ///< From its cell's centre to each side in strides, as a number or as logits of bins.
  kPriorDeltas,
};

constexpr bool has_cells(BoxCoding coding) {
  return coding == BoxCoding::kCellOffsets || coding == BoxCoding::kCellDistances;
}

struct LayoutRule {
  Scoring scoring = Scoring::kClasses;
  BoxCoding coding = BoxCoding::kPlain;
  bool scores_apart = false;
  bool numbers_images = false;  ///< The rows of all images are in one list, and column 0 says whose each is.

  uint32_t first_box = 0;
  uint32_t score_column = 0;  ///< Of the objectness, or of the score that goes with a label.
  uint32_t label_column = 0;
  uint32_t leading_columns = 0;  ///< Before the classes, if those have columns, and the extras.

  BoxFormat box_format = BoxFormat::kXyxy;
  bool fixes_box_format = false;

  // The defaults of the options.
  bool channels_last = true;
  bool suppress = true;
  Activation activation = Activation::kNone;
  std::optional<int64_t> background_class{};
  bool multi_label = false;
  bool normalized = false;
  Resize resize = Resize::kLetterbox;
  std::optional<int64_t> max_output{};
};

/// Throws if the layout is not set or not known.
LayoutRule rule_of(Layout layout);

/// With the layout's defaults in place of what the caller left unset, but for `channels_last`. Throws for options that
/// make no sense with the layout.
DetectOptions resolved(DetectOptions options);

}  // namespace winnow::decoding
