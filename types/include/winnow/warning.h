#pragma once

// Input that is legal, and is answered, but is very probably a mistake. docs/api.md says when each kind is given.

#include <cstdint>
#include <string>
#include <vector>

#include "winnow/fields.h"
#include "winnow/names.h"

namespace winnow {

enum class WarningKind {
  kExtraColumns,
  kLogits,
  kEndToEnd,
  kRawHead,
  kFractions,
  kPixels,
  kUndecoded,
  kDegrees,
  kRounding
};

template <>
inline constexpr auto kNames<WarningKind> = names("extra_columns", "logits", "end_to_end", "raw_head", "fractions",
                                                  "pixels", "undecoded", "degrees", "rounding");

struct Warning {
  std::string kind{};     ///< The name of a WarningKind, or of one that only a later server knows.
  std::string option{};   ///< The field of the options that would mend it, if there is one.
  std::string message{};  ///< The likely cause, and what to do.

  bool operator==(const Warning&) const = default;
};

template <>
inline constexpr auto kFields<Warning> = std::tuple{
    field(&Warning::kind, "kind"),
    field(&Warning::option, "option"),
    field(&Warning::message, "message"),
};

/// Warnings where there is no room for words: bit n stands for the kind whose number is n.
using WarningSet = uint32_t;

template <WarningKind kKind>
inline constexpr WarningSet kWarn = WarningSet{1} << static_cast<int>(kKind);

std::vector<Warning> warnings_in(WarningSet set);

}  // namespace winnow
