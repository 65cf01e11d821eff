#pragma once

// A JSON list of flat records, parsed by nlohmann-json. No value is converted: each is known by its place in the text,
// so that ids of any size are exact, and a record can be written back as it was.

#include <functional>
#include <span>
#include <string>
#include <string_view>

namespace winnow::files {

struct JsonField {
  std::string key;
  bool in_box;              ///< It is one number of "bbox".
  std::string value;        ///< The text of a string, a number or a boolean. Empty for anything else.
  std::string_view source;  ///< Where that value stands.
};

using JsonVisit = std::function<void(std::string_view record, std::span<const JsonField> fields)>;

/// Visits each object of the list that is the whole text, or its "annotations". Returns that list, brackets included.
std::string_view for_each_json_record(std::string_view text, const JsonVisit& visit);

}  // namespace winnow::files
