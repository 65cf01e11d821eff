#pragma once

// The frames of an unsized plan that are small and have plain options. They skip the phases: one block of the call's
// last kernel answers each whole, in shared memory, where no step waits for another block.
//
// A thread has a row throughout, and only the kept boxes are sorted. Each box finds its rivals, the better boxes that
// would suppress it if they were kept, and all are then decided in rounds.

#include "nms/cuda_rank.cuh"

namespace winnow::suppression {
namespace small {

inline constexpr uint32_t kWords = kSmallRows / kWarp;  ///< A word has a bit for each row of a warp.
inline constexpr uint32_t kBins = kWarp;
inline constexpr uint32_t kLabelBins = 16;  ///< More would pass 48 KiB of shared memory.

struct Shared {
  Frame frame;
  uint32_t refusal;
  uint32_t least_edges[4];  ///< Of the candidates' `edges_of`, as ascending keys.
  Box boxes[kSmallRows];
  int64_t labels[kSmallRows];
  uint32_t score_keys[kSmallRows];  ///< The high half of a sort key; kNone for a row that is no candidate.
  union {
    uint32_t reached[kWords][4][kBins];  ///< For each edge and bin: the rows whose edge is in that bin or a lower one.
    alignas(16) uint64_t kept_keys[kSmallRows + 1];
  };
  uint32_t labelled[kWords][kLabelBins];  ///< The rows whose label is in each bin.
  uint32_t states[2][2][kWords];          ///< In alternate rounds: who is kept, and who is gone.
};

/// With the far edges negated, so that for each a lower number means a larger box.
__device__ inline void edges_of(const Box& box, float (&edges)[4]) {
  edges[0] = box.x1, edges[1] = box.y1, edges[2] = -box.x2, edges[3] = -box.y2;
}

struct alignas(8) RivalWord {
  uint32_t word, bits;
};

class SmallFrame {
 public:
  /// `rivals` has room for kWords. It is kept apart, or its changing index would push all members out of registers.
  __device__ SmallFrame(Shared& shared, RivalWord* rivals)
      : shared_(shared), frame_(shared.frame), words_(divide_up(frame_.input.rows, kWarp)), rivals_(rivals) {}

  __device__ void answer() {
    const Census census = load();
    if (census.ranked(frame_.max_candidates) < census.candidates) cut_to(census.ranked(frame_.max_candidates));
    index_edges();
    if (takes_part_ && is_at_risk(criterion_)) {
      is_well_scaled(criterion_)
          ? find_rivals([this](Overlap both) { return exceeds_without_division(both, criterion_); })
          : find_rivals([this](Overlap both) { return exceeds_by_division(both, criterion_); });
    }
    const uint32_t survivors = emit(decide());
    if (threadIdx.x == 0) frame_.write_summary(census, survivors, false);
  }

 private:
  __device__ uint32_t label_bin() const { return static_cast<uint32_t>(label_) % kLabelBins; }

  __device__ Census load() {
    const Input& input = frame_.input;
    Row row{.fate = Fate::kFiltered};
    if (threadIdx.x < input.rows) row = UprightIou::read(input, threadIdx.x, load_raw_row(input, threadIdx.x), nullptr);
    takes_part_ = row.fate == Fate::kCandidate;
    key_ = takes_part_ ? sort_key(row.score, threadIdx.x) : UINT64_MAX;
    criterion_ = criterion_of(row.box, row.iou_threshold);
    shared_.boxes[threadIdx.x] = box_ = row.box;
    shared_.labels[threadIdx.x] = label_ = row.label;
    shared_.score_keys[threadIdx.x] = key_ >> 32;
    if (row.fate == Fate::kRefused) atomicMin(&shared_.refusal, refusal_of(threadIdx.x, row.fault));
    float edges[4];
    edges_of(box_, edges);
#pragma unroll
    for (uint32_t edge = 0; edge < 4; ++edge) {
      const float least = warp_least(takes_part_ ? edges[edge] : INFINITY);
      if (lane() == 0) atomicMin(&shared_.least_edges[edge], ascending_key(least));
    }
    const auto candidates = static_cast<uint32_t>(__syncthreads_count(takes_part_));
    const auto dropped = static_cast<uint32_t>(__syncthreads_count(row.fate == Fate::kDropped));
    const auto coarse = static_cast<uint32_t>(may_round(input) ? __syncthreads_count(takes_part_ && row.is_coarse) : 0);
    if (threadIdx.x == 0) frame_.summary->warnings = Doubts{coarse, 0}.warnings(candidates);
    return {candidates, dropped, shared_.refusal};
  }

