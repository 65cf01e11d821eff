#pragma once

// The flags that say how to read a file.

#include "cli/app.h"
#include "files/files.h"
#include "files/text.h"

namespace winnow::cli {

/// Whole numbers joined by commas or x's, as in 1,84,8400 or 640x480.
inline Shape extents_in(const std::string& flag, const std::string& given) {
  std::string list = files::lower_case(given);
  std::replace_if(
      list.begin(), list.end(), [](char c) { return std::string_view("x,()[]").find(c) != std::string_view::npos; },
      ' ');
  std::istringstream words(list);
  Shape extents;
  for (std::string word; words >> word;) {
    const std::optional<int64_t> extent = files::number_in<int64_t>(word);
    if (!extent) throw CLI::ValidationError(flag, files::quote(word) + " is not a whole number");
    extents.push_back(*extent);
  }
  return extents;
}

inline CLI::Option* add_shape(CLI::App& app, const std::string& flag, std::optional<Shape>& shape,
                              const std::string& help) {
  return app
      .add_option_function<std::string>(
          flag, [flag, &shape](const std::string& given) { shape = extents_in(flag, given); }, help)
      ->type_name("N,N,...");
}

/// An option of KEY=VALUE pairs, which may be repeated or joined by commas.
inline CLI::Option* add_pairs(CLI::App& app, const std::string& flag, const std::string& form,
                              const std::function<void(const std::string&, const std::string&)>& take,
                              const std::string& help) {
  const auto take_all = [=](const std::vector<std::string>& pairs) {
    for (const std::string& pair : pairs) {
      const size_t equals = pair.rfind('=');
      try {
        if (equals == std::string::npos || equals == 0 || equals + 1 == pair.size())
          throw invalid_argument(files::quote(pair), " is not ", form);
        take(pair.substr(0, equals), pair.substr(equals + 1));
      } catch (const Error& error) {
        throw CLI::ValidationError(flag, error.what());
      }
    }
  };
  return app.add_option_function<std::vector<std::string>>(flag, take_all, help)
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name(form);
}

inline void add_read_flags(CLI::App& app, files::ReadOptions& read) {
  add_shape(app, "--shape", read.shape, "The file is a raw little-endian tensor of this shape; one extent may be -1");
  add_choice<DType>(app, "--dtype", read.dtype, "Of a raw tensor; float32 unless set");
  app.add_option("--encoding", read.encoding, "Of text without a byte-order mark")->capture_default_str();
  add_choice<files::Decimal>(app, "--decimal", read.decimal, "The decimal mark, where the numbers leave it in doubt");
  app.add_option("--max-file-bytes", read.max_bytes, "Refuse a larger file")
      ->check(CLI::PositiveNumber)
      ->capture_default_str();
}

inline void add_column_flags(CLI::App& app, files::ReadOptions& read) {
  CLI::Option* box_format = add_choice<BoxFormat>(app, "--box-format", read.box_format,
                                                  "Where the columns' names do not say; xyxy unless set");
  add_choice<files::LineFormat>(app, "--format", read.format, "The order of columns, in lines without a header")
      ->excludes(box_format);
  add_pairs(
      app, "--column", "ROLE=COLUMN",
      [&read](const std::string& role, const std::string& column) {
        read.columns.push_back({parse<files::Role>(role, "role"), column});
      },
      "A column's name, its number from 1, or none; as in score=p,image=7");
  add_choice<files::AngleUnit>(app, "--angle-unit", read.angle_unit, "Of rotated boxes; radians unless set");
}

}  // namespace winnow::cli
