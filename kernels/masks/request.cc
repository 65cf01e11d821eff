#include "masks/request.h"

#include <algorithm>

namespace winnow::masking {
namespace {

/// A limit on an image's sides bounds the scratch of a row, and the RLE of a column.
constexpr int32_t kLongestSide = 1 << 20;

Axis axis_of(double gain, double pad, int32_t pixels, int32_t network_pixels, uint32_t cells) {
  constexpr double kSlack = 1e-6;  // An edge that is a cell's but for rounding does not touch the next.
  const double scale = 1.0 * cells / network_pixels;
  const double first = std::clamp(std::floor(pad * scale + kSlack), 0.0, cells - 1.0);
  const double last = std::clamp(std::ceil((pixels * gain + pad) * scale - kSlack) - 1, first, cells - 1.0);
  return {gain, pad, scale, static_cast<uint32_t>(first), static_cast<uint32_t>(last), pixels};
}

}  // namespace

std::vector<ImageSize> given_mask_sizes(const decoding::Request& request) {
  const std::vector<ImageSize>& sizes = request.input().image_sizes;
  return sizes.empty() ? std::vector{request.options().network_size.value()} : sizes;
}

std::vector<ImageSize> checked_mask_sizes(const decoding::Request& request) {
  const DetectInput& input = request.input();
  const DetectOptions& options = request.options();
  checked(options.masks.value_or(MaskFormat::kRle), "format of masks");
  if (is_scene(input, options)) throw invalid_argument("a scene has no masks; call detect on its tiles");
  if (!options.network_size) throw invalid_argument("masks need the network's size").about("network_size");
  if (!input.transforms.empty() && input.image_sizes.empty())
    throw invalid_argument("masks with transforms need the image sizes too").about("image_sizes");
  std::vector<ImageSize> sizes = given_mask_sizes(request);
  for (const auto& [width, height] : sizes) {
    if (std::max(width, height) <= kLongestSide) continue;
    throw Error(Code::kResourceExhausted, concat("an image is ", width, " x ", height,
                                                 ", but masks take sides of at most ", kLongestSide, " pixels"));
  }
  if (sizes.size() == 1) sizes.resize(request.shape().images, sizes[0]);
  return sizes;
}

Canvas canvas_of(const decoding::Request& request, size_t image) {
  const ImageSize& size = request.shape().mask_sizes[image];
  const ImageSize& network = *request.options().network_size;
  const auto [gain_x, gain_y, pad_x, pad_y] = request.images_on_host().fit(image, size).transform();
  decoding::Prototypes prototypes = request.prototypes();
  prototypes.plane.skip_images(image);
  return {prototypes, axis_of(gain_x, pad_x, size.width, network.width, prototypes.columns),
          axis_of(gain_y, pad_y, size.height, network.height, prototypes.rows)};
}

void append_coefficients(const decoding::Request& request, size_t image, int64_t anchor, std::vector<float>& out) {
  const decoding::Prototypes& prototypes = request.prototypes();
  const decoding::Plane head = request.head_of(image);
  for (uint32_t i = 0; i < prototypes.count; ++i)
    out.push_back(head.at(static_cast<uint32_t>(anchor), prototypes.first_coefficient + i));
}

size_t dense_bytes(size_t count, const ImageSize& size) {
  constexpr double kMost = 0x1p40;
  if (1.0 * static_cast<double>(count) * size.width * size.height <= kMost) return count * size.width * size.height;
  throw Error(Code::kResourceExhausted, concat(count, " dense masks of ", size.width, " x ", size.height,
                                               " would take over a tebibyte; set masks to rle or crops"))
      .about("masks");
}

}  // namespace winnow::masking
