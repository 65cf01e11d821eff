// The steps of step.h on the CPU. The loops apply the shared reducers to independent lanes, and the compiler
// vectorizes them for each instruction set.

#include "reduce/cpu_fold.h"

#include <algorithm>
#include <array>
#include <optional>

#include "common/stop.h"
#include "reduce/reducers.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reduce/cpu_fold.cc"
#include <hwy/foreach_target.h>  // Compiles this file once for each instruction set. Must precede highway.h.

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace winnow::reduction::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Tuning.
constexpr size_t kColumns = 1024;  // Lines that an across fold carries at once.
constexpr size_t kPrefetchBytes = 4096;
constexpr size_t kElementsPerStopCheck = size_t{1} << 19;

/// Gives a step's source as Values, at most kSegment at a time, converting it if it is of another type.
template <class Value>
class Reader {
 public:
  Reader(const Step& step, const StopCheck& stop) : step_(step), stop_(stop) {}

  HWY_INLINE const Value* read(int64_t first, size_t count) {
    if ((unchecked_ += count) >= kElementsPerStopCheck) {
      unchecked_ = 0;
      throw_if_stopped(stop_);
    }
    if (step_.source != nullptr) return static_cast<const Value*>(step_.source) + first;
    if constexpr (std::is_arithmetic_v<Value>) {
      if (step_.job.dtype == kDTypeOf<Value>) return static_cast<const Value*>(step_.job.input) + first;
      convert(first, count);
    }
    return converted_.data();
  }

 private:
  HWY_NOINLINE void convert(int64_t first, size_t count) {
    const auto from = [&]<class T>(T) HWY_ATTR {
      if (step_.job.dtype != kDTypeOf<T>) return;
      const T* elements = static_cast<const T*>(step_.job.input) + first;
      for (size_t i = 0; i < count; ++i) converted_[i] = static_cast<Value>(widen(elements[i]));
    };
    if constexpr (std::is_same_v<Value, float>) {
      from(Float16());
      from(BFloat16());
    } else if constexpr (std::is_same_v<Value, int64_t>) {
      from(int32_t());
      from(uint8_t());
      from(int8_t());
    }
  }

  const Step& step_;
  const StopCheck& stop_;
  size_t unchecked_ = 0;
  alignas(64) std::array<Value, kSegment> converted_;
};

/// The hardware prefetcher stops at the end of each page.
HWY_INLINE void prefetch(const void* here, size_t distance, size_t bytes) {
  for (size_t line = 0; line < bytes; line += 64) {
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(here) + distance + line));
  }
}

template <class R>
typename R::Partial fold_segment(const R reducer, const typename R::Value* values, uint32_t first, uint32_t count,
                                 std::optional<typename R::Value>& /*leader*/) {
  std::array<typename R::Partial, kLanes> lanes;
  lanes.fill(R::none());
  uint32_t at = 0;
  for (; at + kLanes <= count; at += kLanes) {
    const typename R::Value* row = values + at;
    prefetch(row, kPrefetchBytes, kLanes * sizeof(*row));
    for (uint32_t lane = 0; lane < kLanes; ++lane)
      lanes[lane] = reducer.take(lanes[lane], row[lane], first + at + lane);
  }
  const typename R::Value* rest = values + at;
  for (uint32_t lane = 0; lane < count - at; ++lane)
    lanes[lane] = reducer.take(lanes[lane], rest[lane], first + at + lane);

  std::array<typename R::Partial, kLanes / 4> fours;
  for (size_t i = 0; i < fours.size(); ++i) fours[i] = combine_four<R>(&lanes[4 * i]);
  for (size_t half = fours.size() / 2; half > 0; half /= 2) {
    for (size_t i = 0; i < half; ++i) fours[i] = R::combine(fours[i], fours[i + half]);
  }
  return fours[0];
}

