#include "cpu/threads.h"

#include <atomic>
#include <mutex>

#include "common/stop.h"
#include "cpu/state.h"

namespace winnow {
namespace {

class SharedItems {
 public:
  SharedItems(size_t count, const ItemWork& work) : work_(work), end_(count) {}

  /// Takes items until none is left. Items after one that has failed are given up.
  void work_on(CpuContext& own, const StopCheck& stop) {
    size_t item = 0;
    const StopCheck is_unwanted = [&] { return item >= end_ || is_stopped(stop); };
    while ((item = next_++) < end_) {
      try {
        throw_if_stopped(is_unwanted);
        work_(item, own, is_unwanted);
      } catch (...) {
        end_at(item, std::current_exception());
      }
    }
  }

  bool is_stopped(const StopCheck& stop) {
    if (!stop || end_ == 0 || !stop()) return false;
    end_at(0, std::make_exception_ptr(stopped_error()));
    return true;
  }

  void end_at(size_t item, std::exception_ptr failure) {
    const std::lock_guard lock(mutex_);
    if (item < end_) end_ = item, failure_ = std::move(failure);
  }

  void throw_if_failed() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  const ItemWork& work_;
  std::atomic<size_t> next_ = 0;
  std::atomic<size_t> end_;
  std::mutex mutex_;
  std::exception_ptr failure_;
};

}  // namespace

void for_each_item(CpuContext& context, size_t count, const StopCheck& stop, const ItemWork& work, bool in_turn) {
  CpuContext::State& state = context.state();
  const size_t threads = in_turn ? 1 : std::min(count, state.options().threads);
  if (threads <= 1) {
    for (size_t item = 0; item < count; ++item) {
      if (item > 0) throw_if_stopped(stop);
      work(item, context, stop);
    }
    return;
  }
  if (!state.helpers || state.helpers->is_forked_copy()) state.helpers.reset(new Helpers(state.options()));
  SharedItems items(count, work);
  const Helpers::Work help = [&items](CpuContext& own) { items.work_on(own, {}); };
  state.helpers->offer(help, threads - 1);
  items.work_on(context, stop);
  while (!state.helpers->finish()) items.is_stopped(stop);
  items.throw_if_failed();
}

}  // namespace winnow
