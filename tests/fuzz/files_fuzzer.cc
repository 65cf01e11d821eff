// Any bytes as a file of boxes and as a tensor. Besides what the sanitizers catch, an accepted file must be consistent,
// and what is written back from it must not read as other boxes.

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <sstream>

#include "files/files.h"

namespace winnow::files {
namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

bool same(std::span<const double> a, std::span<const double> b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](double x, double y) { return x == y || (std::isnan(x) && std::isnan(y)); });
}

std::string written(const Boxes& boxes, bool changed) {
  std::vector<KeptRow> rows;
  for (size_t row = 0; row < boxes.rows.size(); ++row)
    rows.push_back(changed ? KeptRow{row, {{1, 2, 3.5F, 4}}, 0.25F} : KeptRow{row});
  std::ostringstream out;
  boxes.source->write(out, rows);
  return out.str();
}

void try_boxes(const std::string& bytes, const ReadOptions& options) {
  const Boxes boxes = parse_boxes(bytes, options);
  size_t rows = 0;
  for (const Image& image : boxes.images) {
    const NmsFrame frame = boxes.frame(image);
    require(image.first == rows && frame.boxes.size == frame.rows() * numbers_per_box(boxes.format));
    rows += frame.rows();
  }
  require(rows == boxes.scores.size() && rows == boxes.rows.size());
  if (rows == 0) return;
  require(!boxes.source->place_of(rows - 1).empty());

  const Boxes again = parse_boxes(written(boxes, false), options);
  require(again.rows == boxes.rows && same(again.boxes, boxes.boxes) && same(again.scores, boxes.scores));
  if (options.format == LineFormat::kDota) return;  // Nothing moves its boxes.
  const Boxes changed = parse_boxes(written(boxes, true), options);
  require(changed.rows == boxes.rows && changed.boxes[2] == 3.5 && changed.scores[0] == 0.25);
}

void try_tensor(const std::string& bytes, const ReadOptions& options) {
  const Tensor tensor = parse_tensor(bytes, options);
  require(tensor.data.size() == element_count(tensor.shape) * size_of(tensor.dtype));
}

}  // namespace
}  // namespace winnow::files

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace winnow;
  const std::string bytes(reinterpret_cast<const char*>(data), size);
  files::ReadOptions options;
  if (size % 8 == 1) options.decimal = files::Decimal::kComma;
  if (size % 8 == 2) options.box_format = BoxFormat::kCxcywha;
  if (size % 8 == 3) options.columns = {{files::Role::kImage, "6"}};
  if (size % 8 == 4) options.format = static_cast<files::LineFormat>(size / 8 % 3);
  if (size % 64 == 0 && !bytes.starts_with('\x93')) options.shape = Shape{-1, 6};
  for (const auto attempt : {files::try_boxes, files::try_tensor}) {
    try {
      attempt(bytes, options);
    } catch (const Error& error) {
      if (error.code() != Code::kInvalidArgument) std::abort();
    }
  }
  return 0;
}
