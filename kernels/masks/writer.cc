#include "masks/writer.h"

#include <algorithm>
#include <utility>

#include "masks/rle.h"

namespace winnow::masking {
namespace {

/// What a detection and its mask take besides pixels or runs.
constexpr size_t kBytesPerMask = 64;
constexpr size_t kRleBytesPerAdmission = size_t{1} << 20;
/// The CPU's rows of samples and of logits.
constexpr size_t kScratchBytesPerColumn = 24;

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
      const size_t held = 2 * usual_rle_words(own) * sizeof(uint32_t) + request.prototypes().count * sizeof(float);
      load_.scratch_bytes = holds_all_bands
                                ? load_.scratch_bytes + held
                                : std::max(load_.scratch_bytes, band_bytes + own.width * kScratchBytesPerColumn);
    }
    if (format_ == MaskFormat::kDense)
      bytes[image] = dense_bytes(images[image].size(), request.shape().mask_sizes[image]);
    load_.result_bytes += bytes[image] + images[image].size() * kBytesPerMask;
  }
  admit_load();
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

void MaskWriter::admit_load() const {
  if (admit_) admit_(load_);
}

void MaskWriter::admit_rle(size_t bytes) {
  if (!admit_) return;
  rle_bytes_ = bytes;
  if (bytes < admitted_rle_bytes_ + kRleBytesPerAdmission) return;
  load_.result_bytes += bytes - std::exchange(admitted_rle_bytes_, bytes);
  admit_load();
}

void MaskWriter::write_rle(std::span<const std::string_view> texts) {
  size_t bytes = 0;
  for (const std::string_view text : texts) bytes += text.size();
  admit_rle(bytes);
  for (Detections& image : images_) {
    image.masks->rle = {texts.begin(), texts.begin() + std::ssize(image.indices)};
    texts = texts.subspan(image.size());
  }
}

void MaskWriter::write(size_t image, const std::function<const uint32_t*(size_t)>& bands_of, StopMeter& meter) {
  Masks& masks = *images_[image].masks;
  uint8_t* next = masks.pixels.data();
  for (size_t row = 0; row < images_[image].size(); ++row) {
    const Window own = window(image, row);
    const uint32_t* bands = bands_of(row);
    if (format_ == MaskFormat::kRle) {
      std::string& text = masks.rle.emplace_back();
      RunEnds ends;
      for (int32_t column = 0; column < rle_columns(own); ++column) {
        const size_t before = text.size();
        for_each_run_end(bands, own, canvas(image), column,
                         [&](int64_t place) { ends.write(place, [&](char each) { text.push_back(each); }); });
        meter.spend(own.height);
        admit_rle(rle_bytes_ + text.size() - before);
      }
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

}  // namespace winnow::masking
