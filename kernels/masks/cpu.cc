#include "masks/cpu.h"

#include <algorithm>

#include "cpu/threads.h"

namespace winnow::masking {
namespace {

/// Keeps its buffers from one mask to the next.
class Painter {
 public:
  Painter(const decoding::Request& request, const StopCheck& stop) : meter(stop), request_(request) {}

  const uint32_t* bands(const Canvas& canvas, size_t image, int64_t anchor, const Window& window) {
    coefficients_.clear();
    append_coefficients(request_, image, anchor, coefficients_);
    meter.spend(8 * coefficients_.size());
    paint(canvas, coefficients_.data(), window, bands_, meter);
    return bands_.data();
  }

  StopMeter meter;

 private:
  const decoding::Request& request_;
  std::vector<float> coefficients_;
  std::vector<uint32_t> bands_;
};

}  // namespace

void add_masks(CpuContext& context, const decoding::Request& request, std::span<Detections> images,
               const std::function<void(const MaskLoad&)>& admit, const StopCheck& stop) {
  MaskWriter writer(request, images, admit, false);
  const auto paint_image = [&](size_t image, CpuContext& /*own*/, const StopCheck& own_stop) {
    Painter painter(request, own_stop);
    const auto bands_of = [&](size_t row) {
      return painter.bands(writer.canvas(image), image, images[image].indices[row], writer.window(image, row));
    };
    writer.write(image, bands_of, painter.meter);
  };
  for_each_item(context, images.size(), stop, paint_image, admit != nullptr);
}

void add_padded_masks(const decoding::Request& request, size_t image, const PaddedOutputs& outputs,
                      const PaddedShape& shape, const StopCheck& stop) {
  const Canvas canvas = canvas_of(request, image);
  const size_t first = image * shape.max_output;
  std::fill_n(outputs.masks + first * canvas.area(), shape.max_output * canvas.area(), 0);
  Painter painter(request, stop);
  const size_t stride = canvas.x.pixels;
  for (size_t row = first; row < first + outputs.counts[image]; ++row) {
    const Window window = canvas.window_of(outputs.boxes + 4 * row);
    if (window.width == 0) continue;
    unpack(painter.bands(canvas, image, outputs.indices[row], window), window,
           outputs.masks + row * canvas.area() + window.y * stride + window.x, stride, painter.meter);
  }
}

}  // namespace winnow::masking
