#pragma once

// Rotated rectangles, and the area that two of them share. All of it is float64, each step rounded on its own.

#include <cmath>

#include "common/sin_cos.h"
#include "nms/overlap.h"

namespace winnow::suppression {

struct Rotated {
  float cx, cy, width, height, angle;
  SinCos turn;
};

WINNOW_SHARED double area(const Rotated& box) { return double{box.width} * box.height; }

/// An upright box that holds all of it, by which strategies find neighbours. Inert if it has no area in float32.
WINNOW_SHARED Box hull_of(const Rotated& box) {
  if (box.width * box.height == 0) return {box.cx, box.cy, box.cx, box.cy};
  const double x = (fabs(box.turn.cos) * box.width + fabs(box.turn.sin) * box.height) / 2;
  const double y = (fabs(box.turn.sin) * box.width + fabs(box.turn.cos) * box.height) / 2;
  // The margin is more than rounding to float32 can take back.
  const double reach_x = x + (fabs(double{box.cx}) + x) * 0x1p-22 + 0x1p-140;
  const double reach_y = y + (fabs(double{box.cy}) + y) * 0x1p-22 + 0x1p-140;
  return {static_cast<float>(box.cx - reach_x), static_cast<float>(box.cy - reach_y),
          static_cast<float>(box.cx + reach_x), static_cast<float>(box.cy + reach_y)};
}

struct Point {
  double x, y;
};

WINNOW_SHARED double within(double value, double bound) { return lesser(greater(value, -bound), bound); }

/// The integral of x dy along an edge, once each of its points is moved to the nearest point of the rectangle from
/// -`half` to `half`. Around a polygon these add up to the area that it shares with the rectangle. The result is
/// continuous in its inputs, so shared edges and corners are no special cases, as they are to polygon clipping.
WINNOW_SHARED double swept_area(const Point& from, const Point& to, const Point& half) {
  const double first_y = within(from.y, half.y);
  const double last_y = within(to.y, half.y);
  if (first_y == last_y) return 0;
  const double slope = (to.x - from.x) / (to.y - from.y);
  const double first_x = from.x + (first_y - from.y) * slope;
  const double last_x = to.x + (last_y - to.y) * slope;
  const double low = lesser(first_x, last_x);
  const double high = greater(first_x, last_x);
  const double inner_low = within(low, half.x);
  const double inner_high = within(high, half.x);
  if (inner_low == inner_high) return inner_low * (last_y - first_y);
  const double beyond = (greater(high, half.x) - greater(low, half.x)) - (lesser(high, -half.x) - lesser(low, -half.x));
  const double integral = (inner_high - inner_low) * (inner_high + inner_low) / 2 + beyond * half.x;
  return integral / (high - low) * (last_y - first_y);
}

/// Smaller first, and a strict order among boxes that differ, so that a pair is worked out one way only.
WINNOW_SHARED bool precedes(const Rotated& a, const Rotated& b) {
  if (area(a) != area(b)) return area(a) < area(b);
  if (a.cx != b.cx) return a.cx < b.cx;
  if (a.cy != b.cy) return a.cy < b.cy;
  return a.width != b.width ? a.width < b.width : a.angle < b.angle;
}

/// Whether their sides and angles alone keep `rotated_overlap` from passing the threshold. Two rectangles share no more
/// than the smaller, nor than the parallelogram in which a strip along one crosses a strip along the other.
WINNOW_SHARED bool is_surely_at_most(const Rotated& a, const Rotated& b, bool over_smaller, float threshold) {
  const double smaller = lesser(area(a), area(b));
  const double cos = fabs(b.turn.cos * a.turn.cos + b.turn.sin * a.turn.sin);
  const double sin = fabs(b.turn.sin * a.turn.cos - b.turn.cos * a.turn.sin);
  // What they must share, less margins far beyond the rounding of that function. A union holds the larger.
  const double reach = double{a.width} + a.height + b.width + b.height;
  const double needed =
      0.99 * threshold * (over_smaller ? smaller : greater(area(a), area(b))) - 0x1p-40 * reach * reach;
  return (smaller < needed) | (lesser(double{a.height} * b.height, double{a.width} * b.width) < needed * sin) |
         (lesser(double{a.height} * b.width, double{a.width} * b.height) < needed * cos);
}

/// The IoU or IoS of two boxes that have area. It is too long to inline at each use.
WINNOW_SHARED_CALL float rotated_overlap(const Rotated& one, const Rotated& other, bool over_smaller) {
  const bool in_order = precedes(one, other);
  const Rotated& a = in_order ? one : other;
  const Rotated& b = in_order ? other : one;

  // b's centre and half sides, seen from a.
  const double dx = double{b.cx} - a.cx;
  const double dy = double{b.cy} - a.cy;
  const Point centre{dx * a.turn.cos + dy * a.turn.sin, dy * a.turn.cos - dx * a.turn.sin};
  const double cos = b.turn.cos * a.turn.cos + b.turn.sin * a.turn.sin;
  const double sin = b.turn.sin * a.turn.cos - b.turn.cos * a.turn.sin;
  const Point along{cos * b.width / 2, sin * b.width / 2};
  const Point across{-sin * b.height / 2, cos * b.height / 2};
  const auto corner = [&](double i, double j) {
    return Point{centre.x + (i * along.x + j * across.x), centre.y + (i * along.y + j * across.y)};
  };
  const Point half{a.width / 2.0, a.height / 2.0};
  const double shared =
      (swept_area(corner(1, 1), corner(-1, 1), half) + swept_area(corner(-1, 1), corner(-1, -1), half)) +
      (swept_area(corner(-1, -1), corner(1, -1), half) + swept_area(corner(1, -1), corner(1, 1), half));

  // What rounding leaves of nothing is nothing, and a float32 angle is too coarse to spell a rectangle twice exactly.
  if (shared < area(a) * 0x1p-30) return 0;
  const double ratio = shared / (over_smaller ? area(a) : area(a) + area(b) - shared);
  return ratio > 1 - 0x1p-15 ? 1 : static_cast<float>(ratio);
}

}  // namespace winnow::suppression
