// The kernel matrix: in place of the kernel of phases, for a few small frames with plain options.
//
// There the time goes to blocks hearing of each other, nearly a microsecond a step. Here that happens twice. A frame's
// first blocks load a chunk each. The next compare a few rows each, their "members", with all: that gives the members'
// ranks, and a bit for each better box that would suppress them. A last block decides in shared memory.

#include "nms/cuda_launch.h"
#include "nms/cuda_rank.cuh"

namespace winnow::suppression {
namespace {

constexpr uint32_t kWords = kMatrixRows / kWarp;
constexpr uint32_t kQuads = kWords / 4;
constexpr uint32_t kMembersPerFrame = 8;  // So that any batch has at most 128 blocks that compare.
static_assert(kMembersPerFrame * Plan::kInlineFrames <= kWarp);

WINNOW_SHARED uint32_t members_each(const Plan& plan) { return kMembersPerFrame * plan.frame_count; }
WINNOW_SHARED uint32_t loaders_each(const Plan& plan) { return chunks_for(plan.extent.most_rows); }
WINNOW_SHARED uint32_t comparers_each(const Plan& plan) { return divide_up(plan.extent.most_rows, members_each(plan)); }

struct Member {
  Box box;
  Criterion criterion;
  int64_t label;
  uint64_t key;
};

union Shared {
  Member members[kWarp];
  struct {
    alignas(16) uint32_t news[2][kWords];  ///< Who has just been kept, and who has just gone.
    uint32_t kept_rows[kMatrixRows];       ///< By rank, or kNone.
    uint32_t warp_counts[kWords];
  };
};

/// Bit b of word w of a row says that row `32 * w + b` would suppress it. These are its words from `4 * quad` on.
__device__ uint4& matrix_words(const Task& task, uint32_t row, uint32_t quad) {
  return reinterpret_cast<uint4*>(task.matrix())[quad * kMatrixRows + row];
}

__device__ uint32_t* ranks(const Task& task) { return task.matrix() + kWords * kMatrixRows; }

template <class Rule>
__device__ void load(const Task& task) {
  const uint32_t row = task.item();
  if (threadIdx.x >= kChunk) return;
  const uint64_t key = load_strip<Rule>(task, row);
  if (row < task.rows()) task.keys(0)[row] = key, ranks(task)[row] = 0;
}

/// A thread a row.
template <class Rule>
__device__ void compare(const Task& task, Shared& shared) {
  const uint32_t first = task.index * members_each(task.plan);
  if (first >= task.rows()) return;
  const uint32_t count = lesser(members_each(task.plan), task.rows() - first);
  const uint32_t row = lesser(threadIdx.x, task.rows() - 1);
  const Box box = task.loaded_boxes()[row];
  const Tag tag = task.loaded_tags()[row];
  const uint64_t key = task.keys(0)[row] | (row == threadIdx.x ? 0 : UINT64_MAX);
  const Criterion criterion = criterion_of(box, tag.iou_threshold);
  const bool is_member = threadIdx.x - first < count;
  const bool is_safe = key >> 32 == kNone || !is_at_risk(criterion);
  if (is_member) shared.members[row - first] = {box, is_safe ? Criterion{1, INFINITY, 0} : criterion, tag.label, key};
  const bool may_divide = __syncthreads_or(is_member && !is_safe && !is_well_scaled(criterion)) != 0;

  uint32_t better_rows = 0;
  uint32_t rivals = 0;
  const auto meet = [&](uint32_t i, auto suppresses) {
    const Member& member = shared.members[i];
    const uint32_t better = ballot(key < member.key);
    const uint32_t hits = ballot(suppresses(member, (key < member.key) & (tag.label == member.label)));
    if (lane() == i) better_rows = better, rivals = hits;
  };
  const Rule rule(task.frame.input.metric, task.is_rotated() ? task.loaded_shapes() : nullptr);
  if (rule.is_plain() && !may_divide) {
#pragma unroll kMembersPerFrame
    for (uint32_t i = 0; i < count; ++i) {
      meet(i, [&](const Member& member, bool is_rival) {
        return is_rival & exceeds_without_division(overlap(box, criterion.area, member.box, member.criterion.area),
                                                   member.criterion);
      });
    }
  } else {
#pragma unroll 1
    for (uint32_t i = 0; i < count; ++i) {
      meet(i, [&](const Member& member, bool is_rival) {
        return is_rival && member.criterion.threshold < 1 &&
               rule.suppresses(box, row, member.box, first + i, member.criterion);
      });
    }
  }
  if (lane() >= count) return;
  atomicAdd(&ranks(task)[first + lane()], __popc(better_rows));
  reinterpret_cast<uint32_t*>(&matrix_words(task, first + lane(), warp() / 4))[warp() % 4] = rivals;
}

/// A box is kept once all its rivals are gone, and gone once one is kept. Returns whether this thread's is kept.
__device__ bool decide(uint4 (&rivals)[kQuads], bool gone, Shared& shared) {
  const auto has_any = [](const uint4& words) { return (words.x | words.y | words.z | words.w) != 0; };
  uint32_t standing = 0;  // A bit for each quad with a rival that is not gone.
#pragma unroll
  for (uint32_t quad = 0; quad < kQuads; ++quad) standing |= has_any(rivals[quad]) ? 1U << quad : 0;
  bool kept = !gone && standing == 0;
  bool is_told = false;
  // Only a box that has just been kept can make one go, and the other way round. So rounds take turns at telling.
  for (bool tells_kept = true;; tells_kept = !tells_kept) {
    uint32_t* const news = shared.news[tells_kept ? 0 : 1];
    const bool tells = !is_told && (tells_kept ? kept : gone);
    is_told |= tells;
    const uint32_t here = ballot(tells);
    if (lane() == 0) news[warp()] = here;
    if (__syncthreads_and(kept || gone) != 0) return kept;
    const uint32_t words_with_news = ballot(lane() < blockDim.x / kWarp && news[lane()] != 0);
    if (kept || gone) continue;
#pragma unroll
    for (uint32_t quad = 0; quad < kQuads; ++quad) {
      if ((words_with_news >> 4 * quad & 15) == 0) continue;
      const auto [x, y, z, w] = reinterpret_cast<const uint4*>(news)[quad];
      uint4& own = rivals[quad];
      if (tells_kept) {
        gone |= has_any({own.x & x, own.y & y, own.z & z, own.w & w});
      } else {
        own = {own.x & ~x, own.y & ~y, own.z & ~z, own.w & ~w};
        if (!has_any(own)) standing &= ~(1U << quad);
      }
    }
    kept = standing == 0;
  }
}

/// A thread a row, and then a thread a rank.
__device__ void resolve(const Task& task, Shared& shared) {
  const uint32_t row = threadIdx.x;
  const bool exists = row < task.rows();
  const uint32_t words = divide_up(task.rows(), kWarp);
  const uint32_t rank = exists ? ranks(task)[row] : row;
  const StripCensus strip = lane() < words ? task.censuses()[lane()] : StripCensus{{0, 0, kNone}, {}};
  uint4 rivals[kQuads];
#pragma unroll
  for (uint32_t quad = 0; quad < kQuads; ++quad)
    rivals[quad] = exists && 4 * quad < words ? matrix_words(task, row, quad) : uint4{};
  const Census census = warp_total(strip.census);

  const bool is_kept = decide(rivals, rank >= census.ranked(task.frame.max_candidates), shared);
  shared.kept_rows[rank] = is_kept ? row : kNone;
  __syncthreads();
  const uint32_t kept_row = shared.kept_rows[threadIdx.x];
  const uint32_t here = ballot(kept_row != kNone);
  if (lane() == 0) shared.warp_counts[warp()] = __popc(here);
  __syncthreads();
  const uint32_t in_warp = lane() < blockDim.x / kWarp ? shared.warp_counts[lane()] : 0;
  const uint32_t place = warp_sum(lane() < warp() ? in_warp : 0) + __popc(here & lanes_before());
  if (kept_row != kNone && place < task.frame.max_output) task.frame.indices[place] = kept_row;
  if (warp() != 0) return;
  const uint32_t standing = warp_sum(in_warp);
  const Doubts doubts = warp_total(strip.doubts);
  if (lane() != 0) return;
  task.frame.write_summary(census, standing, false);
  task.frame.summary->warnings = doubts.warnings(census.candidates);
}

template <class Rule>
__global__ void __launch_bounds__(kMatrixRows) matrix(const __grid_constant__ Plan plan) {
  __shared__ Shared shared;
  const uint32_t frame = blockIdx.x % plan.frame_count;
  const uint32_t index = blockIdx.x / plan.frame_count;
  const uint32_t loaders = loaders_each(plan);
  const auto task = [&](uint32_t own) {
    return Task{plan, plan.inline_frames[frame], plan.scratch.frames[frame], own, 0, false};
  };
  if (index < loaders) {
    load<Rule>(task(index));
  } else if (index < loaders + comparers_each(plan)) {
    await_tasks(*plan.signals.progress, loaders * plan.frame_count);
    compare<Rule>(task(index - loaders), shared);
  } else {
    await_tasks(*plan.signals.progress, index * plan.frame_count);
    resolve(task(0), shared);
  }
  __syncthreads();
  if (threadIdx.x == 0) count_task(plan.signals, gridDim.x);
}

}  // namespace

cudaError_t launch_matrix(const Plan& plan, cudaStream_t stream) {
  // Whole sets of four words, which are read together.
  const uint32_t threads = divide_up(greater(plan.extent.most_rows, 1U), 4 * kWarp) * 4 * kWarp;
  return launch_kernel(plan.features.needs_any_overlap ? matrix<AnyOverlap> : matrix<UprightIou>,
                       (loaders_each(plan) + comparers_each(plan) + 1) * plan.frame_count, threads, stream, plan);
}

}  // namespace winnow::suppression
