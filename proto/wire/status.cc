#include <algorithm>
#include <charconv>

#include "wire/wire.h"

namespace winnow::wire {
namespace {

constexpr const char* kDetailsType = "type.googleapis.com/winnow.v1.ErrorDetails";

/// Takes "WORD 12: " from the front of a message.
std::optional<int64_t> take_place(std::string_view& message, std::initializer_list<std::string_view> words) {
  for (const std::string_view word : words) {
    if (!message.starts_with(word)) continue;
    int64_t number = 0;
    const auto [end, problem] = std::from_chars(message.data() + word.size(), message.data() + message.size(), number);
    const std::string_view rest = message.substr(end - message.data());
    if (problem != std::errc() || !rest.starts_with(": ")) break;
    message = rest.substr(2);
    return number;
  }
  return std::nullopt;
}

}  // namespace

bool has_details(const v1::Status& status) {
  return std::ranges::any_of(status.details(), [](const auto& detail) { return detail.type_url() == kDetailsType; });
}

Error error_without_details(Code code, const std::string& message) {
  std::string_view rest = message;
  ErrorDetails details;
  details.frame = take_place(rest, {"frame ", "image "});
  details.row = take_place(rest, {"row ", "anchor "});
  details.cause = rest;
  return {code, message, std::move(details)};
}

Error from_wire(const v1::Status& status) {
  const auto code = static_cast<Code>(status.code());
  for (const v1::StatusDetail& detail : status.details()) {
    if (detail.type_url() != kDetailsType) continue;
    const v1::ErrorDetails& given = detail.value();
    return {code,
            status.message(),
            {given.has_frame() ? std::optional(given.frame()) : std::nullopt,
             given.has_row() ? std::optional(given.row()) : std::nullopt, given.option(), given.cause()}};
  }
  return error_without_details(code, status.message());
}

void to_wire(const Error& error, v1::Status& out) {
  out.set_code(static_cast<int>(error.code()));
  out.set_message(error.what());
  v1::StatusDetail& detail = *out.add_details();
  detail.set_type_url(kDetailsType);
  const auto& [frame, row, option, cause] = error.details();
  v1::ErrorDetails& details = *detail.mutable_value();
  if (frame) details.set_frame(*frame);
  if (row) details.set_row(*row);
  details.set_option(option);
  details.set_cause(cause);
}

}  // namespace winnow::wire
