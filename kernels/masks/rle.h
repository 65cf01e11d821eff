#pragma once

// COCO's string, on either device: the lengths of the runs of 0 and of 1 in turn, down the columns of the whole image.

#include "masks/canvas.h"

namespace winnow::masking {

/// The columns to encode. An empty window counts as one, which writes the image's single run.
WINNOW_SHARED int32_t rle_columns(const Window& window) { return greater(window.width, 1); }

/// The room that the GPU first allows for a mask's bands, and as many bytes again for its RLE. Only noise takes more.
WINNOW_SHARED size_t usual_rle_words(const Window& window) {
  return words_of(window) + 2 * static_cast<size_t>(window.width) + 8;
}

/// Calls `visit(place)` for each run that ends in one column of a window, with the place of the pixel after it. The
/// last column also ends the image's last run.
template <class Visit>
WINNOW_SHARED void for_each_run_end(const uint32_t* bands, const Window& window, const Canvas& canvas, int32_t column,
                                    Visit visit) {
  const bool is_last = column + 1 == rle_columns(window);
  const bool runs_on = window.height == canvas.y.pixels;  // From the foot of one column into the next.
  const int32_t last_bit = (window.height + kBandRows - 1) % kBandRows;
  const size_t words = words_of(window);
  const int64_t top = int64_t{window.x + column} * canvas.y.pixels + window.y;
  int64_t place = top;
  uint32_t above = runs_on && column > 0 ? bands[words - window.width + column - 1] >> last_bit & 1 : 0;
  for (size_t at = column; at < words; at += window.width, place += kBandRows) {
    const uint32_t word = bands[at];
    const int32_t last = at + window.width < words ? kBandRows - 1 : last_bit;
    for (uint32_t edges = (word ^ (word << 1 | above)) & ((2U << last) - 1); edges != 0; edges &= edges - 1)
      visit(place + lowest_bit(edges));
    above = word >> last & 1;
  }
  const auto end = static_cast<int64_t>(canvas.area());
  if (above != 0 && (is_last || !runs_on) && top + window.height < end) visit(top + window.height);
  if (is_last) visit(end);
}

/// Where the latest runs ended, which is all that the next one's characters depend on.
struct RunEnds {
  static constexpr uint32_t kCount = 3;
  static constexpr int64_t kNone = -1;

  int64_t third = kNone, second = kNone, last = kNone;

  WINNOW_SHARED void add(int64_t place) { *this = {second, last, place}; }

  /// Adds a run, and calls `put(character)` for its length. From the fourth on, a length is written as its difference
  /// from the last of its colour. A character holds five bits, lowest first, and a sixth that says whether more follow.
  template <class Put>
  WINNOW_SHARED void write(int64_t place, Put put) {
    int64_t left = place - greater<int64_t>(last, 0) - (third == kNone ? 0 : second - third);
    for (; left < -16 || left > 15; left >>= 5) put(static_cast<char>('0' + 32 + (left & 31)));
    put(static_cast<char>('0' + (left & 31)));
    add(place);
  }
};

}  // namespace winnow::masking
