#include "files/csv.h"

#include <csv.h>

#include <algorithm>

#include "files/numbers.h"
#include "files/text.h"

namespace winnow::files {
namespace {

constexpr size_t kMostCells = size_t{1} << 22;

/// libcsv's parser. It is fed a line at a time, and so knows on which line a record ends.
class Splitter {
 public:
  explicit Splitter(char separator) {
    csv_init(&parser_, CSV_STRICT | CSV_STRICT_FINI);
    csv_set_delim(&parser_, separator);
    csv_set_blk_size(&parser_, 4096);
    // Blanks beside a closing quote are skipped, and the separator must not count as one.
    if (separator == '\t') csv_set_space_func(&parser_, [](unsigned char c) { return c == ' ' ? 1 : 0; });
    if (separator == ' ') csv_set_space_func(&parser_, [](unsigned char) { return 0; });
  }
  Splitter(const Splitter&) = delete;
  Splitter& operator=(const Splitter&) = delete;
  ~Splitter() { csv_free(&parser_); }

  /// `feed` and `finish` return false if the quotes are wrong.
  bool feed(std::string_view line) {
    return csv_parse(&parser_, line.data(), line.size(), on_cell, on_end, this) == line.size();
  }
  bool finish() { return csv_fini(&parser_, on_cell, on_end, this) == 0; }

  bool has_record() const { return ended_; }
  bool overflowed() const { return cells_.size() > kMostCells; }
  const std::vector<std::string>& cells() const { return cells_; }
  void next() { cells_.clear(), ended_ = false; }

 private:
  static void on_cell(void* data, size_t size, void* self) {
    auto& splitter = *static_cast<Splitter*>(self);
    if (splitter.overflowed() || (size == 0 && splitter.parser_.delim_char == ' ')) return;
    splitter.cells_.emplace_back(std::string_view(static_cast<const char*>(data), size));
  }
  static void on_end(int /*terminator*/, void* self) { static_cast<Splitter*>(self)->ended_ = true; }

  csv_parser parser_{};
  std::vector<std::string> cells_;
  bool ended_ = false;
};

bool is_formula(std::string_view cell) {
  const std::string_view text = trimmed(cell);
  if (cell.starts_with('\t') || cell.starts_with('\r')) return true;
  return text.size() > 1 && std::string_view("=+-@").find(text.front()) != std::string_view::npos &&
         !looks_like_number(text);
}

}  // namespace

void for_each_record(std::string_view text, char separator, size_t line,
                     const std::function<void(const Record&)>& visit) {
  Splitter splitter(separator);
  size_t start = 0;
  size_t start_line = line;
  for (size_t at = 0; at < text.size(); ++line) {
    const std::string_view piece = first_line(text.substr(at));
    const bool blank = at == start && trimmed(piece).empty();
    at += piece.size();
    if (!blank && !(splitter.feed(piece) && (at < text.size() || splitter.finish()))) {
      throw invalid_argument("line ", start_line,
                             ": a quote is out of place or never closed; a cell that holds one must be in quotes "
                             "itself, with the one inside doubled");
    }
    if (splitter.overflowed()) throw invalid_argument("line ", start_line, " has more than ", kMostCells, " columns");
    if (!blank && !splitter.has_record()) continue;
    if (filled_width(splitter.cells()) > 0) visit({start_line, text.substr(start, at - start), splitter.cells()});
    splitter.next();
    start = at;
    start_line = line + 1;
  }
}

std::vector<std::string> cells_of(std::string_view record, char separator) {
  Splitter splitter(separator);
  return splitter.feed(record) && splitter.finish() ? splitter.cells() : std::vector<std::string>();
}

size_t filled_width(std::span<const std::string> cells) {
  return cells.rend() -
         std::find_if(cells.rbegin(), cells.rend(), [](const std::string& cell) { return !trimmed(cell).empty(); });
}

void write_record(std::ostream& out, std::span<const std::string> cells, char separator, std::string_view line_end) {
  // A spreadsheet may split at any usual separator, and would then find a formula in the middle of a cell.
  const auto is_special = [separator](char c) {
    return c == separator || c == '"' || c == '\n' || c == '\r' || c == ';' || c == '\t' || c == ',';
  };
  std::string record;
  for (const std::string& given : cells) {
    if (&given != cells.data()) record += separator;
    const std::string cell = is_formula(given) ? '\'' + given : given;
    const bool plain = trimmed(cell) == cell && (std::none_of(cell.begin(), cell.end(), is_special) ||
                                                 (separator != ',' && looks_like_number(cell)));
    if (plain) {
      record += cell;
    } else {
      std::string in_quotes(csv_write(nullptr, 0, cell.data(), cell.size()), '\0');
      csv_write(in_quotes.data(), in_quotes.size(), cell.data(), cell.size());
      record += in_quotes;
    }
  }
  out << record << line_end;
}

}  // namespace winnow::files
