// Reductions on the CPU: top-k here, and the others as steps.

#include <algorithm>

#include "common/stop.h"
#include "cpu/state.h"
#include "reduce/cpu_fold.h"
#include "reduce/reducers.h"
#include "reduce/request.h"

namespace winnow {
namespace reduction {
namespace {

/// Gathers the elements that beat the k-th best so far, and cuts them back to k whenever they fill their room.
template <class T>
void top_k(CpuContext& context, const Job& job, const T* elements, const StopCheck& stop) {
  using Item = Ranked<WorkOf<T>>;
  const size_t room = std::min(size_t{job.k} * 2 + 8, size_t{job.length} + 1);
  CpuScratch scratch(context, Arena::room_for<Item>(room));
  Item* best = scratch.take<Item>(room);
  uint32_t comparisons = 0;
  const auto before = [&](const Item& a, const Item& b) {
    if (++comparisons % (1U << 17) == 0) throw_if_stopped(stop);
    return a < b;
  };
  for (int64_t line = 0; line < job.lines(); ++line) {
    const T* first = elements + job.offset(line, 0, job.length);
    size_t count = 0;
    Item bar{0, UINT32_MAX};
    for (uint32_t index = 0; index < job.length; ++index) {
      const Item item{Item::key_of(widen(first[index * job.inner])), index};
      if (!before(item, bar)) continue;
      best[count++] = item;
      if (count < room) continue;
      std::nth_element(best, best + job.k - 1, best + count, before);
      count = job.k;
      bar = best[job.k - 1];
    }
    std::sort(best, best + count, before);
    const int64_t out = job.offset(line, 0, job.k);
    for (uint32_t place = 0; place < job.k; ++place)
      write_element(job, line, best[place].index, out + place * job.inner);
  }
}

void fold(CpuContext& context, const Job& job, const StopCheck& stop) {
  size_t scratch_bytes = 0;
  fold_steps(job, [&](size_t bytes) { return scratch_bytes += Arena::room_for(bytes), nullptr; });
  CpuScratch scratch(context, scratch_bytes);
  for (const Step& step : fold_steps(job, [&](size_t bytes) { return scratch.take(bytes); })) run_on_cpu(step, stop);
}

}  // namespace
}  // namespace reduction

ReduceResult reduce(CpuContext& context, const TensorView& input, const ReduceOptions& options, const StopCheck& stop) {
  using namespace reduction;
  ReduceResult result = allocate(layout_of(input, options));
  uint32_t overflowed = 0;
  Job job = job_of(input, options);
  job.overflowed = &overflowed;
  if (result.values) job.values = result.values->data.data();
  if (result.indices) job.indices = reinterpret_cast<int64_t*>(result.indices->data.data());

  if (job.op != ReduceOp::kTopK) {
    fold(context, job, stop);
  } else if (job.k > 0 && job.lines() > 0) {
    with_elements(job.input, job.dtype, [&](const auto* elements) { top_k(context, job, elements, stop); });
  }
  if (overflowed != 0) throw overflow_error();
  return result;
}

}  // namespace winnow
