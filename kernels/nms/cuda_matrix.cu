// The kernel `matrix`: in place of the kernel of phases, for a few small frames with plain options.
//
// The kernel of phases spends nearly a microsecond between phases, as blocks wait for each other. This one has two such
// waits. A frame's first blocks load a chunk each. The next compare a few rows each, their "members", with all: that
// gives the members' ranks, and a bit for each better box that would suppress them. A last block decides in shared
// memory.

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
    alignas(16) uint32_t states[2][kWords];  ///< Who is kept, and who is gone.
    uint32_t kept_rows[kMatrixRows];         ///< By rank, or kNone.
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

/// Each thread compares its row with the block's members.
template <class Rule>
__device__ void compare(const Task& task, Shared& shared) {
  const uint32_t first = task.index * members_each(task.plan);
  if (first >= task.rows()) return;
  const uint32_t count = lesser(members_each(task.plan), task.rows() - first);
  const uint32_t row = lesser(threadIdx.x, task.rows() - 1);
  const Box box = task.loaded_boxes()[row];
  const Tag tag = task.loaded_tags()[row];
  const uint64_t key = task.keys(0)[row] | (row == threadIdx.x ? 0 : UINT64_MAX);
  if (threadIdx.x - first < count)
    shared.members[row - first] = {box, criterion_of(box, tag.iou_threshold), tag.label, key};
  __syncthreads();

  const Rule rule(task.frame.input.metric, task.is_rotated() ? task.loaded_shapes() : nullptr);
  uint32_t better_rows = 0;
  uint32_t rivals = 0;
#pragma unroll(Rule::kMayRotate ? 1 : kMembersPerFrame)
  for (uint32_t i = 0; i < count; ++i) {
    const Member& member = shared.members[i];
    const uint32_t better = ballot(key < member.key);
    const bool may_suppress = (key < member.key) & (tag.label == member.label) & (member.key >> 32 != kNone);
    // The usual test costs less than a branch around it.
    const bool tests = may_suppress || !Rule::kMayRotate;
    const uint32_t hits =
        ballot(tests && may_suppress & rule.suppresses(box, row, member.box, first + i, member.criterion));
    if (lane() == i) better_rows = better, rivals = hits;
  }
  if (lane() >= count) return;
  atomicAdd(&ranks(task)[first + lane()], __popc(better_rows));
  reinterpret_cast<uint32_t*>(&matrix_words(task, first + lane(), warp() / 4))[warp() % 4] = rivals;
}

/// A box is kept once all its rivals are gone, and gone once one is kept. Returns whether this thread's is kept.
__device__ bool decide(const uint4 (&rivals)[kQuads], bool gone, Shared& shared) {
  const auto any = [&rivals](const uint32_t* states, uint32_t flip) {
    uint32_t found = 0;
#pragma unroll
    for (uint32_t quad = 0; quad < kQuads; ++quad) {
      const uint4 own = rivals[quad];
      const uint4 all = reinterpret_cast<const uint4*>(states)[quad];
      found |=
          (own.x & (all.x ^ flip)) | (own.y & (all.y ^ flip)) | (own.z & (all.z ^ flip)) | (own.w & (all.w ^ flip));
    }
    return found != 0;
  };
  uint32_t all_rivals = 0;
#pragma unroll
  for (const uint4& own : rivals) all_rivals |= own.x | own.y | own.z | own.w;
  bool kept = !gone && all_rivals == 0;
  // Only a box that has just been kept can make one go, and the other way round. So rounds take turns.
  for (uint32_t round = 0;; ++round) {
    uint32_t* const states = shared.states[round % 2];
    const uint32_t here = ballot(round % 2 == 0 ? kept : gone);
    if (lane() == 0) states[warp()] = here;
    if (__syncthreads_and(kept || gone) != 0) return kept;
    if (kept || gone) continue;
    if (round % 2 == 0) {
      gone = any(states, 0);
    } else {
      kept = !any(states, kAllLanes);
    }
  }
}

/// Decides with a thread for each row, and then writes the answer with a thread for each rank.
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
  const uint32_t survivors = warp_sum(in_warp);
  const Doubts doubts = warp_total(strip.doubts);
  if (lane() != 0) return;
  task.frame.write_summary(census, survivors, false);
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
