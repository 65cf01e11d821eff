// NMS calls that wait for the GPU: they stage frames for the device core, and bring its answers back.

#include "cuda/batch.h"
#include "nms/cuda_launch.h"
#include "nms/planner.h"

namespace winnow {
namespace suppression {
namespace {

// Tuning: up to these sizes the kernel reads and writes host memory faster than a copy can be queued and run.
constexpr size_t kReadInPlaceBytes = size_t{256} << 10;
constexpr size_t kWriteInPlaceKeeperBytes = size_t{32} << 10;  // Keepers are written out of order.

/// The tasks of a batch that passed their checks.
class Admitted {
 public:
  Admitted(CudaContext& context, size_t most) : strategy_(context.state().options.nms_strategy) {
    tasks.reserve(most);
    places.reserve(most);
  }

  /// Adds a task, or returns the error that refuses it.
  std::optional<Error> admit(const ResidentNmsTask& task, size_t place) {
    try {
      // Checking options sorts their table, which is too slow to do for each of thousands of frames.
      if (tasks.empty() || tasks.back().task.options != task.task.options) check(*task.task.options);
      check(task.task.frame, task.task.options->box_format);
      budget_.take(1, task.task.frame.rows());
    } catch (const Error& error) {
      return error;
    }
    tasks.push_back(task);
    places.push_back(place);
    return std::nullopt;
  }

  /// What the tasks need besides their own arrays.
  cuda::BatchSize size() const {
    cuda::BatchSize size{.output_bytes = Arena::room_for<Summary>(tasks.size()), .flag_count = 1};
    plan_frames(tasks, nullptr, strategy_, size.plan);
    return size;
  }

  /// The tasks must by now point to memory that the device can reach. Returns a summary for each.
  const Summary* run(cuda::Batch& batch, const StopCheck& stop) const {
    const cuda::Output<Summary> summaries = batch.output<Summary>(tasks.size());
    MemoryPlan memory = batch.memory_plan();
    const std::vector<Plan> plans = plan_frames(tasks, summaries.device, strategy_, memory);
    cuda::Queue queue = batch.start_kernels();
    for (const Plan& plan : plans) enqueue(plan, batch.signals(&plan == &plans.back()), queue);
    batch.wait(plans.front().is_long || plans.back().is_long ? stop : StopCheck());
    return summaries.host;
  }

  std::vector<ResidentNmsTask> tasks;
  std::vector<size_t> places;  ///< The index of each task in the caller's list.

