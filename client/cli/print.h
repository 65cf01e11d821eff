#pragma once

// The command's tables and summaries, and the files that it writes.

#include <functional>
#include <ostream>
#include <span>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "files/text.h"

namespace winnow::cli {

/// The cells of a row, made when asked for, since there may be millions.
struct Sheet {
  std::vector<std::string> names;
  size_t rows;
  std::function<void(size_t row, std::vector<std::string>& cells)> fill;
};

/// Prints the sheet in aligned columns.
void print_sheet(std::ostream& out, const Sheet& sheet);
void write_csv(std::ostream& out, const Sheet& sheet);

std::vector<std::string> coordinate_names(BoxFormat format);

struct Summary {
  std::string outcome;  ///< Such as "Kept 4 of 7 boxes".
  size_t images;
  bool truncated;
  int64_t dropped;
  Execution execution;
};

/// Prints the summary on standard output, or on standard error if a file is being written there.
void print_summary(const Summary& summary, const OutputFlags& output);

/// Whether the table of results is wanted.
inline bool wants_table(const OutputFlags& output) {
  return !output.json && output.rows_path.empty() && output.svg_path != "-";
}

/// The path "-" is standard output. Another file is touched only once all that it is to hold has been made.
void write_file(const std::string& path, const std::function<void(std::ostream&)>& write);

/// Throws if the path's extension promises another kind of file than `extension` does.
void check_extension(const std::string& path, std::string_view extension);

}  // namespace winnow::cli
