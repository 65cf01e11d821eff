#pragma once

// Sending a file's images in as many calls as the server's limits need, and putting its errors in the file's terms.

#include <functional>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "cli/commands.h"

namespace winnow::cli {

/// The images of one file, and how to send some of them.
struct ImageCalls {
  std::span<const size_t> image_bytes;
  size_t option_bytes;  ///< The bytes that each call holds besides its images.
  /// Makes the call for these images, and keeps their results.
  std::function<Execution(size_t first, size_t count)> call;
  /// Names an image, or a row of it, for a message.
  std::function<std::string(size_t image, std::optional<size_t> row)> place;
  bool needs_one_call = false;  ///< The images make sense only together, and go in one call.
};

/// The execution of two calls together: the sum of their times, and CUDA if either ran there.
Execution combined(const Execution& a, const Execution& b);

/// Sends all the images, in as many calls as the limits need, and returns the calls' executions `combined`.
Execution call_in_batches(Engine& engine, const ImageCalls& calls);

void note_warning(const Warning& warning, const std::string& file_name);

/// Tells each of the results' warnings once, on standard error.
template <class Result>
void note_warnings(const std::vector<Result>& results, const std::string& file_name) {
  std::set<std::string> told;
  for (const Result& result : results) {
    for (const Warning& warning : result.warnings) {
      if (told.insert(warning.kind).second) note_warning(warning, file_name);
    }
  }
}

/// The per-class thresholds that the flags give. `id_of` numbers a class, or returns nothing to pass it over.
std::vector<ClassThresholds> per_class_of(const ClassFlags& flags,
                                          const std::function<std::optional<int64_t>(const std::string&)>& id_of);

}  // namespace winnow::cli
