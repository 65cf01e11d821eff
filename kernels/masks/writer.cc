#include "masks/writer.h"

#include <algorithm>
#include <array>
#include <utility>

namespace winnow::masking {
namespace {

/// What a detection and its mask take besides pixels or runs.
constexpr size_t kBytesPerMask = 64;
constexpr size_t kRleBytesUntold = size_t{1} << 20;
/// The CPU's rows of samples and of logits.
constexpr size_t kScratchBytesPerColumn = 24;

/// COCO's string: the lengths of the runs of 0 and of 1 in turn, down the columns of the whole image.
class RleWriter {
 public:
  explicit RleWriter(std::string& text) : text_(text) {}

  /// The pixel at `place` differs from the one before. Two edges at one place, where a run goes on into the next
  /// column, cancel.
  void add_edge(int64_t place) {
    if (place == held_) {
      held_ = kNone;
      return;
    }
    if (held_ != kNone) end_run(held_);
    held_ = place;
  }

  void finish(int64_t pixels) {
    if (held_ != kNone) end_run(held_);
    if (start_ < pixels) end_run(pixels);
  }

 private:
  static constexpr int64_t kNone = -1;

  /// From the fourth on, a length is written as its difference from the last of its colour. A character holds five
  /// bits, lowest first, and a sixth that says whether more follow.
  void end_run(int64_t place) {
    const int64_t length = place - std::exchange(start_, place);
    const int64_t earlier = std::exchange(last_lengths_[runs_ % 2], length);
    int64_t left = runs_++ > 2 ? length - earlier : length;
    for (; left < -16 || left > 15; left >>= 5) text_.push_back(static_cast<char>('0' + 32 + (left & 31)));
    text_.push_back(static_cast<char>('0' + (left & 31)));
  }

  std::string& text_;
  int64_t held_ = kNone;
  int64_t start_ = 0;
  size_t runs_ = 0;
  std::array<int64_t, 2> last_lengths_{};
};

/// `column_done` is called after each.
template <class Done>
void write_rle(const uint32_t* bands, const Window& window, const Canvas& canvas, std::string& text, Done column_done) {
  RleWriter writer(text);
  for (int32_t column = 0; column < window.width; ++column) {
    int64_t place = int64_t{window.x + column} * canvas.y.pixels + window.y;
    uint32_t above = 0;
    for (size_t at = column; at < words_of(window); at += window.width, place += kBandRows) {
      const uint32_t word = bands[at];
      for (uint32_t edges = word ^ (word << 1 | above); edges != 0; edges &= edges - 1)
        writer.add_edge(place + lowest_bit(edges));
      above = word >> (kBandRows - 1);
    }
    if (above != 0) writer.add_edge(place);
    column_done();
  }
  writer.finish(static_cast<int64_t>(canvas.area()));
}

size_t area_of(const Window& window) { return static_cast<size_t>(window.width) * window.height; }

}  // namespace

void unpack(const uint32_t* bands, const Window& window, uint8_t* first_pixel, size_t stride, StopMeter& meter) {
  const size_t width = window.width;
  for (int32_t row = 0; row < window.height; ++row) {
    const uint32_t* __restrict words = bands + row / kBandRows * width;
    uint8_t* __restrict pixels = first_pixel + row * stride;
    for (size_t column = 0; column < width; ++column) pixels[column] = words[column] >> row % kBandRows & 1;
    meter.spend(width);
  }
}

MaskWriter::MaskWriter(const decoding::Request& request, std::span<Detections> images,
                       const std::function<void(const MaskLoad&)>& admit, bool holds_all_bands)
    : images_(images), admit_(admit), format_(request.options().masks.value_or(MaskFormat::kRle)) {
  constexpr size_t kMostPixels = size_t{1} << 40;  // So that no sum overflows.
  std::vector<size_t> bytes(images.size());
  for (size_t image = 0; image < images.size(); ++image) {
    canvases_.push_back(canvas_of(request, image));
    for (size_t row = 0; row < images[image].size(); ++row) {
      const Window own = window(image, row);
      load_.pixels += words_of(own) * kBandRows;
      if (load_.pixels > kMostPixels)
        throw Error(Code::kResourceExhausted, concat("the masks have more than ", kMostPixels, " pixels"));
      if (format_ == MaskFormat::kCrops) bytes[image] += area_of(own);
      const size_t band_bytes = words_of(own) * sizeof(uint32_t);
      load_.scratch_bytes = holds_all_bands
                                ? load_.scratch_bytes + band_bytes + request.prototypes().count * sizeof(float)
                                : std::max(load_.scratch_bytes, band_bytes + own.width * kScratchBytesPerColumn);
    }
    if (format_ == MaskFormat::kDense)
      bytes[image] = dense_bytes(images[image].size(), request.shape().mask_sizes[image]);
    load_.result_bytes += bytes[image] + images[image].size() * kBytesPerMask;
  }
  tell();
  try {
    for (size_t image = 0; image < images.size(); ++image) {
      images[image].masks = {format_, canvas(image).x.pixels, canvas(image).y.pixels};
      images[image].masks->pixels.resize(bytes[image]);
    }
  } catch (const std::bad_alloc&) {
    throw Error(Code::kResourceExhausted,
                concat("out of memory for ", load_.result_bytes, " bytes of masks; rle takes less"))
        .about("masks");
  }
}

void MaskWriter::tell() const {
  if (admit_) admit_(load_);
}

void MaskWriter::write(const std::function<const uint32_t*(size_t, size_t)>& bands_of, StopMeter& meter) {
  size_t told = load_.result_bytes;
  for (size_t image = 0; image < images_.size(); ++image) {
    Masks& masks = *images_[image].masks;
    uint8_t* next = masks.pixels.data();
    for (size_t row = 0; row < images_[image].size(); ++row) {
      const Window own = window(image, row);
      const uint32_t* bands = bands_of(image, row);
      if (format_ == MaskFormat::kRle) {
        std::string& text = masks.rle.emplace_back();
        write_rle(bands, own, canvas(image), text, [&, before = load_.result_bytes] {
          meter.spend(own.height);
          load_.result_bytes = before + text.size();
          if (load_.result_bytes >= told + kRleBytesUntold) told = load_.result_bytes, tell();
        });
      } else if (format_ == MaskFormat::kCrops) {
        masks.windows.push_back(own);
        unpack(bands, own, std::exchange(next, next + area_of(own)), own.width, meter);
      } else {
        const size_t stride = masks.image_width;
        uint8_t* mask = std::exchange(next, next + canvas(image).area());
        if (own.width > 0) unpack(bands, own, mask + own.y * stride + own.x, stride, meter);
      }
    }
  }
}

}  // namespace winnow::masking
