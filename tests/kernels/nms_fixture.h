#pragma once

#include "kernels/padded_calls.h"
#include "kernels/targets.h"
#include "winnow/kernels/nms.h"

namespace winnow::testing {

class NmsOnEveryTarget : public OnEveryTarget {
 protected:
  std::vector<Outcome<NmsResult>> run_batch(const std::vector<NmsTask>& tasks, const StopCheck& stop = {}) {
    if (kind() == Target::Kind::kCuda) return nms(cuda(), tasks, stop);
    if (kind() == Target::Kind::kCudaResident && !is_padded()) return run_resident(tasks, stop);
    std::vector<Outcome<NmsResult>> outcomes;
    for (const NmsTask& task : tasks) {
      try {
        outcomes.emplace_back(is_padded() ? nms_through_padded(cpu_unless_gpu(), task, stop)
                                          : nms(cpu(), task.frame, *task.options, stop));
      } catch (const Error& error) {
        outcomes.emplace_back(error);
      }
    }
    return outcomes;
  }

  NmsResult run(const NmsFrame& frame, const NmsOptions& options = {}, const StopCheck& stop = {}) {
    return run_batch({{frame, &options}}, stop)[0].value();
  }

 private:
  std::vector<Outcome<NmsResult>> run_resident(const std::vector<NmsTask>& tasks, const StopCheck& stop) {
    DeviceMemory memory;
    std::vector<ResidentNmsTask> resident;
    for (const NmsTask& task : tasks) {
      const NmsFrame& frame = task.frame;
      NmsFrame uploaded{memory.upload(frame.boxes), memory.upload(frame.scores), {}, frame.tiles};
      if (frame.classes) uploaded.classes = memory.upload(*frame.classes);
      const size_t boxes = gives_boxes(frame, *task.options) ? frame.rows() : 0;
      resident.push_back({.task = {uploaded, task.options},
                          .indices = memory.allocate<int64_t>(frame.rows()),
                          .keeper = task.options->return_keeper ? memory.allocate<int64_t>(frame.rows()) : nullptr,
                          .boxes = memory.allocate<float>(boxes * numbers_per_box(task.options->box_format)),
                          .scores = memory.allocate<float>(boxes),
                          .overlap = memory.allocate<float>(task.options->return_overlap ? frame.rows() : 0)});
    }
    std::vector<Outcome<NmsResult>> outcomes;
    for (const Outcome<NmsCounts>& counts : nms_resident(cuda(), resident, nullptr, stop)) {
      const size_t i = outcomes.size();
      expect_unchanged(resident[i].task.frame, tasks[i].frame);
      outcomes.push_back(counts.ok() ? Outcome<NmsResult>(download(tasks[i], resident[i], counts.value()))
                                     : counts.error());
    }
    return outcomes;
  }

  NmsResult download(const NmsTask& task, const ResidentNmsTask& resident, const NmsCounts& counts) {
    const NmsOptions& options = *task.options;
    const size_t boxes = gives_boxes(task.frame, options) ? counts.kept : 0;
    return {DeviceMemory::download(resident.indices, counts.kept),
            counts.truncated,
            counts.dropped,
            DeviceMemory::download(resident.keeper, options.return_keeper ? task.frame.rows() : 0),
            DeviceMemory::download(resident.boxes, boxes * numbers_per_box(options.box_format)),
            DeviceMemory::download(resident.scores, boxes),
            DeviceMemory::download(resident.overlap, options.return_overlap ? task.frame.rows() : 0),
            warnings_in(counts.warnings)};
  }

  static void expect_unchanged(const NmsFrame& on_device, const NmsFrame& given) {
    const auto is_same = [](const ArrayView& device, const ArrayView& host) {
      return DeviceMemory::holds(device.data, host);
    };
    EXPECT_TRUE(is_same(on_device.boxes, given.boxes) && is_same(on_device.scores, given.scores) &&
                (!given.classes || is_same(*on_device.classes, *given.classes)))
        << "the kernel changed its input";
  }
};

}  // namespace winnow::testing
