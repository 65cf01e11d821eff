#include "files/json.h"

#include <nlohmann/json.hpp>

#include "files/column_names.h"
#include "files/text.h"

namespace winnow::files {
namespace {

constexpr size_t kMostDepth = 64;
constexpr size_t kMostFields = 16384;

/// Python writes NaN and Infinity, which JSON lacks. This copy has a number of the same length in place of each.
std::string with_plain_numbers(std::string_view text) {
  std::string plain(text);
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '"') in_string = !in_string;
    if (in_string) {
      at += text[at] == '\\' ? 1 : 0;
      continue;
    }
    const bool follows_digit = at > 0 && text[at - 1] >= '.' && text[at - 1] <= '9';
    if (!follows_digit && text.substr(at).starts_with("NaN")) plain.replace(at, 3, "0e0");
    if (!follows_digit && text.substr(at).starts_with("Infinity")) plain.replace(at, 8, "0.0000e0");
  }
  return plain;
}

/// An iterator that leaves word of how far the parser has read, which the parser's events do not say.
struct Cursor {
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = const char&;

  const char& operator*() const { return *parsed; }
  Cursor& operator++() { return ++parsed, *reached = ++at, *this; }
  bool operator==(const Cursor& other) const { return at == other.at; }

  const char* at;
  const char* parsed;  ///< The same place in what the parser sees.
  const char** reached;
};

/// Finds the records and their fields, as a handler of nlohmann-json's SAX events.
class Scanner {
 public:
  Scanner(std::string_view text, const JsonVisit& visit) : text_(text), visit_(visit) {}

  std::string_view scan() {
    const bool has_words = text_.find("NaN") != text_.npos || text_.find("Infinity") != text_.npos;
    const std::string plain = has_words ? with_plain_numbers(text_) : "";
    nlohmann::json::sax_parse(Cursor{text_.data(), has_words ? plain.data() : text_.data(), &reached_},
                              Cursor{text_.data() + text_.size(), nullptr, &reached_}, this);
    if (list_.empty())
      throw invalid_argument("this JSON is not a list of COCO results, nor an object with \"annotations\"");
    return list_;
  }

  bool null() { return value(""); }
  bool boolean(bool truth) { return value(truth ? "true" : "false"); }
  bool number_integer(int64_t /*number*/) { return number(); }
  bool number_unsigned(uint64_t /*number*/) { return number(); }
  bool number_float(double /*number*/, const std::string& /*text*/) { return number(); }
  bool string(std::string& text) { return value(text); }
  bool binary(nlohmann::json::binary_t& /*bytes*/) { return false; }

  bool key(std::string& name) {
    if (depth_ == 1 || level() == 2) key_ = name;
    return passed();
  }

  bool start_object(size_t /*size*/) {
    if (level() == 1) {
      record_ = reached_ - 1;
      fields_.clear();
    } else {
      value("");
    }
    return deeper();
  }

  bool end_object() {
    if (level() == 2) visit_({record_, reached_}, fields_);
    --depth_;
    return passed();
  }

  bool start_array(size_t /*size*/) {
    if (depth_ == 0 || (depth_ == 1 && level() == 0 && key_ == "annotations")) {
      if (!list_.empty()) throw at(reached_, "there is a second \"annotations\"");
      list_ = {reached_ - 1, 1};
      list_depth_ = depth_ + 1;
    } else if (level() == 2 && (plain_name(key_) == "bbox")) {
      in_box_ = true;
    } else {
      value("");
    }
    return deeper();
  }

  bool end_array() {
    if (level() == 3) in_box_ = false;
    if (level() == 1) list_ = {list_.data(), reached_}, list_depth_ = 0;
    --depth_;
    return passed();
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/, const nlohmann::json::exception& error) {
    std::string_view cause = error.what();
    const size_t dash = cause.find(" - ");
    cause.remove_prefix(dash == std::string_view::npos ? cause.find(']') + 2 : dash + 3);
    const std::string_view near = trimmed(std::string_view(passed_, text_.data() + text_.size()));
    throw at(reached_ - 1,
             concat("this is not valid JSON: ", printable(cause.substr(0, cause.find("; last read")).substr(0, 100)),
                    near.empty() ? "" : ", near " + quote(trimmed(first_line(near)))));
  }

 private:
  /// 1 in the list, 2 in a record, 3 in one of its values, and 0 outside.
  size_t level() const { return list_depth_ == 0 ? 0 : depth_ - list_depth_ + 1; }

  Error at(const char* place, const std::string& cause) const {
    return invalid_argument("line ", line_at(text_, place - text_.data()), ": ", cause);
  }

  bool passed() { return passed_ = reached_, true; }

  bool deeper() {
    if (++depth_ > kMostDepth) throw at(reached_, concat("the JSON is nested more than ", kMostDepth, " deep"));
    return passed();
  }

  /// What the parser has read since its last event, less the punctuation in front.
  std::string_view token() const {
    const std::string_view read(passed_, reached_);
    return read.substr(std::min(read.find_first_not_of(" \t\r\n,:"), read.size()));
  }

  bool number() {
    if (!wants_value()) return passed();
    // The parser has read one character past the number.
    const std::string_view digits = token().substr(0, token().find_first_not_of("+-.0123456789eENaInfity"));
    return add(digits, digits);
  }

  bool value(std::string_view text) { return wants_value() ? add(text, token()) : passed(); }

  bool wants_value() const {
    if (level() == 1) throw at(reached_ - 1, "each item of the list must be an object with \"bbox\" and \"score\"");
    return level() == 2 || (level() == 3 && in_box_);
  }

  bool add(std::string_view text, std::string_view source) {
    if (fields_.size() == kMostFields) throw at(reached_, concat("a record has more than ", kMostFields, " fields"));
    fields_.push_back({key_, in_box_, std::string(text), source});
    return passed();
  }

  std::string_view text_;
  const JsonVisit& visit_;
  const char* reached_ = text_.data();
  const char* passed_ = text_.data();  ///< `reached_` at the last event.
  const char* record_ = nullptr;
  std::string_view list_;
  size_t depth_ = 0;
  size_t list_depth_ = 0;
  bool in_box_ = false;
  std::string key_;
  std::vector<JsonField> fields_;
};

}  // namespace

std::string_view for_each_json_record(std::string_view text, const JsonVisit& visit) {
  return Scanner(text, visit).scan();
}

}  // namespace winnow::files
