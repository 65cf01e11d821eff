#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "files/files.h"

namespace winnow::files {

/// Tells of names that differ only by a slip. They may be meant to, as the classes of a text reader are, so this is no
/// error.
void note_lookalikes(std::span<const std::string> names, const std::string& where,
                     const std::function<void(const std::string&)>& note);

/// A column of classes or images. They stay text, so that no id is too large and a word is as good as a number.
class Labels {
 public:
  struct Numbered {
    std::vector<int32_t> of_row;  ///< Counting from 0, in the order of first use.
    std::vector<std::string> names;
  };

  Labels(Role role, std::string column) : role_(role), column_(std::move(column)) {}

  void add(std::string_view text);

  /// 3 and 3.0 become one label, as do the spellings of an accent.
  /// Throws on one that is missing or has been rounded, and on a fraction for a class.
  Numbered finish(char decimal_mark, const Source& source, const ReadOptions& options) &&;

 private:
  Role role_;
  std::string column_;
  std::unordered_map<std::string, int32_t> numbers_;
  Numbered spellings_;
};

}  // namespace winnow::files
