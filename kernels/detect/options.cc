#include "detect/options.h"

#include <algorithm>
#include <cmath>

#include "detect/source_image.h"
#include "winnow/internal/layout.h"
#include "winnow/kernels/nms.h"

namespace winnow::decoding {
namespace {

void check_fits_nms(const DetectOptions& options) {
  const NmsOptions& nms = options.nms;
  if (nms.return_keeper) throw invalid_option("return_keeper", " is for Nms; Detect gives each detection's anchor");
  if (!*options.suppress && nms.method != NmsMethod::kGreedy)
    throw invalid_option("method", " ", to_string(nms.method), " makes no sense unless suppress is true");
  if (!options.class_agnostic) return;
  if (nms.max_per_class) throw invalid_option("max_per_class", " makes no sense with class_agnostic");
  if (std::any_of(nms.per_class.begin(), nms.per_class.end(),
                  [](const auto& own) { return own.iou_threshold.has_value(); }))
    throw invalid_argument("an iou_threshold per class makes no sense with class_agnostic").about("per_class");
  if (is_soft(nms.method) && !nms.per_class.empty())
    throw invalid_argument("a score_threshold per class makes no sense with class_agnostic and a soft method")
        .about("per_class");
}

void check_count(size_t count, const char* what, size_t images) {
  if (count != 1 && count != images)
    throw invalid_argument("there are ", count, " ", what, " for ", images,
                           " images; give one for each, or one for all");
}

void check_transforms(const std::vector<Transform>& transforms, const DetectOptions& options, size_t images) {
  check_count(transforms.size(), "transforms", images);
  if (options.resize != rule_of(options.layout).resize)
    throw invalid_option("resize", " makes no sense with transforms, which take its place");
  if (options.normalized && !options.network_size)
    throw invalid_argument("transforms of normalized coordinates need the network's size").about("network_size");
  for (size_t i = 0; i < transforms.size(); ++i) {
    const auto [gain_x, gain_y, pad_x, pad_y] = transforms[i];
    if (!(gain_x > 0 && gain_y > 0 && std::isfinite(gain_x + gain_y) && std::isfinite(pad_x + pad_y)))
      throw invalid_argument("transform ", i, " must have positive gains, and finite gains and pads")
          .about("transforms");
    if (options.nms.box_format == BoxFormat::kCxcywha && gain_x != gain_y)
      throw invalid_argument("transform ", i, " has unequal gains, which would not leave rotated boxes rectangles")
          .about("transforms");
  }
}

void check_resize(const std::vector<ImageSize>& sizes, const DetectOptions& options) {
  if (!options.network_size && !options.normalized)
    throw invalid_argument("image sizes need the network's size too, unless the coordinates are normalized")
        .about("network_size");
  if (options.nms.box_format != BoxFormat::kCxcywha) return;
  for (const ImageSize& size : sizes) {
    if (!options.network_size && size.width != size.height)
      throw invalid_argument(
          "normalized rotated boxes need the network's size, since stretching them to the image would not leave "
          "rectangles")
          .about("network_size");
    if (!Fit(options.network_size.value_or(size), size, options.resize).keeps_angles())
      throw invalid_option("resize", " stretch makes no sense with rotated boxes, which it would not leave rectangles");
  }
}

}  // namespace

DetectOptions checked_options(const DetectOptions& given) {
  DetectOptions options = resolved(given);
  check_fits_nms(options);
  check(options.nms);
  if (options.objectness_only && options.multi_label)
    throw invalid_option("multi_label", " makes no sense with objectness_only, which gives an anchor one score");
  const std::vector<float>& weights = options.delta_weights;
  const auto is_weight = [](float weight) { return weight > 0 && std::isfinite(weight); };
  if (!weights.empty() && (weights.size() != 4 || !std::ranges::all_of(weights, is_weight)))
    throw invalid_option("delta_weights", " must be four positive, finite numbers");
  return options;
}

void check_source_images(const DetectInput& input, const std::optional<ArrayView>& late_sizes,
                         const DetectOptions& options, size_t images) {
  const std::vector<ImageSize>& sizes = input.image_sizes;
  if (!input.transforms.empty()) check_transforms(input.transforms, options, images);
  if (sizes.empty() && !late_sizes) return;
  if (late_sizes) {
    checked(late_sizes->dtype, "dtype of the image sizes");
    if (!sizes.empty()) throw invalid_argument("the image sizes are given twice");
    if (late_sizes->size % 2 != 0)
      throw invalid_argument("the image sizes have ", late_sizes->size, " numbers, which is not 2 an image");
  }
  check_count(late_sizes ? late_sizes->size / 2 : sizes.size(), "image sizes", images);
  for (size_t i = 0; i < sizes.size(); ++i) {
    const auto [width, height] = sizes[i];
    if (width < 1 || height < 1)
      throw invalid_argument("the size of image ", i, " is ", width, " x ", height, ", but both must be positive");
  }
  if (input.transforms.empty()) check_resize(sizes, options);
}

}  // namespace winnow::decoding
