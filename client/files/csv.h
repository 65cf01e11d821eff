#pragma once

// Records of cells, split by libcsv. A separator of ' ' stands for any run of spaces.

#include <functional>
#include <ostream>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace winnow::files {

struct Record {
  size_t line;                         ///< Where it begins.
  std::string_view text;               ///< As it stands in the file.
  std::span<const std::string> cells;  ///< Without their quotes.
};

/// Visits each record that has anything in it. `text` begins on line `line`.
void for_each_record(std::string_view text, char separator, size_t line,
                     const std::function<void(const Record&)>& visit);

/// The cells of one record, or none if its quotes are wrong.
std::vector<std::string> cells_of(std::string_view record, char separator);

/// How many cells there are, less the empty ones at the end.
size_t filled_width(std::span<const std::string> cells);

/// Text that a spreadsheet would run as a formula gets an apostrophe in front.
void write_record(std::ostream& out, std::span<const std::string> cells, char separator = ',',
                  std::string_view line_end = "\n");

}  // namespace winnow::files
