#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "files/files.h"

namespace winnow::files {

/// Whether the text is a number with either a decimal point or a decimal comma.
bool looks_like_number(std::string_view text);

/// Reads the numbers of one table, learning from them whether its decimal mark is a point or a comma. The other mark
/// may separate thousands only if the user has said which is which.
class NumberReader {
 public:
  NumberReader(std::optional<Decimal> given, char separator) : given_(given), separator_(separator) {}

  double read(std::string_view text, size_t line);

  /// The decimal mark. Throws if each mark so far could as well have separated thousands, as in 1,234.
  char finish() const;

 private:
  struct Sighting {
    char mark;
    size_t line;
    std::string text;
  };

  void see(char mark, std::string_view text, size_t line);

  std::optional<Decimal> given_;
  char separator_;
  std::optional<Sighting> first_;
  bool proven_ = false;
};

}  // namespace winnow::files