/// Order does not matter to an extreme. So find the value first, and its place only if it beats `leader`, the best
/// that the line's earlier segments have had.
template <class W>
Ranked<W> fold_segment(const Extreme<W> reducer, const W* values, uint32_t first, uint32_t count,
                       std::optional<W>& leader) {
  const hn::ScalableTag<W> d;
  const auto width = static_cast<uint32_t>(hn::Lanes(d));
  const uint32_t vectored = count / (4 * width) * (4 * width);
  Ranked<W> best = Extreme<W>::none();
  uint32_t from = 0;
  if (vectored > 0) {
    const auto pick = [least = reducer.flip != 0](auto a, auto b)
                          HWY_ATTR { return least ? hn::Min(a, b) : hn::Max(a, b); };
    auto extreme = hn::LoadU(d, values);
    auto total = hn::Zero(d);  // NaN if there is one, and also, harmlessly, if +inf meets -inf.
    // Reading four quarters side by side keeps more of memory busy than one stream can.
    const uint32_t quarter = vectored / 4;
    for (uint32_t at = 0; at < quarter; at += width) {
      const auto load = [&](uint32_t which) HWY_ATTR {
        prefetch(values + which * quarter + at, kSegment * sizeof(W), sizeof(W) * width);
        return hn::LoadU(d, values + which * quarter + at);
      };
      const auto v0 = load(0);
      const auto v1 = load(1);
      const auto v2 = load(2);
      const auto v3 = load(3);
      extreme = pick(extreme, pick(pick(v0, v1), pick(v2, v3)));
      if constexpr (std::is_floating_point_v<W>) total = hn::Add(total, hn::Add(hn::Add(v0, v1), hn::Add(v2, v3)));
    }
    if (hn::AllTrue(d, hn::Eq(total, total))) {
      if (!leader || !hn::AllTrue(d, hn::Eq(pick(extreme, hn::Set(d, *leader)), hn::Set(d, *leader)))) {
        // Not MaxOfLanes, whose portable form never gives an infinity.
        std::array<W, hn::MaxLanes(d)> lanes;
        hn::StoreU(extreme, d, lanes.data());
        const auto [least, most] = std::minmax_element(lanes.begin(), lanes.begin() + width);
        leader = reducer.flip != 0 ? *least : *most;
        const auto winner = hn::Set(d, *leader);
        for (uint32_t at = 0; at < vectored; at += width) {  // Bounded, since the caller may have overwritten it.
          const intptr_t lane = hn::FindFirstTrue(d, hn::Eq(hn::LoadU(d, values + at), winner));
          if (lane < 0) continue;
          best = reducer.take(best, values[at + lane], first + at + static_cast<uint32_t>(lane));
          break;
        }
      }
      from = vectored;
    }
  }
  for (uint32_t at = from; at < count; ++at) best = reducer.take(best, values[at], first + at);
  return best;
}

template <class R>
void fold_along(const Step& step, Reader<typename R::Value>& reader) {
  for (int64_t line = 0; line < step.job.outer; ++line) {
    const R reducer(step.job, line);
    std::optional<typename R::Value> leader;
    for (uint32_t part = 0; part < step.parts; ++part) {
      const uint32_t first = part * step.segment();
      const uint32_t count = std::min(step.segment(), step.length - first);
      const auto partial = fold_segment(reducer, reader.read(line * step.length + first, count), first, count, leader);
      deliver<R>(step, line * step.parts + part, partial);
    }
  }
}

/// Contiguous lines of at most kShortLine, one after another.
template <class R>
void fold_short_lines(const Step& step, Reader<typename R::Value>& reader) {
  for (int64_t line = 0; line < step.job.outer; ++line) {
    const R reducer(step.job, line);
    const typename R::Value* values = reader.read(line * step.length, step.length);
    typename R::Partial partial = R::none();
    for (uint32_t i = 0; i < step.length; ++i) partial = reducer.take(partial, values[i], i);
    deliver<R>(step, line, partial);
  }
}

