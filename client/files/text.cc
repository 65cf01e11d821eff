#include "files/text.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

namespace winnow::files {
namespace {

bool is_plain(std::string_view text) {
  return std::all_of(text.begin(), text.end(), [](char c) { return c >= ' ' && c <= '~'; });
}

const utf8proc_uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

/// Calls `visit(code, bytes)` for each character. A byte that is not UTF-8 has a negative code.
template <class Visit>
void for_each_character(std::string_view text, Visit visit) {
  while (!text.empty()) {
    int32_t code = -1;
    const auto size = std::max<utf8proc_ssize_t>(utf8proc_iterate(bytes_of(text), std::ssize(text), &code), 1);
    visit(code, text.substr(0, size));
    text.remove_prefix(size);
  }
}

std::string mapped(std::string_view text, int more_options) {
  utf8proc_uint8_t* out = nullptr;
  const auto options =
      static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE | UTF8PROC_IGNORE | more_options);
  const utf8proc_ssize_t size = utf8proc_map(bytes_of(text), std::ssize(text), &out, options);
  const std::unique_ptr<void, void (*)(void*)> owner(out, std::free);
  return size < 0 ? std::string(text) : std::string(reinterpret_cast<const char*>(out), size);
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
  const auto is_space = [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; };
  while (!text.empty() && (is_space(text.front()) || text.starts_with(kNoBreakSpace)))
    text.remove_prefix(is_space(text.front()) ? 1 : kNoBreakSpace.size());
  while (!text.empty() && (is_space(text.back()) || text.ends_with(kNoBreakSpace)))
    text.remove_suffix(is_space(text.back()) ? 1 : kNoBreakSpace.size());
  return text;
}

std::string lower_case(std::string_view text) {
  std::string out(text);
  for (char& c : out) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return out;
}

std::string printable(std::string_view text) {
  if (is_plain(text)) return std::string(text);
  std::string out;
  for_each_character(text, [&out](int32_t code, std::string_view bytes) {
    const bool hidden = code < 0 || code == 0xFFFE || code == 0xFFFF || utf8proc_category(code) == UTF8PROC_CATEGORY_CC;
    out += hidden ? "?" : bytes;
  });
  return out;
}

std::string composed(std::string_view text) { return is_plain(text) ? std::string(text) : mapped(text, 0); }

std::string folded(std::string_view text) {
  return is_plain(text) ? lower_case(text) : mapped(text, UTF8PROC_COMPAT | UTF8PROC_CASEFOLD);
}

size_t columns_taken(std::string_view text) {
  if (is_plain(text)) return text.size();
  size_t columns = 0;
  for_each_character(printable(text),
                     [&columns](int32_t code, std::string_view) { columns += utf8proc_charwidth(code); });
  return columns;
}

std::string quote(std::string_view text) {
  size_t length = std::min<size_t>(text.size(), 40);
  while (length > 0 && length < text.size() && (text[length] & 0xC0) == 0x80) --length;
  return '\'' + printable(text.substr(0, length)) + (length < text.size() ? "...'" : "'");
}

std::string_view first_line(std::string_view text) {
  const size_t end =
      std::find_if(text.begin(), text.end(), [](char c) { return c == '\n' || c == '\r'; }) - text.begin();
  return text.substr(0, end + (text.substr(end).starts_with("\r\n") ? 2 : 1));
}

size_t line_at(std::string_view text, size_t offset) {
  size_t line = 1;
  for (size_t at = 0; at < std::min(offset, text.size()); ++at)
    line += text[at] == '\n' || (text[at] == '\r' && !text.substr(at).starts_with("\r\n")) ? 1 : 0;
  return line;
}

bool is_integer_text(std::string_view text) {
  if (text.starts_with('-')) text.remove_prefix(1);
  return !text.empty() && std::all_of(text.begin(), text.end(), [](char c) { return c >= '0' && c <= '9'; });
}

}  // namespace winnow::files
