#include "files/labels.h"

#include <algorithm>
#include <cmath>

#include "files/text.h"

namespace winnow::files {
namespace {

/// From this size on, a spreadsheet saves an id as 1.23457E+11.
constexpr double kRoundedFrom = 1e11;
constexpr size_t kMostNotes = 5;

bool is_missing(const std::string& text) {
  const std::string lower = lower_case(text);
  return text.empty() || lower == "nan" || lower == "n/a" || lower == "#n/a" || lower == "#name?" ||
         (text.starts_with('#') && text.ends_with('!'));
}

std::string name_for(const std::string& text, Role role, char decimal_mark) {
  if (is_missing(text)) {
    throw invalid_argument("the ", to_string(role), " is missing; --column ", to_string(role),
                           "=none leaves the column out");
  }
  std::string plain = text;
  std::replace(plain.begin(), plain.end(), decimal_mark, '.');
  const size_t point = plain.find('.');
  const size_t exponent = plain.find_first_of("eE");
  // Without a point or a sign, 12e45 is more likely a hash than a number.
  if (point == std::string::npos && plain.find('+', exponent) == std::string::npos) return text;
  if (decimal_mark != '.' && text.find('.') != std::string::npos) return text;
  if (is_integer_text(plain.substr(0, point)) && plain.find_first_not_of('0', point + 1) == std::string::npos)
    return plain.substr(0, point);

  const std::optional<double> number = number_in<double>(plain);
  if (!number) return text;
  if (*number != std::floor(*number)) {
    if (role == Role::kClass) throw invalid_argument("the class ", quote(text), " is not a whole number or a word");
    return text;
  }
  if (exponent == std::string::npos) return text;
  const double size = std::abs(*number);
  if (size >= 0x1p53 || (size >= kRoundedFrom && static_cast<double>(exponent) < std::log10(size) + 1)) {
    throw invalid_argument("the ", to_string(role), " ", quote(text),
                           " has lost digits, as in a spreadsheet; save the column as text");
  }
  return text_of(static_cast<int64_t>(*number));
}

/// What names that differ only by a slip have in common.
std::string gist_of(const std::string& name) {
  std::string gist = folded(name);
  gist.erase(0, gist.find_first_not_of('0'));
  gist.erase(gist.find_last_not_of(".,;:!") + 1);
  return gist;
}

}  // namespace

void note_lookalikes(std::span<const std::string> names, const std::string& where,
                     const std::function<void(const std::string&)>& note) {
  std::unordered_map<std::string, std::string_view> by_gist;
  size_t notes = 0;
  for (const std::string& name : names) {
    const auto [entry, is_new] = by_gist.try_emplace(gist_of(name), name);
    if (is_new) continue;
    note(concat(quote(entry->second), " and ", quote(name), " in ", where, " are taken to differ"));
    if (++notes == kMostNotes) return;
  }
}

void Labels::add(std::string_view text) {
  auto& [of_row, names] = spellings_;
  if (!of_row.empty() && names[of_row.back()] == text) return of_row.push_back(of_row.back());
  const auto [entry, is_new] = numbers_.try_emplace(std::string(text), static_cast<int32_t>(names.size()));
  if (is_new) names.emplace_back(text);
  of_row.push_back(entry->second);
}

Labels::Numbered Labels::finish(char decimal_mark, const Source& source, const ReadOptions& options) && {
  Numbered out{std::move(spellings_.of_row), {}};
  std::vector<int32_t> renumbered;
  numbers_.clear();
  for (const std::string& spelling : spellings_.names) {
    try {
      const auto [entry, is_new] = numbers_.try_emplace(name_for(composed(spelling), role_, decimal_mark),
                                                        static_cast<int32_t>(out.names.size()));
      if (is_new) out.names.push_back(entry->first);
      renumbered.push_back(entry->second);
    } catch (const Error& error) {
      const auto first = std::find(out.of_row.begin(), out.of_row.end(), static_cast<int32_t>(renumbered.size()));
      throw error.within(concat(source.place_of(first - out.of_row.begin()), ": column ", column_));
    }
  }
  for (int32_t& label : out.of_row) label = renumbered[label];
  note_lookalikes(out.names, "column " + column_, options.note);
  return out;
}

}  // namespace winnow::files
