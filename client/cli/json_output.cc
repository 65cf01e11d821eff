#include "cli/json_output.h"

#include <array>

#include "winnow/error.h"

namespace winnow::cli {
namespace {

/// nlohmann-json has no integers beyond 64 bits. A label that is one is held as an object with this one key, which
/// `json_text` replaces by its digits.
constexpr const char* kBigIntegerKey = "big integer";

/// Bytes that are not UTF-8, as a file's name may have, become U+FFFD.
std::string json_text(const Json& value) {
  static const std::string kOpening = concat("{\"", kBigIntegerKey, "\":\"");
  const std::string dumped = value.dump(-1, ' ', false, Json::error_handler_t::replace);
  std::string text;
  size_t done = 0;
  for (size_t at = dumped.find(kOpening); at != std::string::npos; at = dumped.find(kOpening, done)) {
    const size_t digits = at + kOpening.size();
    const size_t closing = dumped.find("\"}", digits);
    text.append(dumped, done, at - done).append(dumped, digits, closing - digits);
    done = closing + 2;
  }
  text.append(dumped, done);
  return text;
}

}  // namespace

Json json_numbers(std::span<const float> numbers) {
  return json_list(numbers.size(), [numbers](size_t i) { return json_number(numbers[i]); });
}

Json json_matrix(std::span<const float> numbers, size_t rows) {
  return json_list(rows, [=](size_t row) {
    const size_t columns = numbers.size() / rows;
    return json_numbers(numbers.subspan(row * columns, columns));
  });
}

Json json_label(const std::string& name) {
  const bool is_number = files::is_integer_text(name) && (name == "0" || name[name.starts_with('-') ? 1 : 0] != '0');
  if (!is_number) return name;
  if (const std::optional<int64_t> number = files::number_in<int64_t>(name)) return *number;
  return {{kBigIntegerKey, name}};
}

Json json_of(const Execution& execution) {
  return {{"backend", to_string(execution.backend)},
          {"batch_size", execution.batch_size},
          {"queue_seconds", json_number(execution.queue_seconds)},
          {"compute_seconds", json_number(execution.compute_seconds)}};
}

Json coco_result(const std::string& image, const std::string& label, const float* box, BoxFormat format, float score) {
  const auto [a, b, c, d] = std::array{box[0], box[1], box[2], box[3]};
  const std::array xywh = format == BoxFormat::kXyxy     ? std::array{a, b, c - a, d - b}
                          : format == BoxFormat::kYxyx   ? std::array{b, a, d - b, c - a}
                          : format == BoxFormat::kCxcywh ? std::array{a - c / 2, b - d / 2, c, d}
                                                         : std::array{a, b, c, d};
  return {{"image_id", json_label(image)},
          {"category_id", json_label(label)},
          {"bbox", json_numbers(xywh)},
          {"score", json_number(score)}};
}

void print_json(std::ostream& out, const Json& value) { out << json_text(value) << '\n'; }

void print_json_list(std::ostream& out, size_t count, const std::function<Json(size_t)>& item) {
  out << '[';
  for (size_t i = 0; i < count; ++i) out << (i == 0 ? "\n" : ",\n") << json_text(item(i));
  out << "\n]\n";
}

}  // namespace winnow::cli
