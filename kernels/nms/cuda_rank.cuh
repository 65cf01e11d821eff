#pragma once

// kLoad, kCensus and kSort: from the caller's rows to boxes in rank order.

#include "nms/cuda_task.cuh"

namespace winnow::suppression {

struct RankShared {
  alignas(16) uint64_t keys[kCountedRows];
  uint32_t below[kChunk / kWarp][kStrip];
  Census census;
  Doubts doubts;
  int level_sum;
};

/// Reads an aligned float32 row in two loads that are in flight together, which matters when rows come over the bus.
__device__ inline RawRow load_raw_row(const Input& input, uint32_t row) {
  if (input.boxes.dtype == DType::kFloat32 && input.scores.dtype == DType::kFloat32 && input.coordinate_stride == 1) {
    const float* first = static_cast<const float*>(input.boxes.data) + row * input.boxes.stride;
    if (reinterpret_cast<uintptr_t>(first) % sizeof(float4) == 0) {
      const float score = static_cast<const float*>(input.scores.data)[row * input.scores.stride];
      const float4 all = *reinterpret_cast<const float4*>(first);
      return {{all.x, all.y, all.z, all.w}, score};
    }
  }
  return read_raw_row(input, row);
}

/// Whether the frame is so small that each rank is quickest found by counting, with no sort.
__device__ inline bool ranks_by_counting(const Task& task) {
  return task.sorts_by_strip && task.rows() <= kCountedRows;
}

/// Writes the chunk's keys as the first pass of the sort wants them. Threads past the frame's end must bring keys that
/// sort last.
__device__ inline void write_run(const Task& task, uint64_t key, RankShared& shared) {
  const uint32_t place = ranks_by_counting(task) ? task.item() : task.index * kChunk + rank_in_block(key, shared.keys);
  if (place < task.rows()) task.keys(0)[place] = key;
}

__device__ inline Census warp_total(const Census& part) {
  const uint32_t refusal = ballot(part.refusal != kNone) == 0
                               ? kNone
                               : warp_fold(part.refusal, [](uint32_t a, uint32_t b) { return lesser(a, b); });
  return {warp_sum(part.candidates), warp_sum(part.dropped), refusal};
}

__device__ inline Doubts warp_total(const Doubts& part) {
  if (ballot((part.coarse | part.overturning) != 0) == 0) return {};
  return {warp_sum(part.coarse), warp_sum(part.overturning)};
}

/// Each lane of a warp reads one row. Writes the rows of a strip and its census. Returns the lane's sort key.
template <class Rule>
__device__ uint64_t load_strip(const Task& task, uint32_t index) {
  Row row{.fate = Fate::kFiltered};
  if (index < task.rows()) {
    const Input& input = task.frame.input;
    row = Rule::read(input, index, load_raw_row(input, index), task.loaded_shapes() + index);
    task.loaded_boxes()[index] = row.box;
    task.loaded_tags()[index] = {row.label, row.iou_threshold, index};
  }
  const uint32_t refusal = row.fate == Fate::kRefused ? refusal_of(index, row.fault) : kNone;
  Doubts doubts{};
  doubts.count(row);
  const StripCensus strip{warp_total(Census{row.fate == Fate::kCandidate, row.fate == Fate::kDropped, refusal}),
                          warp_total(doubts)};
  if (lane() == 0 && index < task.rows()) task.censuses()[index / kStrip] = strip;
  return row.fate == Fate::kCandidate ? sort_key(row.score, index) : uint64_t{kNone} << 32 | index;
}

template <class Rule>
__device__ void load_chunk(const Task& task, RankShared& shared) {
  const uint32_t index = task.item();
  const uint64_t key = load_strip<Rule>(task, index);
  if (index < task.rows()) {
    const NmsMethod method = task.frame.input.method;
    if (is_merging(method) || (kMayLink<Rule> && links(method))) task.groups()[index] = {};
    if (task.frame.use_grid) task.buckets()[index] = {0, 0};
    if (task.frame.max_per_class != kNone) task.class_table()[2 * index] = task.class_table()[2 * index + 1] = kNone;
  }
  write_run(task, key, shared);
}

/// The lowest level of the frame's grid, from a sample of its boxes. The whole block must call it.
template <class Rule>
__device__ int lowest_level(const Task& task, int& sum) {
  static_assert(kSampledBoxes == kChunk);
  if (!task.frame.use_grid ||
      !needs_lowest_level(task.rule<Rule>().is_plain() ? task.frame.input.thresholds.usual.iou : 0))
    return 0;
  const uint32_t row = threadIdx.x * (task.rows() / kSampledBoxes + 1);
  const Box box = row < task.rows() ? task.loaded_boxes()[row] : Box{};
  if (threadIdx.x == 0) sum = 0;
  const int count = __syncthreads_count(area(box) > 0);
  if (area(box) > 0) atomicAdd(&sum, level_of(longer_side(box)));
  __syncthreads();
  return mean_level(sum, count);
}

/// Sums the censuses of the frame's strips, and starts its state.
template <class Rule>
__device__ void take_census(const Task& task, RankShared& all_shared) {
  Census& shared = all_shared.census;
  const int level = lowest_level<Rule>(task, all_shared.level_sum);
  if (threadIdx.x == 0) shared = {0, 0, kNone}, all_shared.doubts = {};
  Census share{0, 0, kNone};
  Doubts doubts{};
#pragma unroll 4
  for (uint32_t strip = threadIdx.x; strip * kStrip < task.rows(); strip += kChunk) {
    const auto [census, own] = task.censuses()[strip];
    share = {share.candidates + census.candidates, share.dropped + census.dropped,
             lesser(share.refusal, census.refusal)};
    doubts = {doubts.coarse + own.coarse, doubts.overturning + own.overturning};
  }
  share = warp_total(share);
  doubts = warp_total(doubts);
  __syncthreads();
  if (lane() == 0) {
    atomicAdd(&shared.candidates, share.candidates);
    atomicAdd(&shared.dropped, share.dropped);
    atomicMin(&shared.refusal, share.refusal);
    atomicAdd(&all_shared.doubts.coarse, doubts.coarse);
    atomicAdd(&all_shared.doubts.overturning, doubts.overturning);
  }
  __syncthreads();
  if (threadIdx.x != 0) return;
  task.frame.summary->warnings = all_shared.doubts.warnings(shared.candidates);
  task.state = {.census = shared, .ranked = shared.ranked(task.frame.max_candidates), .lowest_level = level};
}

/// Where this thread's `key` goes when its run is merged with the next few.
__device__ inline uint32_t place_in_group(const Task& task, uint64_t key) {
  uint32_t run = kChunk;
  for (uint32_t pass = 0; pass < task.pass; ++pass) run *= task.frame.sorting.ways;
  const auto group =
      static_cast<uint32_t>(lesser(uint64_t{run} * task.frame.sorting.ways, uint64_t{task.chunks()} * kChunk));
  const uint32_t first = task.index * kChunk / group * group;
  return first + count_below<4>(task.keys(task.pass) + first, lesser(group, task.rows() - first), run, key);
}

/// Where `key` goes in the whole frame. Every warp holds the same 32 keys, and counts a share of the frame against
/// them.
__device__ inline uint32_t place_in_frame(const Task& task, uint64_t key, RankShared& shared) {
  constexpr uint32_t kWarps = kChunk / kWarp;
  const uint64_t* keys = task.keys(0);
  uint32_t below = 0;
  if (ranks_by_counting(task)) {
    constexpr uint32_t kEach = kCountedRows / kChunk;
    const uint32_t share = task.chunks() * kWarp;
    uint64_t* mine = shared.keys + warp() * kEach * kWarp;
    // No load depends on a branch, so that all are in flight together.
    uint64_t others[kEach];
#pragma unroll
    for (uint32_t i = 0; i < kEach; ++i) others[i] = keys[lesser(i * kChunk + threadIdx.x, task.rows() - 1)];
#pragma unroll
    for (uint32_t i = 0; i < kEach; ++i)
      mine[i * kWarp + lane()] = others[i] | (i * kChunk + threadIdx.x < task.rows() ? 0 : UINT64_MAX);
    __syncwarp();
#pragma unroll 8
    for (uint32_t i = 0; i < share / 2; ++i) {
      const ulonglong2 two = reinterpret_cast<const ulonglong2*>(mine)[i];
      below += (two.x < key ? 1 : 0) + (two.y < key ? 1 : 0);
    }
  } else {
    const uint32_t first = lesser(task.chunks() * warp() / kWarps * kChunk, task.rows());
    const uint32_t end = lesser(task.chunks() * (warp() + 1) / kWarps * kChunk, task.rows());
    below = count_below<5>(keys + first, end - first, kChunk, key);
  }
  shared.below[warp()][lane()] = below;
  __syncthreads();
  uint32_t place = 0;
#pragma unroll
  for (uint32_t other = 0; other < kWarps; ++other) place += shared.below[other][lane()];
  return place;
}

/// With `by_class` the keys are those of kKeyByClass, and stay keys to the end.
template <class Rule>
__device__ void sort_pass(const Task& task, bool by_class, RankShared& shared) {
  if (task.pass >= task.sort_passes() || (by_class && task.frame.max_per_class == kNone)) return;
  const bool by_strip = task.sorts_by_strip;

  const uint32_t first = task.index * (by_strip ? kStrip : kChunk);
  if (first >= task.rows()) return;

  const uint32_t at = first + (by_strip ? lane() : threadIdx.x);
  const uint64_t key = task.keys(task.pass)[lesser(at, task.rows() - 1)];
  const bool delivers = at < task.rows() && (!by_strip || warp() == 0);
  const bool moves_box = delivers && !by_class && task.pass + 1 == task.sort_passes();
  // Only the keys of kKeyByGroup are not in the order of their rows.
  const uint32_t row = !kMayLink<Rule> && ranks_by_counting(task) ? at : static_cast<uint32_t>(key);
  const Box box = moves_box ? task.loaded_boxes()[row] : Box{};
  const Tag tag = moves_box ? task.loaded_tags()[row] : Tag{};

  const uint32_t place = by_strip ? place_in_frame(task, key, shared) : place_in_group(task, key);
  if (moves_box) {
    task.boxes()[place] = box;
    task.tags()[place] = tag;
    if (Rule::kMayRotate && task.is_rotated()) task.shapes()[place] = task.loaded_shapes()[row];
    if (task.plan.features.gives_boxes) task.scores()[place] = score_in_key(key);
    task.verdicts()[place] = is_inert(box) ? Verdict::kHarmless : Verdict::kUndecided;
    if (kMayLink<Rule> && links(task.frame.input.method)) task.keepers()[place] = place;
  }
  if (delivers && (!moves_box || kMayLink<Rule>)) task.keys(task.pass + 1)[place] = key;
}

}  // namespace winnow::suppression
