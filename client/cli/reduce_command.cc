#include <iostream>

#include "cli/commands.h"
#include "cli/json_output.h"
#include "cli/terminal.h"
#include "winnow/element.h"

namespace winnow::cli {
namespace {

Json json_of_elements(const Tensor& tensor) {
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
  const ReduceReply reply = engine.reduce(
      read_with_progress(files::read_tensor, arguments.file.path, arguments.file.read), arguments.options);
  if (json) {
    const Tensor& first = reply.values ? *reply.values : reply.indices.value();
    Json object{{"shape", first.shape}, {"dtype", to_string(first.dtype)}};
    if (reply.values) object["values"] = json_of_elements(*reply.values);
    if (reply.indices) object["indices"] = json_of_elements(*reply.indices);
    object["execution"] = json_of(reply.execution);
    return print_json(std::cout, object);
  }
  const bool both = reply.values && reply.indices;
  if (reply.values) print_rows(std::cout << (both ? "values:\n" : ""), *reply.values);
  if (reply.indices) print_rows(std::cout << (both ? "indices:\n" : ""), *reply.indices);
}

}  // namespace winnow::cli
