#include "cli/print.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <iostream>

#include "files/columns.h"
#include "files/csv.h"
#include "files/json.h"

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

std::string json_matrix(std::span<const float> numbers, size_t rows) {
  return json_list(rows, [=](size_t row) {
    return json_numbers(numbers.subspan(row * (numbers.size() / rows), numbers.size() / rows));
  });
}

std::string json_object(const JsonFields& fields) {
  std::string text = "{";
  for (const auto& [key, value] : fields)
    text.append(text.size() == 1 ? "\"" : ",\"").append(key).append("\":").append(value);
  return text + '}';
}

void write_json_lines(std::ostream& out, size_t count, const std::function<std::string(size_t)>& item) {
  out << '[';
  for (size_t i = 0; i < count; ++i) out << (i == 0 ? "\n" : ",\n") << item(i);
  out << "\n]\n";
}

std::string json_label(const std::string& name) {
  const bool is_number = files::is_integer_text(name) && (name == "0" || name[name.starts_with('-') ? 1 : 0] != '0');
  return is_number ? name : files::json_string(name);
}

JsonFields coco_fields(const std::string& image, const std::string& label, const float* box, BoxFormat format,
                       float score) {
  const auto [a, b, c, d] = std::array{box[0], box[1], box[2], box[3]};
  const std::array xywh = format == BoxFormat::kXyxy     ? std::array{a, b, c - a, d - b}
                          : format == BoxFormat::kYxyx   ? std::array{b, a, d - b, c - a}
                          : format == BoxFormat::kCxcywh ? std::array{a - c / 2, b - d / 2, c, d}
                                                         : std::array{a, b, c, d};
  return {{"image_id", json_label(image)},
          {"category_id", json_label(label)},
          {"bbox", json_numbers(xywh)},
          {"score", json_number(score)}};
}

std::string json_of(const Execution& execution) {
  return json_object({{"backend", files::json_string(to_string(execution.backend))},
                      {"batch_size", json_number(execution.batch_size)},
                      {"queue_seconds", json_number(execution.queue_seconds)},
                      {"compute_seconds", json_number(execution.compute_seconds)}});
}

}  // namespace winnow::cli
