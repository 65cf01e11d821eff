#pragma once

// One timed run.

#include <functional>
#include <map>
#include <string>

#include "loadgen/histogram.h"
#include "loadgen/traffic.h"

namespace winnow {
namespace loadgen {

enum class Arrivals {
  kConstant,
  kPoisson,
  kCameras,  ///< `cameras` calls at the same instant, at a steady frame rate.
};

struct RunOptions {
  double rate = 0;  ///< Calls a second, sent on schedule whatever the server does. 0 for a closed loop.
  Arrivals arrivals = Arrivals::kPoisson;
  int cameras = 32;
  int concurrency = 1;  ///< In a closed loop: callers that each wait for a reply before they send again.
  int connections = 4;
  bool stream = false;
  double seconds = 10;
  double warmup_seconds = 1;
  int64_t calls = 0;  ///< If not 0, the run ends after this many.
};

/// Counts of the calls that were due after the warm-up. A wrong answer counts even during the warm-up.
struct Tally {
  int64_t calls = 0;
  int64_t ok = 0;
  int64_t wrong = 0;
  int64_t frames = 0;
  int64_t kept_boxes = 0;
  std::map<Code, int64_t> errors{};
  std::map<Code, std::string> first_messages{};
  std::map<Backend, int64_t> backends{};
  std::map<int, int64_t> batch_sizes{};
  /// The latency of answered calls, from when each was due, so that a stall counts for every call that it delays.
  Histogram latency{};
  Histogram lateness{};  ///< From when a call was due until the generator sent it.
  double seconds = 0;    ///< From the end of the warm-up until the last reply.
};

/// Calls `progress` about once a second.
Tally run_load(const std::string& target, const ClientOptions& client, const Traffic& traffic,
               const RunOptions& options, const std::function<void(const Tally&)>& progress);

}  // namespace loadgen

template <>
inline constexpr auto kNames<loadgen::Arrivals> = names("constant", "poisson", "cameras");

}  // namespace winnow