 private:
  NmsStrategy strategy_;
  RowBudget budget_;
};

Outcome<NmsCounts> counts_of(const Summary& summary, const NmsOptions& options) {
  const Census& census = summary.census;
  if (census.refusal != kNone) return RowError(census.refused_row(), census.fault(), options.box_format);
  return NmsCounts{summary.kept, census.dropped, summary.truncated != 0, summary.warnings};
}

/// Calls `visit(address, result, count)` for each array of an answer with `kept` rows.
template <class Visit>
void for_each_output(ResidentNmsTask& views, size_t kept, NmsResult& result, Visit visit) {
  const NmsFrame& frame = views.task.frame;
  const NmsOptions& options = *views.task.options;
  const size_t boxes = gives_boxes(frame, options) ? kept : 0;
  visit(views.indices, result.indices, kept);
  visit(views.boxes, result.boxes, boxes * numbers_per_box(options.box_format));
  visit(views.scores, result.scores, boxes);
  visit(views.keeper, result.keeper, options.return_keeper ? frame.rows() : 0);
  visit(views.overlap, result.overlap, options.return_overlap ? frame.rows() : 0);
}

size_t most_kept(const NmsTask& task) { return std::min<size_t>(task.frame.rows(), cap_of(task.options->max_output)); }

}  // namespace
}  // namespace suppression

std::vector<Outcome<NmsResult>> nms(CudaContext& context, std::span<const NmsTask> tasks, const StopCheck& stop) {
  using namespace suppression;
  std::vector<Outcome<NmsResult>> outcomes(tasks.size(), NmsResult());
  Admitted admitted(context, tasks.size());
  for (size_t i = 0; i < tasks.size(); ++i) {
    if (const std::optional<Error> error = admitted.admit({tasks[i]}, i)) outcomes[i] = *error;
  }
  if (admitted.tasks.empty()) return outcomes;

  cuda::BatchSize size = admitted.size();
  size_t keeper_bytes = 0;
  NmsResult unused;
  for (ResidentNmsTask& views : admitted.tasks) {
    const NmsFrame& frame = views.task.frame;
    size.inputs.insert(size.inputs.end(), {frame.boxes, frame.scores, frame.classes.value_or(ArrayView())});
    for_each_output(views, most_kept(views.task), unused, [&]<class T>(T*&, std::vector<T>&, size_t count) {
      size.output_bytes += Arena::room_for<T>(count);
    });
    keeper_bytes += views.task.options->return_keeper ? Arena::room_for<int64_t>(frame.rows()) : 0;
  }
  if (admitted.tasks.size() <= Plan::kInlineFrames) size.most_bytes_read_in_place = kReadInPlaceBytes;
  size.write_in_place = keeper_bytes <= kWriteInPlaceKeeperBytes;

  cuda::Batch batch(context, size);
  for (ResidentNmsTask& views : admitted.tasks) {
    NmsFrame& frame = views.task.frame;
    frame.boxes = batch.put(frame.boxes);
    frame.scores = batch.put(frame.scores);
    if (frame.classes) frame.classes = batch.put(*frame.classes);
    for_each_output(views, most_kept(views.task), unused, [&]<class T>(T*& address, std::vector<T>&, size_t count) {
      address = batch.output<T>(count).device;
    });
  }
  const Summary* summaries = admitted.run(batch, stop);

  for (size_t i = 0; i < admitted.tasks.size(); ++i) {
    Outcome<NmsResult>& outcome = outcomes[admitted.places[i]];
    const Outcome<NmsCounts> counts = counts_of(summaries[i], *admitted.tasks[i].task.options);
    if (!counts.ok()) {
      outcome = counts.error();
      continue;
    }
    NmsResult& result = outcome.value();
    result.truncated = counts.value().truncated;
    result.dropped = counts.value().dropped;
    result.warnings = warnings_in(counts.value().warnings);
    for_each_output(admitted.tasks[i], counts.value().kept, result,
                    [&]<class T>(T*& address, std::vector<T>& values, size_t count) {
                      values.assign(batch.on_host(address), batch.on_host(address) + count);
                    });
  }
  return outcomes;
}

std::vector<Outcome<NmsCounts>> nms_resident(CudaContext& context, std::span<const ResidentNmsTask> tasks,
                                             CudaStream stream, const StopCheck& stop) {
  using namespace suppression;
  std::vector<Outcome<NmsCounts>> outcomes(tasks.size(), NmsCounts());
  Admitted admitted(context, tasks.size());
  for (size_t i = 0; i < tasks.size(); ++i) {
    if (tasks[i].task.options->return_overlap && tasks[i].overlap == nullptr && tasks[i].task.frame.rows() > 0) {
      outcomes[i] = invalid_argument("return_overlap needs device memory for the overlap");
    } else if (const std::optional<Error> error = admitted.admit(tasks[i], i)) {
      outcomes[i] = *error;
    }
  }
  if (admitted.tasks.empty()) return outcomes;

  cuda::BatchSize size = admitted.size();
  size.write_in_place = true;
  cuda::Batch batch(context, size, stream);
  const Summary* summaries = admitted.run(batch, stop);
  for (size_t i = 0; i < admitted.tasks.size(); ++i)
    outcomes[admitted.places[i]] = counts_of(summaries[i], *admitted.tasks[i].task.options);
  return outcomes;
}

}  // namespace winnow
