#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>
#include <utility>
#include <variant>

#include "winnow/names.h"

namespace winnow {

/// The numbers are those of gRPC's status codes.
enum class Code {
  kOk = 0,
  kCancelled = 1,
  kUnknown = 2,
  kInvalidArgument = 3,
  kDeadlineExceeded = 4,
  kNotFound = 5,
  kAlreadyExists = 6,
  kPermissionDenied = 7,
  kResourceExhausted = 8,
  kFailedPrecondition = 9,
  kAborted = 10,
  kOutOfRange = 11,
  kUnimplemented = 12,
  kInternal = 13,
  kUnavailable = 14,
  kDataLoss = 15,
  kUnauthenticated = 16,
};

template <>
inline constexpr auto kNames<Code> = names("OK", "CANCELLED", "UNKNOWN", "INVALID_ARGUMENT", "DEADLINE_EXCEEDED",
                                           "NOT_FOUND", "ALREADY_EXISTS", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED",
                                           "FAILED_PRECONDITION", "ABORTED", "OUT_OF_RANGE", "UNIMPLEMENTED",
                                           "INTERNAL", "UNAVAILABLE", "DATA_LOSS", "UNAUTHENTICATED");

/// Joins anything that can be streamed. For messages, not for hot paths.
template <class... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream out;
  (out << ... << parts);
  return out.str();
}

/// The parts of an error's message, for programs.
struct ErrorDetails {
  std::optional<int64_t> frame{};  ///< The frame or image at fault, counted within the call.
  std::optional<int64_t> row{};    ///< The row or anchor at fault.
  std::string option{};            ///< The field of the options that is wrong, or that would mend the fault.
  std::string cause{};             ///< The end of the message: all that follows the frame and the row.

  bool operator==(const ErrorDetails&) const = default;
};

/// Every failure that Winnow reports: a code for programs and a message that names the cause.
class Error : public std::runtime_error {
 public:
  Error(Code code, const std::string& message) : Error(code, message, {.cause = message}) {}
  Error(Code code, const std::string& message, ErrorDetails details)
      : std::runtime_error(message), code_(code), details_(std::make_shared<ErrorDetails>(std::move(details))) {}

  Code code() const { return code_; }
  const ErrorDetails& details() const { return *details_; }

  /// The same failure, with the place where it happened in front.
  Error within(const std::string& place) const {
    ErrorDetails parts = details();
    if (!parts.frame && !parts.row) parts.cause = concat(place, ": ", parts.cause);
    return {code_, concat(place, ": ", what()), std::move(parts)};
  }

  /// `word` is "frame" or "image".
  Error in_frame(std::string_view word, int64_t frame) const { return at(&ErrorDetails::frame, word, frame); }
  /// `word` is "row" or "anchor".
  Error in_row(std::string_view word, int64_t row) const { return at(&ErrorDetails::row, word, row); }

  /// The same failure, blamed on a field of the options.
  Error about(std::string_view option) const {
    ErrorDetails parts = details();
    parts.option = option;
    return {code_, what(), std::move(parts)};
  }

 private:
  Error at(std::optional<int64_t> ErrorDetails::*place, std::string_view word, int64_t number) const {
    ErrorDetails parts = details();
    parts.*place = number;
    return {code_, concat(word, " ", number, ": ", what()), std::move(parts)};
  }

  Code code_;
  std::shared_ptr<const ErrorDetails> details_;  ///< Shared, so that copying an exception cannot throw.
};

template <class... Parts>
Error invalid_argument(const Parts&... parts) {
  return {Code::kInvalidArgument, concat(parts...)};
}

/// The message begins with the option's name.
template <class... Parts>
Error invalid_option(std::string_view option, const Parts&... rest) {
  return invalid_argument(option, rest...).about(option);
}

/// A value or the reason that there is none, for work whose failure must not disturb its neighbours.
template <class T>
class Outcome {
 public:
  Outcome(T value) : state_(std::move(value)) {}
  Outcome(Error error) : state_(std::move(error)) {}

  bool ok() const { return state_.index() == 0; }
  const Error& error() const { return std::get<Error>(state_); }

  /// Throws the error if there is no value.
  T& value() & { return ok() ? std::get<T>(state_) : throw Error(error()); }
  const T& value() const& { return ok() ? std::get<T>(state_) : throw Error(error()); }
  T value() && { return std::move(value()); }

 private:
  std::variant<T, Error> state_;
};

/// The enumerator with this name, or an error that lists the choices for `what`.
template <class Enum>
Enum parse(std::string_view name, std::string_view what) {
  std::string choices;
  for (const Enum value : all<Enum>()) {
    if (to_string(value) == name) return value;
    choices.append(choices.empty() ? "" : ", ").append(to_string(value));
  }
  throw invalid_argument("unknown ", what, " '", name, "'; choose from ", choices);
}

/// Throws unless `value` is one of its type's enumerators.
template <class Enum>
Enum checked(Enum value, std::string_view what) {
  if (to_string(value).empty()) throw invalid_argument("unknown ", what, " ", static_cast<int>(value));
  return value;
}

}  // namespace winnow
