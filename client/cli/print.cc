#include "cli/print.h"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <fstream>
#include <iostream>

#include "files/columns.h"
#include "files/csv.h"

namespace winnow::cli {
namespace {

/// One long name must not widen every line.
constexpr size_t kMostPadding = 60;

template <class Visit>
void for_each_line(const Sheet& sheet, Visit visit) {
  visit(sheet.names);
  std::vector<std::string> cells;
  for (size_t row = 0; row < sheet.rows; ++row) {
    cells.clear();
    sheet.fill(row, cells);
    visit(cells);
  }
}

}  // namespace

void print_sheet(std::ostream& out, const Sheet& sheet) {
  std::vector<size_t> widths(sheet.names.size());
  for_each_line(sheet, [&widths](const std::vector<std::string>& cells) {
    for (size_t i = 0; i < cells.size(); ++i)
      widths[i] = std::max(widths[i], std::min(files::columns_taken(cells[i]), kMostPadding));
  });
  for_each_line(sheet, [&](const std::vector<std::string>& cells) {
    std::string line;
    for (size_t i = 0; i < cells.size(); ++i)
      line.append((i == 0 ? 0 : 2) + widths[i] - std::min(files::columns_taken(cells[i]), widths[i]), ' ')
          .append(cells[i]);
    out << files::printable(line) << '\n';
  });
}

void write_csv(std::ostream& out, const Sheet& sheet) {
  for_each_line(sheet, [&out](const std::vector<std::string>& cells) { files::write_record(out, cells); });
}

std::vector<std::string> coordinate_names(BoxFormat format) {
  std::vector<std::string> names;
  for (const files::Role role : files::roles_of(format)) names.emplace_back(to_string(role));
  return names;
}

void print_summary(const Summary& summary, const OutputFlags& output) {
  std::ostream& out = output.rows_path == "-" || output.svg_path == "-" ? std::cerr : std::cout;
  out << summary.outcome << (summary.images == 1 ? "" : concat(" in ", summary.images, " images")) << ", in "
      << std::lround(summary.execution.compute_seconds * 1e6) << " us on " << to_string(summary.execution.backend)
      << ".\n";
  if (summary.truncated) out << "A cap removed some boxes.\n";
  if (summary.dropped > 0) out << "Invalid rows dropped: " << summary.dropped << ".\n";
}

void write_file(const std::string& path, const std::function<void(std::ostream&)>& write) {
  if (path == "-") return write(std::cout);
  std::ostringstream content;
  write(content);
  std::ofstream file(path, std::ios::binary);
  if (!(file << content.view() << std::flush))
    throw invalid_argument(path, ": cannot be written: ", std::strerror(errno));
}

void check_extension(const std::string& path, std::string_view extension) {
  for (const std::string_view other : {".csv", ".json", ".npy"}) {
    if (other == extension || !files::lower_case(path).ends_with(other)) continue;
    throw invalid_argument("--output is ", path, ", but what it would hold is ", extension,
                           other == ".json" ? "; for JSON use --json" : "");
  }
}

}  // namespace winnow::cli