  __device__ bool is_beaten_by(uint32_t row) const { return (uint64_t{shared_.score_keys[row]} << 32 | row) < key_; }

  __device__ void cut_to(uint32_t most) {
    uint32_t rank = 0;
#pragma unroll 4
    for (uint32_t row = 0; row < frame_.input.rows; ++row) rank += is_beaten_by(row) ? 1 : 0;
    takes_part_ &= rank < most;
  }

  /// The bin of a value of `edges_of`. It never decreases as the value grows, which is all that pruning asks of it.
  __device__ uint32_t bin_of(uint32_t edge, float value) const {
    const float origin = float_of_key(shared_.least_edges[edge]);
    const float extent = -float_of_key(shared_.least_edges[edge ^ 2]) - origin;
    return static_cast<uint32_t>(__saturatef((value - origin) * __fdividef(1, greater(extent, 1e-30F))) *
                                 (kBins - 0.5F));
  }

  __device__ void index_edges() {
    float edges[4];
    edges_of(box_, edges);
    auto& reached = shared_.reached[warp()];
#pragma unroll
    for (uint32_t edge = 0; edge < 4; ++edge) reached[edge][lane()] = 0;
    if (lane() < kLabelBins) shared_.labelled[warp()][lane()] = 0;
    __syncwarp();
    if (takes_part_) {
#pragma unroll
      for (uint32_t edge = 0; edge < 4; ++edge) atomicOr(&reached[edge][bin_of(edge, edges[edge])], 1U << lane());
      atomicOr(&shared_.labelled[warp()][label_bin()], 1U << lane());
    }
    __syncwarp();
#pragma unroll
    for (uint32_t edge = 0; edge < 4; ++edge)
      reached[edge][lane()] = warp_scan(reached[edge][lane()], [](uint32_t a, uint32_t b) { return a | b; });
    __syncthreads();
  }

  /// A rival must have this box's label, and reach so far into it from every side, and not much beyond it. Seven
  /// lookups tell which of 32 rows may. `exceeds` is one of the tests of overlap.h.
  template <class Exceeds>
  __device__ void find_rivals(Exceeds exceeds) {
    const EdgeRanges x = edge_ranges(box_.x1, box_.x2, least_iou_share(criterion_));
    const EdgeRanges y = edge_ranges(box_.y1, box_.y2, least_iou_share(criterion_));
    const uint32_t bins[4] = {bin_of(0, x.low_edge.to), bin_of(1, y.low_edge.to), bin_of(2, -x.high_edge.from),
                              bin_of(3, -y.high_edge.from)};
    const uint32_t too_left = bin_of(0, x.low_edge.from);  // Rows in the bins below these are too large.
    const uint32_t too_low = bin_of(3, -y.high_edge.to);
    const auto near_in = [&](uint32_t word) {
      const auto& reached = shared_.reached[word];
      const uint32_t too_large =
          (too_left > 0 ? reached[0][too_left - 1] : 0) | (too_low > 0 ? reached[3][too_low - 1] : 0);
      return ~too_large & reached[0][bins[0]] & reached[1][bins[1]] & reached[2][bins[2]] & reached[3][bins[3]] &
             shared_.labelled[word][label_bin()];
    };
    const auto bit_if_rival = [&](uint32_t word, uint32_t bit) {
      const uint32_t row = word * kWarp + bit;
      const Box better = shared_.boxes[row];
      const bool overlaps = exceeds(overlap(better, area(better), box_, criterion_.area));
      return (is_beaten_by(row) & (shared_.labels[row] == label_) & overlaps ? 1U : 0U) << bit;
    };
    // First the words that have any, so that the threads of a warp do not wait for each other in every word.
    uint32_t words = 0;
#pragma unroll 4
    for (uint32_t word = 0; word < words_; ++word) words |= near_in(word) != 0 ? 1U << word : 0;
    uint32_t word = 0;
    uint32_t rivals = 0;
    for (uint32_t near = 0; (near | words) != 0;) {
      if (near == 0) {
        word = lowest_bit(words);
        words &= words - 1;
        near = near_in(word);
      }
      // The first row and the last, which may be the same: two tests take little longer than one.
      const uint32_t first = lowest_bit(near);
      const uint32_t last = kWarp - 1 - __clz(static_cast<int>(near));
      rivals |= bit_if_rival(word, first) | bit_if_rival(word, last);
      near &= ~(1U << first | 1U << last);
      if (near == 0 && rivals != 0) {
        rivals_[rival_words_++] = {word, rivals};
        rivals = 0;
      }
    }
  }

