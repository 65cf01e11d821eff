#include <algorithm>

#include "files/collector.h"
#include "files/formats.h"
#include "files/numbers.h"
#include "files/table.h"
#include "files/text.h"

namespace winnow::files {
namespace {

struct CsvFile final : Source {
  explicit CsvFile(Text content) : text(std::move(content)) {}

  std::string place_of(size_t row) const override {
    return concat("line ", line_at(text.utf8, records[row].data() - text.utf8.data()), " (row ", row, ")");
  }

  void write(std::ostream& out, std::span<const KeptRow> rows) const override {
    if (text.marked) out << kUtf8Mark;
    if (!table.header.empty()) write_record(out, table.header, table.separator, table.line_end);
    for (const KeptRow& kept : rows) {
      std::vector<std::string> cells = cells_of(records[kept.row], table.separator);
      cells.resize(table.width);
      for (const auto& [column, number] : columns.changes(kept)) {
        cells[column] = text_of(number);
        std::replace(cells[column].begin(), cells[column].end(), '.', decimal_mark);
      }
      write_record(out, cells, table.separator, table.line_end);
    }
  }

  std::string_view extension() const override { return ".csv"; }

  const Text text;
  Table table;
  Columns columns;
  std::vector<std::string_view> records;
  char decimal_mark = '.';
};

Columns columns_of(const Table& table, const ReadOptions& options) {
  try {
    if (table.begins_by_counting)
      throw invalid_argument("these look like the numbers of the columns, not a box; remove them, or name the columns");
    if (options.format && !table.header.empty())
      throw invalid_argument("this is a header, and lines of --format ", to_string(*options.format), " have none");
    return table.header.empty() ? columns_in_order(table.width, options) : columns_named(table.header, options);
  } catch (const Error& error) {
    throw error.within(concat("line ", table.first_line));
  }
}

/// A spreadsheet's row of totals would pass for a huge box with a high score. "Total" alone may be a class.
void refuse_totals(const CsvFile& file, const Collector& collector) {
  if (!collector.last_row_is_sum()) return;
  for (const std::string& cell : cells_of(file.records.back(), file.table.separator)) {
    const std::string word = lower_case(trimmed(cell));
    if (word.find("total") == std::string::npos && word != "sum") continue;
    throw invalid_argument(file.place_of(file.records.size() - 1), " is the total of the rows above; remove it");
  }
}

/// Read in the usual order, YOLO's class would be a coordinate, and its height a score.
void warn_if_yolo_labels(const Table& table, const Collector& collector, const ReadOptions& options) {
  if (!table.header.empty() || table.separator != ' ' || options.format || !options.columns.empty() ||
      !collector.resembles_yolo())
    return;
  const char* doubt =
      table.width == 5
          ? "these look like YOLO labels without scores, which NMS needs; Ultralytics saves them with save_conf=True"
          : "these look like YOLO labels; if so, give --format yolo";
  if (table.width == 5 && options.box_format == BoxFormat::kCxcywh)
    throw invalid_argument(doubt, ". If column 5 is a score, give --column score=5");
  options.note(doubt);
}

}  // namespace

Boxes boxes_in_csv(Text text, const ReadOptions& options) {
  const auto file = std::make_shared<CsvFile>(std::move(text));
  if (!options.format || !trimmed(file->text.utf8).empty())
    file->table = find_table(
        file->text.utf8, [&options](auto cells) { return names_a_box(cells, options); }, options);
  file->columns = columns_of(file->table, options);

  Collector collector(file->columns, options);
  NumberReader numbers(options.decimal, file->table.separator);
  for_each_row(file->table, options, [&](const Record& record) {
    const auto cell = [&record](size_t column) { return trimmed(record.cells[column]); };
    collector.add([&](size_t column) { return numbers.read(cell(column), record.line); }, cell);
    file->records.push_back(record.text);
  });
  file->decimal_mark = numbers.finish();
  refuse_totals(*file, collector);
  warn_if_yolo_labels(file->table, collector, options);
  return std::move(collector).finish(file, file->decimal_mark);
}

}  // namespace winnow::files
