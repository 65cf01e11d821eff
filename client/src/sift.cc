// Only a candidate can become a detection or an error, and an anchor is a candidate only if one of its scores is above
// the lowest threshold or is NaN. So every test here is "not at or below".

#include "sift.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "winnow/element.h"

namespace winnow::remote {
namespace {

/// A smaller head is sent sooner than it is sifted.
constexpr size_t kLeastPayingBytes = size_t{64} << 10;

/// Anchors are tested this many at a time, so that the loops vectorize within the cache.
constexpr int64_t kBlock = 512;

/// A tensor as [images, anchors, channels], whichever way its axes lie.
struct Rows {
  Rows(const TensorView& tensor, bool last)
      : elements(tensor.elements),
        channels_last(last),
        images(tensor.shape[0]),
        anchors(tensor.shape[last ? 1 : 2]),
        channels(tensor.shape[last ? 2 : 1]) {}

  int64_t index(int64_t image, int64_t anchor, int64_t channel) const {
    return image * anchors * channels + (channels_last ? anchor * channels + channel : channel * anchors + anchor);
  }

  ArrayView elements;
  bool channels_last;
  int64_t images, anchors, channels;
};

/// An anchor cannot matter if each of its scores, times its objectness and less its background, is at most `bound`.
struct Sieve {
  std::vector<std::pair<int64_t, int64_t>> score_channels{};  ///< Each from a first to an end.
  std::optional<int64_t> objectness{};
  std::optional<int64_t> background{};
  float bound = 0;
};

bool holds_floats(const TensorView& tensor) {
  const DType dtype = tensor.elements.dtype;
  if (tensor.shape.size() != 3 || to_string(dtype).empty() || is_integer(dtype)) return false;
  // The server's own limits, past which its error would name the shape. They also keep the product in range.
  const auto [low, high] = std::minmax(tensor.shape[1], tensor.shape[2]);
  if (low < 1 || low > (1 << 20) || high > (1 << 28) || tensor.shape[0] < 1) return false;
  const auto per_image = static_cast<size_t>(low * high);
  return tensor.elements.size % per_image == 0 &&
         tensor.elements.size / per_image == static_cast<size_t>(tensor.shape[0]);
}

std::optional<float> bound_of(const DetectOptions& options) {
  float floor = options.nms.score_threshold.value_or(kDetectScoreThreshold);
  for (const ClassThresholds& own : options.nms.per_class) floor = std::min(floor, own.score_threshold.value_or(floor));
  if (!std::isfinite(floor)) return std::nullopt;
  if (options.activation == Activation::kNone) return floor;
  // A softmax is at most the sigmoid of a class's logit less the background's.
  if (floor < 1e-30F || (options.activation != Activation::kSigmoid && !options.background_class)) return std::nullopt;
  const double lowered = 0.999 * std::min(floor, 1.0F);  // To allow for rounding.
  return static_cast<float>(std::log(lowered / (1 - lowered)));
}

/// Gives nothing unless the shape plainly fits: the server's refusal would name the sifted one.
std::optional<Sieve> sieve_for(const Rows& rows, const DetectOptions& options) {
  const LayoutColumns columns = columns_of(options.layout);
  const bool apart = options.layout == Layout::kBoxesScores;
  const bool one_score = options.layout == Layout::kEndToEnd;
  const int64_t room = rows.channels - columns.before_classes - columns.after_extras;
  const int64_t classes = one_score ? 1 : options.class_count.value_or(room);
  const bool may_have_extras = one_score ? options.return_extras : !apart;
  const bool axes_are_certain = apart || options.class_count || options.channels_last;
  const std::optional<float> bound = bound_of(options);
  if (!bound || rows.channels > (1 << 20) || classes < 1 || classes > room || (classes < room && !may_have_extras) ||
      (classes > rows.anchors && !axes_are_certain)) {
    return std::nullopt;
  }

  const int64_t first = one_score ? columns.before_classes - 1 : columns.before_classes;
  Sieve sieve{.score_channels = {{first, first + classes}}, .bound = *bound};
  if (options.layout == Layout::kYolov5) sieve.objectness = first - 1;
  if (!options.background_class) return sieve;
  if (!apart || classes == 1 || *options.background_class < -classes || *options.background_class >= classes)
    return std::nullopt;
  const int64_t background = (*options.background_class + classes) % classes;
  sieve.score_channels = {{0, background}, {background + 1, classes}};
  if (options.activation == Activation::kSoftmax) sieve.background = background;
  return sieve;
}

/// Appends the anchors that may matter, of the block that begins at `first`.
template <class Element>
void sift_block(const Element* elements, const Rows& rows, const Sieve& sieve, int64_t image, int64_t first,
                std::vector<int64_t>& kept) {
  const int64_t count = std::min(kBlock, rows.anchors - first);
  const auto number = [](Element element) { return static_cast<float>(widen(element)); };
  std::array<float, kBlock> scale{};
  std::array<float, kBlock> shift{};
  std::array<int32_t, kBlock> matters{};
  for (int64_t i = 0; i < count; ++i) {
    scale[i] = sieve.objectness ? number(elements[rows.index(image, first + i, *sieve.objectness)]) : 1;
    shift[i] = sieve.background ? number(elements[rows.index(image, first + i, *sieve.background)]) : 0;
    matters[i] = std::isfinite(shift[i]) ? 0 : 1;
  }
  const float bound = sieve.bound;
  const auto passes = [&](Element score, int64_t i) { return scale[i] * number(score) - shift[i] <= bound ? 0 : 1; };
  for (const auto& [from, end] : sieve.score_channels) {
    if (rows.channels_last) {
      for (int64_t i = 0; i < count; ++i) {
        const Element* scores = elements + rows.index(image, first + i, 0);
        int32_t any = 0;
        for (int64_t channel = from; channel < end; ++channel) any |= passes(scores[channel], i);
        matters[i] |= any;
      }
    } else {
      for (int64_t channel = from; channel < end; ++channel) {
        const Element* scores = elements + rows.index(image, first, channel);
        for (int64_t i = 0; i < count; ++i) matters[i] |= passes(scores[i], i);
      }
    }
  }
  for (int64_t i = 0; i < count; ++i) {
    if (matters[i] != 0) kept.push_back(first + i);
  }
}

std::vector<int64_t> anchors_that_may_matter(const Rows& rows, const Sieve& sieve, int64_t image) {
  std::vector<int64_t> kept;
  with_floats(rows.elements.data, rows.elements.dtype, [&](const auto* elements) {
    for (int64_t first = 0; first < rows.anchors; first += kBlock)
      sift_block(elements, rows, sieve, image, first, kept);
  });
  return kept;
}

/// The anchors keep their order, which breaks ties. An image with too few gets copies of one that cannot matter.
void fill_up(std::vector<int64_t>& kept, size_t count) {
  int64_t filler = 0;
  while (filler < std::ssize(kept) && kept[filler] == filler) ++filler;
  kept.resize(count, filler);
}

/// With its channels last.
Tensor take(const Rows& rows, const SentAnchors& anchors) {
  Tensor out{rows.elements.dtype, {rows.images, std::ssize(anchors[0]), rows.channels}, {}};
  out.data.resize(element_count(out.shape) * size_of(out.dtype));
  with_floats(rows.elements.data, out.dtype, [&]<class Element>(const Element* elements) {
    auto* next = reinterpret_cast<Element*>(out.data.data());
    for (int64_t image = 0; image < rows.images; ++image) {
      for (const int64_t anchor : anchors[image]) {
        for (int64_t channel = 0; channel < rows.channels; ++channel)
          *next++ = elements[rows.index(image, anchor, channel)];
      }
    }
  });
  return out;
}

}  // namespace

std::optional<Sifted> sift(const DetectInput& input, const DetectOptions& options, bool only_where_it_pays) {
  const TensorView& scores = input.scores ? *input.scores : input.head;
  if (to_string(options.layout).empty() || (options.layout == Layout::kBoxesScores) != input.scores.has_value() ||
      !holds_floats(input.head) || !holds_floats(scores) ||
      (only_where_it_pays && scores.elements.bytes() < kLeastPayingBytes)) {
    return std::nullopt;
  }
  const Rows rows(scores, options.channels_last.value_or(columns_of(options.layout).channels_last));
  const auto box_numbers = static_cast<int64_t>(numbers_per_box(options.nms.box_format));
  if (input.scores && input.head.shape != Shape{rows.images, rows.anchors, box_numbers}) return std::nullopt;
  const std::optional<Sieve> sieve = sieve_for(rows, options);
  if (!sieve) return std::nullopt;

  SentAnchors anchors;
  size_t count = 1;
  for (int64_t image = 0; image < rows.images; ++image) {
    count = std::max(count, anchors.emplace_back(anchors_that_may_matter(rows, *sieve, image)).size());
    if (static_cast<int64_t>(count) > (only_where_it_pays ? rows.anchors / 2 : rows.anchors - 1)) return std::nullopt;
  }
  for (std::vector<int64_t>& kept : anchors) fill_up(kept, count);

  Sifted sifted{take(input.scores ? Rows(input.head, true) : rows, anchors), std::nullopt, options, {}};
  if (input.scores) sifted.scores = take(rows, anchors);
  sifted.options.channels_last =
      true;  // Being explicit also keeps the server from doubting the axes of so few anchors.
  sifted.anchors = std::move(anchors);
  return sifted;
}

Outcome<DetectReply> as_of_whole_head(Outcome<DetectReply> outcome, const SentAnchors& anchors) {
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
    for (int64_t& anchor : images[image].indices) {
      if (!was_sent(image, anchor)) return Error(Code::kInternal, "the server's reply has an anchor that was not sent");
      anchor = anchors[image][anchor];
    }
  }
  return outcome;
}

}  // namespace winnow::remote
