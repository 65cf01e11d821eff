// Only a candidate can become a detection or an error, and an anchor is a candidate only if one of its scores is above
// the lowest threshold or is NaN. So every test here is "not at or below".

#include "sift.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "winnow/internal/head_map.h"

namespace winnow::remote {
namespace {

using decoding::HeadMap, decoding::Level, decoding::Plane, decoding::Scoring;

/// A head below this size takes less time to send than to sift.
constexpr size_t kLeastPayingBytes = size_t{64} << 10;

/// Anchors are tested this many at a time, so that the loops vectorize within the cache.
constexpr uint32_t kBlock = 512;

/// An anchor cannot matter if each of its scores, times its objectness and less its background, is at most `bound`.
struct ScoreFilter {
  std::vector<std::pair<uint32_t, uint32_t>> score_channels{};  ///< Half-open ranges of channels.
  std::optional<uint32_t> objectness{};
  std::optional<uint32_t> background{};
  float bound = 0;
};

/// The filter's bound is not finite if no anchor can be ruled out.
ScoreFilter filter_for(const HeadMap& map, const DetectOptions& resolved) {
  float floor = *resolved.nms.score_threshold;
  for (const ClassThresholds& own : resolved.nms.per_class)
    floor = std::min(floor, own.score_threshold.value_or(floor));
  const decoding::Columns& columns = map.columns;
  ScoreFilter filter{.score_channels = {{columns.first_class, columns.first_class + columns.classes}},
                     .bound = std::isfinite(floor) ? decoding::stored_floor(floor, resolved) : NAN};
  if (map.scoring == Scoring::kObjectness) filter.score_channels = {{columns.score, columns.score + 1}};
  if (map.scoring == Scoring::kTimesObjectness) filter.objectness = columns.score;
  if (columns.background == decoding::kNoClass) return filter;
  filter.score_channels = {{0, columns.background}, {columns.background + 1, columns.classes}};
  if (resolved.activation == Activation::kSoftmax) filter.background = columns.background;
  return filter;
}

/// Appends the anchors that may matter, of the block that begins at `first` in its level.
template <class Values>
void sift_block(const Values values, const Level& level, const ScoreFilter& filter, uint32_t first,
                std::vector<int64_t>& kept) {
  const Plane& plane = level.scores;
  const uint32_t count = std::min(kBlock, level.anchors - first);
  std::array<float, kBlock> scale{};
  std::array<float, kBlock> shift{};
  std::array<int32_t, kBlock> matters{};
  for (uint32_t i = 0; i < count; ++i) {
    scale[i] = filter.objectness ? values[plane.index(first + i, *filter.objectness)] : 1;
    shift[i] = filter.background ? values[plane.index(first + i, *filter.background)] : 0;
    matters[i] = std::isfinite(shift[i]) ? 0 : 1;
  }
  const float bound = filter.bound;
  const auto passes = [&](auto score, size_t i) { return scale[i] * values.of(score) - shift[i] <= bound ? 0 : 1; };
  for (const auto& [from, end] : filter.score_channels) {
    if (plane.channel_stride == 1) {
      for (uint32_t i = 0; i < count; ++i) {
        const auto* scores = values.elements + plane.index(first + i, 0);
        int32_t any = 0;
        for (size_t channel = from; channel < end; ++channel) any |= passes(scores[channel], i);
        matters[i] |= any;
      }
    } else {
      for (uint32_t channel = from; channel < end; ++channel) {
        const auto* scores = values.elements + plane.index(first, channel);
        for (size_t i = 0; i < count; ++i) matters[i] |= passes(scores[i], i);
      }
    }
  }
  for (uint32_t i = 0; i < count; ++i) {
    if (matters[i] != 0) kept.push_back(level.first_anchor + first + i);
  }
}

std::vector<int64_t> anchors_that_may_matter(const HeadMap& map, const ScoreFilter& filter, size_t image) {
  std::vector<int64_t> kept;
  for (Level level : map.levels) {
    level.scores.skip_images(image);
    level.scores.with_values([&](const auto& values) {
      for (uint32_t first = 0; first < level.anchors; first += kBlock) sift_block(values, level, filter, first, kept);
    });
  }
  return kept;
}

/// Pads an image's anchors to `count` with copies of one that cannot matter. The others keep their order, which breaks
/// ties.
void pad_anchors(std::vector<int64_t>& kept, size_t count) {
  int64_t filler = 0;
  while (filler < std::ssize(kept) && kept[filler] == filler) ++filler;
  kept.resize(count, filler);
}

void append_row(Plane plane, size_t image, uint32_t anchor, uint32_t channels, std::vector<float>& out) {
  plane.skip_images(image);
  plane.with_values([&](const auto& values) {
    for (uint32_t channel = 0; channel < channels; ++channel) out.push_back(values[plane.index(anchor, channel)]);
  });
}

/// Fills in the tensors of `sifted.anchors`: float32, as the server would make them, with their channels last.
void gather_tensors(const HeadMap& map, const decoding::LayoutRule& rule, Sifted& sifted) {
  const uint32_t prior_numbers = rule.coding == decoding::BoxCoding::kPlain ? 0 : has_cells(rule.coding) ? 3 : 4;
  for (size_t image = 0; image < map.images; ++image) {
    for (const int64_t number : sifted.anchors[image]) {
      const Level& level = *(std::ranges::upper_bound(map.levels, number, {}, &Level::first_anchor) - 1);
      const auto anchor = static_cast<uint32_t>(number - level.first_anchor);
      append_row(level.boxes, image, anchor, map.box_channels, sifted.head);
      if (rule.scores_apart) append_row(level.scores, image, anchor, map.score_channels, sifted.scores);
      if (map.priors.data != nullptr) {
        append_row(map.priors, image, anchor, prior_numbers, sifted.priors);
      } else if (prior_numbers > 0) {
        const uint32_t row = anchor / level.grid_width;
        sifted.priors.insert(sifted.priors.end(),
                             {static_cast<float>(anchor % level.grid_width), static_cast<float>(row), level.stride});
      }
    }
  }
  const auto view = [&](const std::vector<float>& numbers, int64_t channels) {
    return TensorView(numbers, {std::ssize(sifted.anchors), std::ssize(sifted.anchors[0]), channels});
  };
  sifted.input.head = view(sifted.head, map.box_channels);
  if (rule.scores_apart) sifted.input.scores = view(sifted.scores, map.score_channels);
  if (prior_numbers > 0) sifted.input.priors = view(sifted.priors, prior_numbers);
}

}  // namespace

std::optional<Sifted> sift(const DetectInput& input, const DetectOptions& options, bool only_where_it_pays) {
  size_t bytes = 0;
  for_each_tensor(input, [&bytes](const TensorView& tensor) { bytes += tensor.elements.bytes(); });
  if (input.prototypes) bytes -= input.prototypes->elements.bytes();  // Prototypes are never sifted.
  if (bytes < (only_where_it_pays ? kLeastPayingBytes : 1)) return std::nullopt;
  DetectOptions resolved;
  HeadMap map;
  try {
    resolved = decoding::resolved(options);
    map = decoding::map_head(input, resolved);
  } catch (const Error&) {
    return std::nullopt;  // The server says what is wrong.
  }
  const decoding::LayoutRule rule = decoding::rule_of(options.layout);
  const ScoreFilter filter = filter_for(map, resolved);
  if (map.images == 0 || map.warnings != 0 || rule.numbers_images || !std::isfinite(filter.bound)) return std::nullopt;

  // `break_even` anchors in float32 take as many bytes as all anchors do in the head's own type.
  const size_t break_even = map.anchors * std::min(size_of(map.levels[0].scores.dtype), sizeof(float)) / sizeof(float);
  Sifted sifted{{},
                {},
                {},
                {.head = {},
                 .image_sizes = input.image_sizes,
                 .transforms = input.transforms,
                 .tile_offsets = input.tile_offsets,
                 .prototypes = input.prototypes},
                options,
                {}};
  size_t count = 1;
  for (size_t image = 0; image < map.images; ++image) {
    count = std::max(count, sifted.anchors.emplace_back(anchors_that_may_matter(map, filter, image)).size());
    if (only_where_it_pays ? count > break_even / 2 : count >= break_even) return std::nullopt;
  }
  for (std::vector<int64_t>& kept : sifted.anchors) pad_anchors(kept, count);
  gather_tensors(map, rule, sifted);
  sifted.options.quantization.clear();
  if (input.prototypes && is_integer(map.prototypes.plane.dtype))
    sifted.options.quantization = {map.prototypes.plane.quantization};
  sifted.options.strides.clear();
  // Being explicit also keeps the server from doubting the axes of so few anchors.
  sifted.options.channels_last = true;
  return sifted;
}

Outcome<DetectReply> with_original_anchors(Outcome<DetectReply> outcome, const SentAnchors& anchors) {
  const auto was_sent = [&anchors](int64_t image, int64_t anchor) {
    return image >= 0 && image < std::ssize(anchors) && anchor >= 0 && anchor < std::ssize(anchors[image]);
  };
  if (!outcome.ok()) {
    const auto& [image, anchor, option, cause] = outcome.error().details();
    if (!image || !anchor || !was_sent(*image, *anchor)) return outcome;
    return Error(outcome.error().code(), cause)
        .about(option)
        .in_row("anchor", anchors[*image][*anchor])
        .in_frame("image", *image);
  }
  std::vector<Detections>& images = outcome.value().images;
  for (int64_t image = 0; image < std::ssize(images); ++image) {
    Detections& found = images[image];
    for (size_t i = 0; i < found.indices.size(); ++i) {
      const int64_t source = i < found.tiles.size() ? found.tiles[i] : image;
      if (!was_sent(source, found.indices[i]))
        return Error(Code::kInternal, "the server's reply has an anchor that was not sent");
      found.indices[i] = anchors[source][found.indices[i]];
    }
  }
  return outcome;
}

}  // namespace winnow::remote
