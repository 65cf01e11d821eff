#pragma once

#include <array>
#include <ostream>
#include <span>
#include <string>

#include "winnow/nms.h"

namespace winnow::cli {

struct DrawnBox {
  enum class Fate { kKept, kSuppressed, kLeftOut };

  std::array<double, 5> numbers;  ///< In the picture's format.
  Fate fate;
  size_t colour;       ///< Boxes of one class have the same colour.
  std::string label;   ///< Written on a kept box.
  std::string detail;  ///< Shown when the pointer is on it.
};

/// The score to three digits, for a label.
std::string short_score(double score);

/// The view holds every box that has a place, with y growing downward.
void write_svg(std::ostream& out, const std::string& title, BoxFormat format, std::span<const DrawnBox> boxes);

}  // namespace winnow::cli
