#include "files/files.h"

#include "files/formats.h"
#include "files/input.h"

namespace winnow::files {
namespace {

template <class Parse>
auto read(const std::string& path, const ReadOptions& options, Parse parse) {
  try {
    return parse(load(path, options.max_bytes), options);
  } catch (const Error& error) {
    throw error.within(name_of(path));
  }
}

/// The tensor, if the bytes are not text.
std::optional<Tensor> array_in(std::string_view bytes, const ReadOptions& options) {
  if (is_npy(bytes)) {
    if (options.shape || options.dtype)
      throw invalid_argument("a .npy file has its own shape and dtype; --shape and --dtype are for raw tensors");
    return parse_npy(bytes, options.keeps_int8);
  }
  if (options.shape) return parse_raw(bytes, *options.shape, options.dtype.value_or(DType::kFloat32));
  return std::nullopt;
}

Tensor read_images(const std::string& path, ReadOptions options, size_t rank, const char* expected) {
  options.keeps_int8 = true;
  Tensor images = read_tensor(path, options);
  if (images.shape.size() == rank - 1) images.shape.insert(images.shape.begin(), 1);
  if (images.data.empty() && !(options.may_have_no_rows && images.shape.size() == rank && images.shape[0] == 1))
    throw invalid_argument(name_of(path), ": the shape ", to_string(images.shape), " holds nothing");
  if (images.shape.size() == rank) return images;
  throw invalid_argument(name_of(path), ": the shape is ", to_string(images.shape), ", but ", expected);
}

}  // namespace

NmsFrame Boxes::frame(const Image& image) const {
  const size_t width = numbers_per_box(format);
  NmsFrame out{std::span(boxes).subspan(image.first * width, image.count * width),
               std::span(scores).subspan(image.first, image.count), std::nullopt, image.tiles};
  if (!classes.empty()) out.classes = std::span(classes).subspan(image.first, image.count);
  return out;
}

Boxes parse_boxes(std::string bytes, const ReadOptions& options) {
  if (std::optional<Tensor> array = array_in(bytes, options)) return boxes_in_array(std::move(*array), options);
  Text text = decode(std::move(bytes), options.encoding);
  if (!is_json(text.utf8)) return boxes_in_csv(std::move(text), options);
  if (options.format) throw invalid_argument("this is JSON, and --format is for lines of columns");
  return boxes_in_coco(std::move(text), options);
}

Tensor parse_tensor(std::string bytes, const ReadOptions& options) {
  if (std::optional<Tensor> array = array_in(bytes, options)) return std::move(*array);
  const Text text = decode(std::move(bytes), options.encoding);
  if (is_json(text.utf8)) throw invalid_argument("this is JSON, but a tensor must be .npy, CSV, or raw with --shape");
  return tensor_in_csv(text.utf8, options);
}

Boxes read_boxes(const std::string& path, const ReadOptions& options) { return read(path, options, parse_boxes); }

Tensor read_tensor(const std::string& path, const ReadOptions& options) { return read(path, options, parse_tensor); }

Tensor read_head(const std::string& path, const ReadOptions& options) {
  return read_images(path, options, 3, "a head has three axes, or two for one image");
}

Tensor read_map(const std::string& path, const ReadOptions& options) {
  return read_images(path, options, 4, "a map has four axes, or three for one image");
}

}  // namespace winnow::files
