#include "cli/terminal.h"

#include <unistd.h>

#include <iostream>

namespace winnow::cli {
namespace {

constexpr const char* kEraseLine = "\r\033[K";

bool is_terminal() { return isatty(STDERR_FILENO) != 0; }

}  // namespace

void print_message(const std::string& text, const char* kind) {
  std::cerr << concat(is_terminal() ? kEraseLine : "", kind, ": ", text, '\n');
}

Progress::~Progress() {
  if (percent_ >= 0) std::cerr << kEraseLine;
}

void Progress::show(double fraction) {
  const auto percent = static_cast<int>(100 * fraction);
  if (percent == percent_ || !is_terminal()) return;
  percent_ = percent;
  std::cerr << concat(kEraseLine, task_, ": ", percent, '%');
}

}  // namespace winnow::cli
