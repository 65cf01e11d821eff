#include "cpu/helpers.h"

namespace winnow {
namespace {

/// A helper spins this long for more work before it sleeps, since waking it would take about as long.
constexpr auto kWatchTime = std::chrono::microseconds(200);

/// Returns whether `holds` did within that time.
bool holds_soon(const auto& holds) {
  const auto until = std::chrono::steady_clock::now() + kWatchTime;
  while (!holds()) {
    if (std::chrono::steady_clock::now() > until) return false;
    std::this_thread::yield();
  }
  return true;
}

}  // namespace

Helpers::~Helpers() {
  is_ending_ = true;
  ++offers_;
  offers_.notify_all();
}

void Helpers::offer(const Work& work, size_t count) {
  while (threads_.size() < count) threads_.emplace_back([this] { serve(); });
  work_ = &work;
  wanted_ = static_cast<int64_t>(count);
  ++offers_;
  offers_.notify_all();
}

bool Helpers::finish() {
  wanted_ = 0;
  if (holds_soon([this] { return busy_ == 0; })) return true;
  std::this_thread::sleep_for(kWatchTime);
  return false;
}

void Helpers::serve() {
  CpuContext own(options_);
  for (uint32_t seen = offers_; !is_ending_; seen = offers_) {
    ++busy_;
    if (wanted_-- > 0) (*work_)(own);
    --busy_;
    if (!holds_soon([&] { return offers_ != seen; })) offers_.wait(seen);
  }
}

}  // namespace winnow
