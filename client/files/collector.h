#pragma once

// From the rows of any kind of file to `Boxes`.

#include "files/columns.h"
#include "files/labels.h"

namespace winnow::files {

class Collector {
 public:
  Collector(Columns columns, const ReadOptions& options);

  /// Takes a row, given a way to read a column of it as a number and as text.
  template <class Number, class Text>
  void add(Number number, Text text) {
    const auto take = [&](size_t column, std::vector<double>& into) {
      try {
        into.push_back(number(column));
      } catch (const Error& error) {
        throw error.within("column " + columns_.labels[column]);
      }
    };
    if (columns_.has_corners) {
      for (size_t i = 0; i < 8; ++i) take(columns_.box[0] + i, boxes_);
      turn_corners_into_box();
    } else {
      for (const size_t column : columns_.box) take(column, boxes_);
    }
    take(columns_.score, scores_);
    for (const size_t column : columns_.tile) take(column, offsets_);
    for (size_t i = 0; i < classes_.size(); ++i) classes_[i].add(text(columns_.classes[i]));
    for (size_t i = 0; i < images_.size(); ++i) images_[i].add(text(columns_.images[i]));
  }

  /// Whether each number of the last box is the sum of those above it.
  bool last_row_is_sum() const;

  /// Whether every row so far begins with a whole number, and goes on with fractions, as YOLO's labels do.
  bool resembles_yolo() const;

  Boxes finish(std::shared_ptr<const Source> source, char decimal_mark = '.') &&;

 private:
  void turn_corners_into_box();
  void check_yolo_scores(const Source& source) const;
  AngleUnit convert_angles(const Source& source);
  Labels::Numbered agreed_labels(Role role, const Source& source, char decimal_mark);

  Columns columns_;
  const ReadOptions& options_;
  std::vector<double> boxes_, scores_, offsets_;
  std::vector<Labels> classes_, images_;
};

}  // namespace winnow::files
