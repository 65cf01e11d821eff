#include "cli/calls.h"

#include <algorithm>
#include <map>

#include "cli/flag_names.h"
#include "cli/terminal.h"

namespace winnow::cli {
namespace {

/// The most bytes in one call: enough to hide a call's fixed cost, and few enough to show progress and to share the
/// server.
constexpr int64_t kCallBytes = int64_t{16} << 20;
/// What an image costs besides its numbers, in a message or in the server's queue.
constexpr size_t kImageOverheadBytes = 768;

Error reworded(const Error& error, const ImageCalls& calls, size_t first, size_t count) {
  if (error.code() != Code::kInvalidArgument && error.code() != Code::kResourceExhausted) return error;
  const auto& [image, row, option, cause] = error.details();
  if (!image || (static_cast<size_t>(*image) >= count && !calls.needs_one_call))
    return {error.code(), with_flags(error.what())};
  return Error(error.code(), with_flags(cause)).within(calls.place(first + *image, row));
}

}  // namespace

Execution combined(const Execution& a, const Execution& b) {
  return {std::max(a.backend, b.backend), std::max(a.batch_size, b.batch_size), a.queue_seconds + b.queue_seconds,
          a.compute_seconds + b.compute_seconds};
}

Execution call_in_batches(Engine& engine, const ImageCalls& calls) {
  const size_t images = calls.image_bytes.size();
  const Limits limits = images > 1 ? engine.limits() : Limits();
  const auto most_bytes =
      static_cast<size_t>(std::min({kCallBytes, limits.max_message_bytes, limits.max_queued_bytes}));
  auto most_images = static_cast<size_t>(limits.max_frames_per_call);

  Progress progress(concat("Working through ", images, " images"));
  Execution total;
  size_t first = 0;
  do {
    size_t count = calls.needs_one_call ? images : 0;
    for (size_t bytes = calls.option_bytes; first + count < images && count < most_images; ++count) {
      bytes += calls.image_bytes[first + count] + kImageOverheadBytes;
      if (count > 0 && bytes > most_bytes) break;
    }
    if (count < images) progress.show(static_cast<double>(first) / static_cast<double>(images));
    try {
      total = combined(total, calls.call(first, count));
      first += count;
    } catch (const Error& error) {
      // The size of a reply and the time of the work cannot be foreseen.
      if (error.code() != Code::kResourceExhausted || count <= 1 || calls.needs_one_call)
        throw reworded(error, calls, first, count);
      most_images = count / 2;
    }
  } while (first < images);
  return total;
}

void note_warning(const Warning& warning, const std::string& file_name) {
  print_message(concat(file_name, ": ", with_flags(warning.message)), "warning");
}

std::vector<ClassThresholds> per_class_of(const ClassFlags& flags,
                                          const std::function<std::optional<int64_t>(const std::string&)>& id_of) {
  std::map<int64_t, ClassThresholds> by_id;
  const auto add = [&](const std::vector<ClassThreshold>& given, std::optional<float> ClassThresholds::*field) {
    for (const auto& [name, value] : given) {
      if (const std::optional<int64_t> id = id_of(name))
        by_id.try_emplace(*id, ClassThresholds{*id}).first->second.*field = value;
    }
  };
  add(flags.iou, &ClassThresholds::iou_threshold);
  add(flags.score, &ClassThresholds::score_threshold);
  std::vector<ClassThresholds> list;
  for (const auto& [id, thresholds] : by_id) list.push_back(thresholds);
  return list;
}

}  // namespace winnow::cli
