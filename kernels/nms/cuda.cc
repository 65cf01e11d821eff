// NMS on the GPU, from the host's side: getting frames to the planner and answers back.

#include "nms/cuda_planner.h"

namespace winnow {
namespace suppression {
namespace {

// Tuning: up to these sizes the kernel reads and writes host memory faster than a copy can be queued and run.
constexpr size_t kReadInPlaceBytes = size_t{256} << 10;
constexpr size_t kWriteInPlaceKeeperBytes = size_t{32} << 10;  // Keepers are written out of order.

/// Measures the task for the batch, or returns why it cannot be in it.
std::optional<Error> admit(Planner& planner, const NmsTask& task) {
  try {
    if (!planner.has_just_measured(task.options)) check(*task.options);
    check(task.frame, task.options->box_format);
    planner.measure(task);
    return std::nullopt;
  } catch (const Error& error) {
    return error;
  }
}

void run(Planner& planner, cuda::Batch& batch, const StopCheck& stop) {
  planner.prepare(batch);
  batch.start_kernels();
  planner.launch(batch, true);
  batch.wait(planner.is_stoppable() ? stop : StopCheck());
}

size_t most_boxes(const NmsTask& task) { return gives_boxes(task.frame, *task.options) ? most_kept(task) : 0; }
size_t keeper_count(const NmsTask& task) { return task.options->return_keeper ? task.frame.rows() : 0; }
size_t overlap_count(const NmsTask& task) { return task.options->return_overlap ? task.frame.rows() : 0; }

}  // namespace
}  // namespace suppression

std::vector<Outcome<NmsResult>> nms(CudaContext& context, std::span<const NmsTask> tasks, const StopCheck& stop) {
  using namespace suppression;
  struct Admitted {
    size_t index;
    const Summary* summary = nullptr;
    cuda::Output<int64_t> indices{}, keeper{};
    cuda::Output<float> boxes{}, scores{}, overlap{};
  };
  std::vector<Outcome<NmsResult>> outcomes(tasks.size(), NmsResult());
  std::vector<Admitted> admitted;
  Planner planner(context.state().options.nms_strategy);
  for (size_t i = 0; i < tasks.size(); ++i) {
    if (const std::optional<Error> error = admit(planner, tasks[i])) {
      outcomes[i] = *error;
    } else {
      admitted.push_back({i});
    }
  }
  if (planner.is_empty()) return outcomes;

  cuda::BatchSize size = planner.size();
  size_t keeper_bytes = 0;
  for (const Admitted& each : admitted) {
    const NmsTask& task = tasks[each.index];
    size.input_bytes += Arena::room_for(task.frame.boxes.bytes()) + Arena::room_for(task.frame.scores.bytes()) +
                        Arena::room_for(task.frame.classes ? task.frame.classes->bytes() : 0);
    size.output_bytes += Arena::room_for<int64_t>(most_kept(task)) + Arena::room_for<float>(most_boxes(task)) +
                         Arena::room_for<float>(most_boxes(task) * numbers_per_box(task.options->box_format));
    keeper_bytes += Arena::room_for<int64_t>(keeper_count(task)) + Arena::room_for<float>(overlap_count(task));
  }
  size.output_bytes += keeper_bytes;
  size.read_in_place = size.input_bytes <= kReadInPlaceBytes && !planner.has_frame_table();
  size.write_in_place = keeper_bytes <= kWriteInPlaceKeeperBytes;

  cuda::Batch batch(context, size);
  for (Admitted& each : admitted) {
    const NmsTask& task = tasks[each.index];
    NmsFrame staged{batch.put(task.frame.boxes), batch.put(task.frame.scores)};
    staged.tiles = task.frame.tiles;
    if (task.frame.classes) staged.classes = batch.put(*task.frame.classes);
    each.indices = batch.output<int64_t>(most_kept(task));
    each.keeper = batch.output<int64_t>(keeper_count(task));
    each.boxes = batch.output<float>(most_boxes(task) * numbers_per_box(task.options->box_format));
    each.scores = batch.output<float>(most_boxes(task));
    each.overlap = batch.output<float>(overlap_count(task));
    each.summary = planner
                       .add(batch, {.task = {staged, task.options},
                                    .indices = each.indices.device,
                                    .keeper = each.keeper.device,
                                    .boxes = each.boxes.device,
                                    .scores = each.scores.device,
                                    .overlap = each.overlap.device})
                       .host;
  }
  run(planner, batch, stop);

  for (const auto& [index, summary, indices, keeper, boxes, scores, overlap] : admitted) {
    const NmsTask& task = tasks[index];
    if (const auto error = refusal_in(*summary, task.options->box_format)) {
      outcomes[index] = *error;
      continue;
    }
    const size_t box_count = std::min<size_t>(summary->kept, most_boxes(task));
    outcomes[index].value() = {
        .indices = {indices.host, indices.host + summary->kept},
        .truncated = summary->truncated != 0,
        .dropped = summary->census.dropped,
        .keeper = {keeper.host, keeper.host + keeper_count(task)},
        .boxes = {boxes.host, boxes.host + box_count * numbers_per_box(task.options->box_format)},
        .scores = {scores.host, scores.host + box_count},
        .overlap = {overlap.host, overlap.host + overlap_count(task)}};
  }
  return outcomes;
}

std::vector<Outcome<NmsCounts>> nms_resident(CudaContext& context, std::span<const ResidentNmsTask> tasks,
                                             CudaStream stream, const StopCheck& stop) {
  using namespace suppression;
  std::vector<Outcome<NmsCounts>> outcomes(tasks.size(), NmsCounts());
  Planner planner(context.state().options.nms_strategy);
  for (size_t i = 0; i < tasks.size(); ++i) {
    if (tasks[i].task.options->return_overlap && tasks[i].overlap == nullptr && tasks[i].task.frame.rows() > 0) {
      outcomes[i] = invalid_argument("return_overlap needs device memory for the overlap");
    } else if (const std::optional<Error> error = admit(planner, tasks[i].task)) {
      outcomes[i] = *error;
    }
  }
  if (planner.is_empty()) return outcomes;

  cuda::BatchSize size = planner.size();
  size.write_in_place = true;
  cuda::Batch batch(context, size, stream);
  std::vector<const Summary*> summaries(tasks.size());
  for (size_t i = 0; i < tasks.size(); ++i) {
    if (outcomes[i].ok()) summaries[i] = planner.add(batch, tasks[i]).host;
  }
  run(planner, batch, stop);

  for (size_t i = 0; i < tasks.size(); ++i) {
    const Summary* summary = summaries[i];
    if (summary == nullptr) continue;
    if (const auto error = refusal_in(*summary, tasks[i].task.options->box_format)) {
      outcomes[i] = *error;
    } else {
      outcomes[i] = NmsCounts{summary->kept, summary->census.dropped, summary->truncated != 0};
    }
  }
  return outcomes;
}

}  // namespace winnow
