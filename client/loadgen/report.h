#pragma once

#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "loadgen/run.h"

namespace winnow::loadgen {

/// One run of a sweep.
struct Trial {
  double rate;
  double p99_seconds;
  bool held;
};

struct Report {
  Tally tally;
  std::vector<Trial> sweep{};
  std::optional<double> highest_rate{};
};

/// The run so far, as one line without its line end.
std::string progress_line(const Tally& tally);

void print_report(std::ostream& out, const Report& report, bool json);

}  // namespace winnow::loadgen