  /// A box is kept once all its rivals are gone, and gone once one is kept. Returns the words of those kept.
  __device__ const uint32_t* decide() {
    bool gone = !takes_part_;
    is_kept_ = takes_part_ && rival_words_ == 0;
    for (uint32_t round = 0;; ++round) {
      uint32_t* const all_kept = shared_.states[round % 2][0];
      uint32_t* const all_gone = shared_.states[round % 2][1];
      const uint32_t kept_here = ballot(is_kept_);
      const uint32_t gone_here = ballot(gone);
      if (lane() == 0) all_kept[warp()] = kept_here, all_gone[warp()] = gone_here;
      if (__syncthreads_and(is_kept_ || gone) != 0) return all_kept;
      if (is_kept_ || gone) continue;
      uint32_t live_rivals = 0;
      for (uint32_t i = 0; i < rival_words_; ++i) {
        const auto [word, bits] = rivals_[i];
        gone |= (bits & all_kept[word]) != 0;
        live_rivals |= bits & ~all_gone[word];
      }
      is_kept_ = !gone && live_rivals == 0;
    }
  }

  /// Writes the answer. Each thread finds one kept box's place by counting the better ones. Returns how many were kept.
  __device__ uint32_t emit(const uint32_t* kept) {
    const uint32_t in_word = lane() < words_ ? __popc(kept[lane()]) : 0;
    const uint32_t count = warp_sum(in_word);
    const uint32_t before = warp_sum(lane() < warp() ? in_word : 0) + __popc(kept[warp()] & lanes_before());
    if (is_kept_) shared_.kept_keys[before] = key_;
    if (threadIdx.x == 0) shared_.kept_keys[count] = UINT64_MAX;
    __syncthreads();
    if (threadIdx.x >= count) return count;

    const uint64_t key = shared_.kept_keys[threadIdx.x];
    uint32_t place = 0;
#pragma unroll 4
    for (uint32_t i = 0; i < divide_up(count, 2U); ++i) {
      const ulonglong2 two = reinterpret_cast<const ulonglong2*>(shared_.kept_keys)[i];
      place += (two.x < key ? 1 : 0) + (two.y < key ? 1 : 0);
    }
    if (place >= frame_.max_output) return count;
    const auto row = static_cast<uint32_t>(key);
    frame_.indices[place] = row;
    if (frame_.boxes == nullptr) return count;
    frame_.scores[place] = score_in_key(key);
    write_box(shared_.boxes[row], frame_.input.format, frame_.boxes + size_t{4} * place);
    return count;
  }

  Shared& shared_;
  const Frame& frame_;
  const uint32_t words_;
  Box box_{};
  Criterion criterion_{};
  int64_t label_ = 0;
  uint64_t key_ = 0;
  bool takes_part_ = false;
  bool is_kept_ = false;
  uint32_t rival_words_ = 0;
  RivalWord* const rivals_;
};

}  // namespace small

/// For a whole block of kSmallRows threads, after the phases. Answers the frame if they did not, and in either case is
/// a barrier for the caller. Returns how many threads stay on: whole warps, and at least `least_threads`. Any other
/// must end at once, since barriers wait only for running warps.
__device__ inline uint32_t answer_small_frame(const Frame& entry, uint32_t least_threads) {
  __shared__ small::Shared shared;
  if (threadIdx.x == 0) shared.refusal = kNone;
  if (threadIdx.x < 4) shared.least_edges[threadIdx.x] = kNone;
  copy_in_block(entry, shared.frame, kSmallRows / 2);
  __syncthreads();
  if (shared.frame.first_chunk != kNone) return kSmallRows;
  const uint32_t threads = greater(divide_up(shared.frame.input.rows, kWarp) * kWarp, least_threads);
  if (threadIdx.x >= threads) return threads;
  small::RivalWord rivals[small::kWords];
  small::SmallFrame(shared, rivals).answer();
  __syncthreads();
  return threads;
}

}  // namespace winnow::suppression
