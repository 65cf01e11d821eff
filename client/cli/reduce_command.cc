#include <iostream>

#include "cli/print.h"
#include "cli/terminal.h"
#include "files/json.h"
#include "winnow/element.h"

namespace winnow::cli {
namespace {

std::string json_of(const Tensor& tensor) {
  return with_elements(tensor.data.data(), tensor.dtype, [&tensor](const auto* elements) {
    return json_list(tensor.view().size, [elements](size_t i) { return json_number(+widen(elements[i])); });
  });
}

/// A line for each row of the last axis.
void print_rows(std::ostream& out, const Tensor& tensor) {
  const size_t columns = tensor.shape.empty() ? 1 : static_cast<size_t>(tensor.shape.back());
  with_elements(tensor.data.data(), tensor.dtype, [&](const auto* elements) {
    for (size_t i = 0; i < tensor.view().size; ++i)
      out << files::text_of(+widen(elements[i])) << ((i + 1) % columns == 0 ? '\n' : ' ');
  });
}

}  // namespace

void run_reduce(Engine& engine, const ReduceArguments& arguments, bool json) {
  const ReduceReply reply =
      engine.reduce(read_aloud(files::read_tensor, arguments.file.path, arguments.file.read), arguments.options);
  if (json) {
    const Tensor& first = reply.values ? *reply.values : reply.indices.value();
    JsonFields fields{{"shape", json_numbers(first.shape)}, {"dtype", files::json_string(to_string(first.dtype))}};
    if (reply.values) fields.emplace_back("values", json_of(*reply.values));
    if (reply.indices) fields.emplace_back("indices", json_of(*reply.indices));
    fields.emplace_back("execution", cli::json_of(reply.execution));
    std::cout << json_object(fields) << '\n';
    return;
  }
  const bool both = reply.values && reply.indices;
  if (reply.values) print_rows(std::cout << (both ? "values:\n" : ""), *reply.values);
  if (reply.indices) print_rows(std::cout << (both ? "indices:\n" : ""), *reply.indices);
}

}  // namespace winnow::cli
