#pragma once

// What the two padded calls share.

#include "outputs.h"
#include "winnow/kernels/padded.h"

namespace winnow::python {

/// Runs a padded task, and gives the fields of its Python result. Without a device, it only checks the task and makes
/// the outputs. `add_optional(outputs, addresses, shape)` adds the fields that options ask for.
template <auto kRunOnCpu, class Task, class AddOptional>
nb::tuple run_padded(const Task& task, const Allocator& allocator, std::optional<int> device, uintptr_t stream,
                     AddOptional add_optional) {
  const PaddedShape shape = winnow::shape_of(task);
  const size_t images = shape.images;
  const size_t rows = shape.max_output;
  PaddedOutputs at;
  Outputs outputs(allocator);
  outputs.add(at.counts, {images});
  outputs.add(at.indices, {images, rows});
  outputs.add(at.boxes, {images, rows, shape.numbers_per_box});
  outputs.add(at.scores, {images, rows});
  outputs.add(at.classes, {images, rows});
  outputs.add(at.truncated, {images});
  outputs.add(at.status, {images});
  outputs.add(at.dropped, {3, images});  // The report, whose other rows follow.
  add_optional(outputs, at, shape);
  outputs.allocate();
  if (!device) return outputs.arrays();
  at.details = at.dropped + images;
  at.warnings = at.details + images;

  if (is_cpu(*device)) {
    interruptibly([&](const StopCheck& stop) { kRunOnCpu(*Lease<CpuContext>(*device), task, at, stop); });
  } else {
    nb::object workspace;
    const uintptr_t address = outputs.make(Element::kUInt8, {1, {shape.workspace_bytes}}, workspace);
    const nb::gil_scoped_release released;
    enqueue(task, at, {pointer<void>(address), shape.workspace_bytes, device}, pointer<CUstream_st>(stream));
    if (allocator.needs_wait) synchronize(*device, pointer<CUstream_st>(stream));
  }
  return outputs.arrays();
}

}  // namespace winnow::python
