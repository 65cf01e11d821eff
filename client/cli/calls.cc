#include "cli/calls.h"

#include <algorithm>
#include <map>

#include "cli/flag_names.h"
#include "cli/terminal.h"

namespace winnow::cli {
namespace {

/// Large enough that a call's fixed cost is lost in it, and small enough to show progress and to share the server.
constexpr int64_t kCallBytes = int64_t{16} << 20;
/// What an image costs besides its numbers, in a message or in the server's queue.
constexpr size_t kImageOverheadBytes = 768;

void replace_all(std::string& text, std::string_view words, std::string_view replacement) {
  for (size_t at = text.find(words); at != std::string::npos; at = text.find(words, at + replacement.size()))
    text.replace(at, words.size(), replacement);
}

Error reworded(const Error& error, const Work& work, size_t first, size_t count) {
  if (error.code() != Code::kInvalidArgument && error.code() != Code::kResourceExhausted) return error;
  const auto& [image, row, option, cause] = error.details();
  if (!image || (static_cast<size_t>(*image) >= count && !work.is_whole))
    return {error.code(), with_flags(error.what())};
  return Error(error.code(), with_flags(cause)).within(work.place(first + *image, row));
}

}  // namespace

/// The server names options as its API does. A name of one word may be mere prose, and so is left.
std::string with_flags(std::string text) {
  replace_all(text, "set normalized to false", "give --no-normalized");
  for (const char* name : {"invalid", "layout", "activation", "normalized"})
    replace_all(text, concat("set ", name), concat("set --", name));
  replace_all(text, "quantization ", "--quantization ");
  replace_all(text, "set channels_last to true", "give --channels-last");
  replace_all(text, "set channels_last to false", "give --channels-first");
  replace_all(text, "the network's size", "--network-size");
  replace_all(text, "give prototypes", "give --prototypes");
  replace_all(text, "box_format", "--box-format");
  replace_all(text, "prototypes_channels_last", "--prototypes-channels-last");  // Before channels_last.
  const auto spell = [&text](const FieldNames& names, const auto& /*value*/) {
    if (!names.help.empty() && names.name.find('_') != std::string_view::npos)
      replace_all(text, names.name, flag_of(names));
  };
  const DetectOptions options;
  for_each_field(options, spell);
  for_each_field(options.nms, spell);
  replace_all(text, "allows_overflow", "--allows-overflow");
  return text.starts_with("weights ") ? "--" + text : text;
}

Execution combined(const Execution& a, const Execution& b) {
  return {std::max(a.backend, b.backend), std::max(a.batch_size, b.batch_size), a.queue_seconds + b.queue_seconds,
          a.compute_seconds + b.compute_seconds};
}

Execution call_in_turn(Engine& engine, const Work& work) {
  const size_t images = work.image_bytes.size();
  const Limits limits = images > 1 ? engine.limits() : Limits();
  const auto most_bytes =
      static_cast<size_t>(std::min({kCallBytes, limits.max_message_bytes, limits.max_queued_bytes}));
  auto most_images = static_cast<size_t>(limits.max_frames_per_call);

  Progress progress(concat("Working through ", images, " images"));
  Execution total;
  size_t first = 0;
  do {
    size_t count = work.is_whole ? images : 0;
    for (size_t bytes = work.option_bytes; first + count < images && count < most_images; ++count) {
      bytes += work.image_bytes[first + count] + kImageOverheadBytes;
      if (count > 0 && bytes > most_bytes) break;
    }
    if (count < images) progress.show(static_cast<double>(first) / static_cast<double>(images));
    try {
      total = combined(total, work.call(first, count));
      first += count;
    } catch (const Error& error) {
      // The size of a reply and the time of the work cannot be foreseen.
      if (error.code() != Code::kResourceExhausted || count <= 1 || work.is_whole)
        throw reworded(error, work, first, count);
      most_images = count / 2;
    }
  } while (first < images);
  return total;
}

void note_warning(const Warning& warning, const std::string& file_name) {
  tell(concat(file_name, ": ", with_flags(warning.message)), "warning");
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
