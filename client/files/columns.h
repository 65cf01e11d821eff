#pragma once

// Which column is for what.

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "files/files.h"

namespace winnow::files {

struct Columns {
  std::vector<std::string> labels{};  ///< What messages call each column of the file.
  BoxFormat format = BoxFormat::kXyxy;
  std::vector<size_t> box{};  ///< In the order of `format`.
  size_t score = 0;
  std::vector<size_t> classes{}, images{};  ///< Several, such as an id and a name, must group the rows alike.
  std::vector<size_t> tile{};               ///< x and y, or none.
  std::optional<AngleUnit> angle_unit{};
  bool has_corners = false;  ///< The box is eight numbers from `box[0]` on: see `rectangle_through`.

  /// The columns that are to be written anew, with their numbers.
  std::vector<std::pair<size_t, float>> changes(const KeptRow& kept) const;
};

/// Whether these cells name the four numbers of a box.
bool names_a_box(std::span<const std::string> cells, const ReadOptions& options);

Columns columns_named(std::span<const std::string> names, const ReadOptions& options);

/// The columns of a table without a header: those of the `LineFormat`, or else a box, a score and perhaps a class. With
/// a format, a count of 0 stands for a file without lines.
Columns columns_in_order(size_t count, const ReadOptions& options);

/// The columns of COCO records. The first `box_numbers` names are the numbers of "bbox", and the rest are the record's
/// other keys.
Columns columns_of_coco(std::span<const std::string> names, size_t box_numbers, const ReadOptions& options);

/// The roles of a box's numbers, in order.
std::vector<Role> roles_of(BoxFormat format);

}  // namespace winnow::files
