#pragma once

// The pieces of what the command writes: tables for people, JSON, and files.

#include <cmath>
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

/// In columns.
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

/// Goes to standard error if a file has taken standard output.
void print_summary(const Summary& summary, const OutputFlags& output);

/// Whether the table of results is wanted.
inline bool wants_table(const OutputFlags& output) {
  return !output.json && output.rows_path.empty() && output.svg_path != "-";
}

/// The path "-" is standard output. Another file is touched only once all that it is to hold has been made.
void write_file(const std::string& path, const std::function<void(std::ostream&)>& write);

/// Throws if the path's extension promises another kind of file than `extension` does.
void check_extension(const std::string& path, std::string_view extension);

/// JSON has no NaN or infinity, so those are the strings that protobuf uses.
template <class T>
std::string json_number(T number) {
  if constexpr (std::is_floating_point_v<T>) {
    if (!std::isfinite(number))
      return std::isnan(number) ? R"("NaN")" : number > 0 ? R"("Infinity")" : R"("-Infinity")";
  }
  return files::text_of(number);
}

/// `item(i)` gives JSON.
template <class Item>
std::string json_list(size_t count, Item item) {
  std::string text = "[";
  for (size_t i = 0; i < count; ++i) text.append(i == 0 ? "" : ",").append(item(i));
  return text + ']';
}

template <class Numbers>
std::string json_numbers(const Numbers& numbers) {
  return json_list(numbers.size(), [&numbers](size_t i) { return json_number(numbers[i]); });
}

std::string json_matrix(std::span<const float> numbers, size_t rows);

/// Writes a list with an item on each line. `item(i)` gives JSON.
void write_json_lines(std::ostream& out, size_t count, const std::function<std::string(size_t)>& item);

/// Keys, with values that are JSON already.
using JsonFields = std::vector<std::pair<std::string_view, std::string>>;

std::string json_object(const JsonFields& fields);
/// Of an image or a class: a number if it is written as JSON writes one.
std::string json_label(const std::string& name);
/// The fields that every COCO result has. `format` is not that of rotated boxes.
JsonFields coco_fields(const std::string& image, const std::string& label, const float* box, BoxFormat format,
                       float score);
std::string json_of(const Execution& execution);
inline std::string json_bool(bool truth) { return truth ? "true" : "false"; }

}  // namespace winnow::cli
