#pragma once

// Small things done to UTF-8 text.

#include <array>
#include <charconv>
#include <optional>
#include <string>
#include <string_view>

namespace winnow::files {

/// The text without white space at either end, no-break spaces included.
std::string_view trimmed(std::string_view text);

/// The text with its ASCII letters in lower case.
std::string lower_case(std::string_view text);

/// The text with '?' for each control character, so that a file cannot command a terminal or break an XML document.
std::string printable(std::string_view text);

/// The text in Unicode's composed form and without invisible characters, so that names that look the same are the same.
std::string composed(std::string_view text);

/// As `composed`, and also without differences of letter case or of width.
std::string folded(std::string_view text);

/// How many columns the text takes on a terminal.
size_t columns_taken(std::string_view text);

/// The text as a message shows it: printable, short, and in quotes.
std::string quote(std::string_view text);

/// The first line of `text`, with its end: LF, CRLF or CR.
std::string_view first_line(std::string_view text);

/// Which line holds this byte, from 1.
size_t line_at(std::string_view text, size_t offset);

/// Whether the text is digits, perhaps after a minus.
bool is_integer_text(std::string_view text);

/// The number that all of `text` spells, as a program writes one, if T holds it.
template <class T>
std::optional<T> number_in(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  T value{};
  const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), value);
  return problem == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

/// The shortest text that reads back as the same number. A round one such as 100000 has no exponent.
template <class T>
std::string text_of(T number) {
  std::array<char, 32> buffer{};
  if constexpr (std::is_floating_point_v<T>) {
    if ((number >= 1 && number < 1e15) || (number <= -1 && number > -1e15))
      return {buffer.data(), std::to_chars(buffer.begin(), buffer.end(), number, std::chars_format::fixed).ptr};
  }
  return {buffer.data(), std::to_chars(buffer.begin(), buffer.end(), number).ptr};
}

}  // namespace winnow::files
