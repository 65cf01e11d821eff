#pragma once

// Finding the table in a text file: its separator, its header, and what stands above it.

#include <functional>

#include "files/csv.h"
#include "files/files.h"

namespace winnow::files {

struct Table {
  char separator = ',';
  std::string_view line_end = "\n";
  std::vector<std::string> header{};  ///< Empty if there is none.
  size_t width = 0;
  size_t first_line = 0;  ///< The line of the header, or else of the first row.
  size_t body_line = 0;
  std::string_view body{};
  bool begins_by_counting = false;  ///< Its first row is 0,1,2..., which is also the header that pandas makes up.
};

using HeaderTest = std::function<bool(std::span<const std::string>)>;

/// The header is the first line that passes the test. Failing that, the rows begin at the first line with a number in
/// it, and the header is the line before, if it has as many cells.
Table find_table(std::string_view text, const HeaderTest& is_header, const ReadOptions& options);

/// Visits each row, having checked that it is as wide as the table. Adds the line to errors.
void for_each_row(const Table& table, const ReadOptions& options, const std::function<void(const Record&)>& visit);

}  // namespace winnow::files