/// Each slab of [length, inner] is seen as rows of `parts * inner` columns, and a column is a part.
template <class R>
void fold_across(const Step& step, Reader<typename R::Value>& reader) {
  const int64_t inner = step.job.inner;
  const int64_t width = step.parts * inner;
  const int64_t slab = step.length * inner;
  std::array<R, kColumns> reducers;
  std::array<typename R::Partial, kColumns> partials;
  std::array<uint32_t, kColumns> parts;
  for (int64_t outer = 0; outer < step.job.outer; ++outer) {
    for (int64_t left = 0; left < width; left += kColumns) {
      const int64_t columns = std::min<int64_t>(kColumns, width - left);
      for (int64_t column = 0, part = left / inner, within = left % inner; column < columns; ++column) {
        reducers[column] = R(step.job, outer * inner + within);
        partials[column] = R::none();
        parts[column] = static_cast<uint32_t>(part);
        if (++within == inner) within = 0, ++part;
      }
      uint32_t row_index = 0;
      for (int64_t first = left; first < slab; first += width, row_index += step.parts) {
        const int64_t count = std::min(columns, slab - first);
        const typename R::Value* values = reader.read(outer * slab + first, count);
        for (int64_t i = 0; i < count; ++i)
          partials[i] = reducers[i].take(partials[i], values[i], row_index + parts[i]);
      }
      for (int64_t column = 0; column < columns; ++column)
        deliver<R>(step, outer * width + left + column, partials[column]);
    }
  }
}

template <class R>
void fold_with(const Step& step, const StopCheck& stop) {
  Reader<typename R::Value> reader(step, stop);
  if (step.is_along()) return fold_along<R>(step, reader);
  return step.job.inner == 1 ? fold_short_lines<R>(step, reader) : fold_across<R>(step, reader);
}

template <class R>
void fold(const Step& step, const StopCheck& stop) {
  return step.source == nullptr ? fold_with<R>(step, stop) : fold_with<OfPartials<R>>(step, stop);
}

template <class W>
void normalize(const Step& step, const StopCheck& stop) {
  using Real = RealOf<W>;
  const Job& job = step.job;
  Reader<W> reader(step, stop);
  std::array<ExpSum<W>, kColumns> terms;
  std::array<Normalizer<Real>, kColumns> scales;
  for (int64_t outer = 0; outer < job.outer; ++outer) {
    for (int64_t left = 0; left < job.inner; left += kColumns) {
      const int64_t columns = std::min<int64_t>(kColumns, job.inner - left);
      for (int64_t i = 0; i < columns; ++i) {
        terms[i] = ExpSum<W>(job, outer * job.inner + left + i);
        scales[i] = Normalizer<Real>(job.exp_sums[outer * job.inner + left + i]);
      }
      // A vector is either a stretch of one line, or one element from each of many.
      for (int64_t index = 0; index < job.length; index += job.inner == 1 ? kSegment : 1) {
        const int64_t first = (outer * job.length + index) * job.inner + left;
        const int64_t count = job.inner == 1 ? std::min<int64_t>(kSegment, job.length - index) : columns;
        const W* values = reader.read(first, count);
        Real* out = static_cast<Real*>(job.values) + first;
        if (job.inner == 1) {
          for (int64_t i = 0; i < count; ++i) out[i] = scales[0](terms[0].term(values[i]));
        } else {
          for (int64_t i = 0; i < count; ++i) out[i] = scales[i](terms[i].term(values[i]));
        }
      }
    }
  }
}

void run_step(const Step& step, const StopCheck& stop) {
  with_work_type(work_for(step.job.dtype), [&]<class W>(W) HWY_ATTR {
    switch (step.kind) {
      case Kind::kSum: return fold<Sum<W>>(step, stop);
      case Kind::kExtreme: return fold<Extreme<W>>(step, stop);
      case Kind::kExpSum: return fold<ExpSum<W>>(step, stop);
      default: return normalize<W>(step, stop);
    }
  });
}

}  // namespace winnow::reduction::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace winnow::reduction {

HWY_EXPORT(run_step);

void run_on_cpu(const Step& step, const StopCheck& stop) { HWY_DYNAMIC_DISPATCH(run_step)(step, stop); }

}  // namespace winnow::reduction
#endif
