#include "files/table.h"

#include <algorithm>

#include "files/numbers.h"
#include "files/text.h"

namespace winnow::files {
namespace {

constexpr size_t kMostLinesAbove = 100;
constexpr size_t kMostLineBytes = size_t{32} << 20;
constexpr size_t kRowsPerProgress = size_t{1} << 16;
/// The separators to try, with those least likely to be part of a cell first.
constexpr std::string_view kSeparators = "\t;,";

struct Line {
  size_t number;
  std::string_view text;
};

std::vector<Line> first_lines(std::string_view text) {
  std::vector<Line> lines;
  for (size_t number = 1; !text.empty() && lines.size() < kMostLinesAbove; ++number) {
    const std::string_view line = first_line(text);
    if (line.size() > kMostLineBytes)
      throw invalid_argument("line ", number, " is over ", kMostLineBytes, " bytes long");
    if (line.find_first_not_of(" \t;,\"\r\n") != std::string_view::npos) lines.push_back({number, line});
    text.remove_prefix(line.size());
  }
  return lines;
}

/// The separators that occur in the line, or a space if none does.
std::string separators_in(std::string_view line) {
  std::string found;
  for (const char each : kSeparators) {
    if (line.find(each) != std::string_view::npos) found += each;
  }
  return found.empty() ? " " : found;
}

size_t count_numbers(std::span<const std::string> cells) {
  return std::count_if(cells.begin(), cells.end(),
                       [](const std::string& cell) { return looks_like_number(trimmed(cell)); });
}

/// The cells of a line, even if its quotes are wrong or go on to the next line: such a row must not pass for a title.
std::vector<std::string> rough_cells(std::string_view line, char separator) {
  std::vector<std::string> cells = cells_of(line, separator);
  if (!cells.empty()) return cells;
  std::string unquoted(line);
  std::erase(unquoted, '"');
  return cells_of(unquoted, separator);
}

/// numpy.savetxt puts "# " in front of a header.
std::vector<std::string> names_in(std::string_view line, char separator) {
  return cells_of(line.substr(line.starts_with("# ") ? 2 : 0), separator);
}

/// The separator that finds the most numbers in a line, unless it finds none or the line is a sentence.
std::optional<char> separator_of_row(std::string_view line) {
  std::optional<char> best;
  size_t most = 0;
  if (line.starts_with('#')) return best;
  for (const char separator : separators_in(line)) {
    const std::vector<std::string> cells = rough_cells(line, separator);
    const size_t numbers = count_numbers(cells);
    if (separator == ' ' && numbers * 2 <= cells.size() && !(numbers > 0 && looks_like_number(cells[0]))) continue;
    // On a tie, as in 1,5;2,5, the earlier one wins.
    if (numbers > most) best = separator, most = numbers;
  }
  return best;
}

bool is_counting(std::span<const std::string> cells) {
  size_t count = 0;
  return std::all_of(cells.begin(), cells.end(),
                     [&count](const std::string& cell) { return cell == text_of(count++); }) &&
         count > 1;
}

Table table_at(std::string_view text, std::span<const Line> lines, size_t top, char separator, bool has_header,
               const ReadOptions& options) {
  const auto [number, line] = lines[top];
  Table table{.separator = separator, .first_line = number, .body_line = number + (has_header ? 1 : 0)};
  if (line.ends_with("\r\n")) table.line_end = "\r\n";
  table.body = text.substr(line.data() - text.data() + (has_header ? line.size() : 0));
  if (has_header) table.header = names_in(line, separator);
  table.width = filled_width(has_header ? table.header : rough_cells(line, separator));
  if (has_header) table.header.resize(table.width);
  table.begins_by_counting = !has_header && is_counting(rough_cells(line, separator));

  for (const Line& above : lines.first(top)) {
    if (has_header && count_numbers(rough_cells(above.text, separator)) >= std::min<size_t>(table.width, 4))
      throw invalid_argument("line ", above.number, " is a row of numbers, but the header is below it, on line ",
                             number);
  }
  if (top > 0) options.note(concat("the table begins on line ", number, ", and what is above it is not read"));
  return table;
}

}  // namespace

Table find_table(std::string_view text, const HeaderTest& is_header, const ReadOptions& options) {
  const std::vector<Line> lines = first_lines(text);
  for (size_t i = 0; i < lines.size(); ++i) {
    for (const char separator : separators_in(lines[i].text)) {
      if (is_header(names_in(lines[i].text, separator))) return table_at(text, lines, i, separator, true, options);
    }
  }
  for (size_t i = 0; i < lines.size(); ++i) {
    const std::optional<char> separator = separator_of_row(lines[i].text);
    if (!separator) continue;
    const size_t width = filled_width(rough_cells(lines[i].text, *separator));
    const bool has_header = i > 0 && filled_width(names_in(lines[i - 1].text, *separator)) >= width &&
                            (*separator != ' ' || names_in(lines[i - 1].text, ' ').size() == width);
    return table_at(text, lines, has_header ? i - 1 : i, *separator, has_header, options);
  }
  if (lines.empty()) throw invalid_argument("it is empty");
  throw invalid_argument("no row of numbers was found; line ", lines[0].number, " is ", quote(trimmed(lines[0].text)),
                         ", and cells must be separated by commas, semicolons, tabs or spaces");
}

void for_each_row(const Table& table, const ReadOptions& options, const std::function<void(const Record&)>& visit) {
  size_t rows = 0;
  for_each_record(table.body, table.separator, table.body_line, [&](const Record& record) {
    const size_t filled = filled_width(record.cells);
    if (record.cells.size() < table.width || filled > table.width) {
      throw invalid_argument(
          "line ", record.line, " has ", filled, filled == 1 ? " column" : " columns", ", but line ", table.first_line,
          " has ", table.width,
          filled > table.width && table.separator == ',' ? "; a cell with a comma in it needs quotes" : "");
    }
    if (!table.header.empty() && std::equal(table.header.begin(), table.header.end(), record.cells.begin()))
      throw invalid_argument("line ", record.line, " repeats the header; a file must hold one table");
    try {
      visit(record);
    } catch (const Error& error) {
      throw error.within(concat("line ", record.line));
    }
    if (++rows % kRowsPerProgress == 0)
      options.progress(static_cast<double>(record.text.data() - table.body.data()) /
                       static_cast<double>(table.body.size()));
  });
}

}  // namespace winnow::files
