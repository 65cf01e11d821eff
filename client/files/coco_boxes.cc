#include <algorithm>
#include <cmath>

#include "files/collector.h"
#include "files/column_names.h"
#include "files/formats.h"
#include "files/json.h"
#include "files/text.h"

namespace winnow::files {
namespace {

constexpr size_t kRecordsPerProgress = size_t{1} << 16;

size_t count_box_numbers(std::span<const JsonField> fields) {
  return std::count_if(fields.begin(), fields.end(), [](const JsonField& field) { return field.in_box; });
}

/// Makes records a table, whose columns are those of the first: the numbers of its box, then its other keys.
class RecordTable {
 public:
  RecordTable(std::span<const JsonField> first, const ReadOptions& options)
      : box_numbers_(count_box_numbers(first)), names_(box_numbers_, "bbox") {
    if (box_numbers_ == 0) throw invalid_argument("there is no \"bbox\" that is a list of numbers");
    for (const JsonField& field : first) {
      if (!field.in_box && std::count(names_.begin(), names_.end(), field.key) == 0) names_.push_back(field.key);
    }
    columns = columns_of_coco(names_, box_numbers_, options);
    for (const auto* list : {&columns.box, &columns.classes, &columns.images, &columns.tile})
      used_.insert(used_.end(), list->begin(), list->end());
    used_.push_back(columns.score);
    std::erase_if(used_, [this](size_t column) { return column < box_numbers_; });
    for (const Role role : {Role::kClass, Role::kImage}) {
      const bool chosen = std::any_of(options.columns.begin(), options.columns.end(),
                                      [role](const ColumnChoice& choice) { return choice.role == role; });
      if (!chosen && (role == Role::kClass ? columns.classes : columns.images).empty()) absent_.push_back(role);
    }
  }

  /// Sets `row` to the record's fields by column, with null for the columns that are not used.
  void arrange(std::span<const JsonField> fields, std::vector<const JsonField*>& row) const {
    if (const size_t count = count_box_numbers(fields); count != box_numbers_)
      throw invalid_argument("\"bbox\" must be a list of ", box_numbers_, " numbers, but has ", count);
    row.assign(names_.size(), nullptr);
    size_t box_number = 0;
    for (const JsonField& field : fields) {
      if (field.in_box) {
        row[box_number++] = &field;
        continue;
      }
      const auto column =
          std::find_if(used_.begin(), used_.end(), [&](size_t each) { return names_[each] == field.key; });
      if (column != used_.end() && std::exchange(row[*column], &field) != nullptr)
        throw invalid_argument(quote(field.key), " is given twice");
      if (column == used_.end() && !absent_.empty() &&
          std::count(absent_.begin(), absent_.end(), role_named(field.key)) > 0)
        throw invalid_argument("there is ", quote(field.key), ", which the first record lacks");
    }
    for (const size_t column : used_) {
      if (row[column] == nullptr) throw invalid_argument("there is no ", quote(names_[column]));
    }
  }

  Columns columns;

 private:
  size_t box_numbers_;
  std::vector<std::string> names_;
  std::vector<size_t> used_;
  std::vector<Role> absent_;
};

struct CocoFile final : Source {
  explicit CocoFile(std::string content) : text(std::move(content)) {}

  size_t offset_of(std::string_view part) const { return part.data() - text.data(); }

  std::string place_of(size_t row) const override {
    return concat("line ", line_at(text, offset_of(records[row])), " (row ", row, ")");
  }

  void write(std::ostream& out, std::span<const KeptRow> rows) const override {
    const std::string_view all = text;
    const size_t open = offset_of(list) + 1;
    const size_t close = offset_of(list) + list.size() - 1;
    if (rows.empty()) {
      out << all.substr(0, open) << all.substr(close);
      return;
    }
    const size_t first = offset_of(records.front());
    out << all.substr(0, first);
    for (const KeptRow& kept : rows) {
      if (&kept != rows.data()) out << ',' << all.substr(open, first - open);
      out << rewritten(kept);
    }
    out << all.substr(offset_of(records.back()) + records.back().size());
  }

  std::string_view extension() const override { return ".json"; }

  std::string rewritten(const KeptRow& kept) const {
    auto changes = table->columns.changes(kept);
    if (changes.empty()) return std::string(records[kept.row]);
    const std::string alone = '[' + std::string(records[kept.row]) + ']';
    std::string out;
    for_each_json_record(alone, [&](std::string_view record, std::span<const JsonField> fields) {
      std::vector<const JsonField*> row;
      table->arrange(fields, row);
      // From the last to the first, so that each change leaves the places of the rest.
      std::sort(changes.begin(), changes.end(), [&row](auto a, auto b) { return row[a.first] > row[b.first]; });
      out = record;
      for (const auto& [column, number] : changes) {
        if (!std::isfinite(number)) continue;  // An infinite score stays as it was spelled.
        out.replace(row[column]->source.data() - record.data(), row[column]->source.size(), text_of(number));
      }
    });
    return out;
  }

  const std::string text;
  std::string_view list;
  std::vector<std::string_view> records;
  std::optional<RecordTable> table;
};

double number_of(const JsonField& field) {
  if (const std::optional<double> number = number_in<double>(trimmed(field.value))) return *number;
  throw invalid_argument(quote(field.source), " is not a number");
}

}  // namespace

bool is_json(std::string_view text) {
  text = trimmed(text);
  // A table's title may be in brackets. A comment is no JSON, but the parser's message is the one that helps.
  return text.starts_with('{') || ((text.starts_with("//") || text.starts_with("/*")) && text.ends_with(']')) ||
         (text.starts_with('[') && (text.ends_with(']') || trimmed(text.substr(1)).find_first_of("{[]") == 0));
}

Boxes boxes_in_coco(Text text, const ReadOptions& options) {
  const auto file = std::make_shared<CocoFile>(std::move(text.utf8));
  std::optional<Collector> collector;
  std::vector<const JsonField*> row;
  file->list = for_each_json_record(file->text, [&](std::string_view record, std::span<const JsonField> fields) {
    file->records.push_back(record);
    try {
      if (!collector) collector.emplace(file->table.emplace(fields, options).columns, options);
      file->table->arrange(fields, row);
      collector->add([&row](size_t column) { return number_of(*row[column]); },
                     [&row](size_t column) { return trimmed(row[column]->value); });
    } catch (const Error& error) {
      throw error.within(file->place_of(file->records.size() - 1));
    }
    if (file->records.size() % kRecordsPerProgress == 0)
      options.progress(static_cast<double>(file->offset_of(record)) / static_cast<double>(file->text.size()));
  });
  if (!collector) collector.emplace(Columns{.format = options.box_format.value_or(BoxFormat::kXywh)}, options);
  return std::move(*collector).finish(file);
}

}  // namespace winnow::files
