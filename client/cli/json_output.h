#pragma once

// How the command spells numbers, labels and COCO results in JSON.

#include <cmath>
#include <functional>
#include <nlohmann/json.hpp>
#include <ostream>
#include <span>
#include <string>

#include "files/text.h"
#include "winnow/nms.h"
#include "winnow/service.h"

namespace winnow::cli {

using Json = nlohmann::ordered_json;

/// The number as the tables spell it, so that the float 0.9 is not widened to 0.899999976, and 10 is not 10.0.
/// JSON has no NaN or infinity, so those are the strings that protobuf uses.
template <class T>
Json json_number(T number) {
  if constexpr (std::is_floating_point_v<T>) {
    if (!std::isfinite(number)) return std::isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity";
    const std::string text = files::text_of(number);
    if (const std::optional<int64_t> whole = files::number_in<int64_t>(text); whole && text != "-0") return *whole;
    return files::number_in<double>(text).value_or(number);
  } else {
    return number;
  }
}

/// The list of `item(i)` for each i below `count`.
template <class Item>
Json json_list(size_t count, Item item) {
  Json::array_t list;
  list.reserve(count);
  for (size_t i = 0; i < count; ++i) list.emplace_back(item(i));
  return Json(std::move(list));
}

Json json_numbers(std::span<const float> numbers);
Json json_matrix(std::span<const float> numbers, size_t rows);

/// The name of an image or a class: a number, of any size, if it is written as JSON writes an integer.
Json json_label(const std::string& name);

Json json_of(const Execution& execution);

/// The fields that every COCO result has. `format` is not that of rotated boxes.
Json coco_result(const std::string& image, const std::string& label, const float* box, BoxFormat format, float score);

/// Prints the value on one line.
void print_json(std::ostream& out, const Json& value);

/// Prints the list of `item(i)` with an item on each line, and holds only one item at a time.
void print_json_list(std::ostream& out, size_t count, const std::function<Json(size_t)>& item);

}  // namespace winnow::cli
