#include <cmath>

#include "winnow/element.h"
#include "wire/wire.h"

namespace winnow::wire {
namespace {

/// An array of one column may also come as a matrix, and any may come flat.
ArrayView rows_from_wire(const v1::Tensor& tensor, const char* name, int64_t columns, TensorReader& reader) {
  if (tensor.shape_size() > 2)
    throw invalid_argument(name, ": the rank is ", tensor.shape_size(), "; send each frame on its own");
  const TensorView view = reader.read(tensor, name);
  if (view.shape.size() == 2 && view.shape[1] != columns) {
    throw invalid_argument(name, ": the shape is ", to_string(view.shape), ", but must be ",
                           columns == 1 ? "[n]" : concat("[n, ", columns, "]"),
                           columns == 4 && view.shape[1] == 5 ? "; for rotated boxes set box_format to cxcywha" : "");
  }
  return view.elements;
}

std::span<const Tile> tiles_from_wire(const v1::Frame& frame, TensorReader& reader) {
  const ArrayView rows = rows_from_wire(frame.tile_rows(), "tile_rows", 1, reader);
  const ArrayView offsets = rows_from_wire(frame.tile_offsets(), "tile_offsets", 2, reader);
  if (offsets.size != 2 * rows.size) {
    throw invalid_argument("tile_rows has ", rows.size, " tiles, but tile_offsets has ", offsets.size,
                           " numbers, which is not 2 for each");
  }
  check_tile_count(rows.size);
  auto* tiles = reinterpret_cast<Tile*>(reader.allocate(rows.size * sizeof(Tile)));
  const auto number = [](const ArrayView& array, size_t at) {
    return element_as<double>(array.data, array.dtype, static_cast<int64_t>(at));
  };
  for (size_t i = 0; i < rows.size; ++i) {
    const double count = number(rows, i);
    if (!(count >= 0 && count <= INT32_MAX && count == std::floor(count)))
      throw invalid_argument("tile ", i, " has ", count, " rows");
    tiles[i] = {static_cast<int64_t>(count), number(offsets, 2 * i), number(offsets, 2 * i + 1)};
  }
  return {tiles, rows.size};
}

/// Tiles are always copied into the message, since the arrays made here do not outlast the function.
void tiles_to_wire(std::span<const Tile> tiles, v1::Frame& out) {
  std::vector<int64_t> rows;
  std::vector<double> offsets;
  for (const Tile& tile : tiles) {
    rows.push_back(tile.rows);
    offsets.insert(offsets.end(), {tile.x, tile.y});
  }
  const TensorWriter writer;
  writer.write({rows, {}}, *out.mutable_tile_rows());
  writer.write({offsets, {}}, *out.mutable_tile_offsets());
}

}  // namespace

void check_tile_count(size_t tiles) {
  constexpr size_t kMost = 1'000'000;
  if (tiles > kMost)
    throw Error(Code::kResourceExhausted, concat(tiles, " tiles are more than the ", kMost, " that one call takes"));
}

NmsFrame from_wire(const v1::Frame& frame, BoxFormat format, TensorReader& reader) {
  refuse_unknown_fields(frame);
  NmsFrame out{rows_from_wire(frame.boxes(), "boxes", static_cast<int64_t>(numbers_per_box(format)), reader),
               rows_from_wire(frame.scores(), "scores", 1, reader)};
  if (frame.has_classes()) out.classes = rows_from_wire(frame.classes(), "classes", 1, reader);
  if (frame.has_tile_rows() || frame.has_tile_offsets()) out.tiles = tiles_from_wire(frame, reader);
  return out;
}

void to_wire(const NmsFrame& frame, const TensorWriter& writer, v1::Frame& out) {
  writer.write({frame.boxes, {}}, *out.mutable_boxes());
  writer.write({frame.scores, {}}, *out.mutable_scores());
  if (frame.classes) writer.write({*frame.classes, {}}, *out.mutable_classes());
  if (!frame.tiles.empty()) tiles_to_wire(frame.tiles, out);
}

NmsResult from_wire(const v1::FrameResult& result, TensorReader& reader) {
  NmsResult out{reader.numbers<int64_t>(result.indices()), result.truncated(), result.dropped()};
  if (result.has_keeper()) out.keeper = reader.numbers<int64_t>(result.keeper());
  if (result.has_boxes()) out.boxes = reader.numbers<float>(result.boxes());
  if (result.has_scores()) out.scores = reader.numbers<float>(result.scores());
  if (result.has_overlap()) out.overlap = reader.numbers<float>(result.overlap());
  for (const v1::Warning& warning : result.warnings()) read_known_fields(warning, out.warnings.emplace_back());
  return out;
}

void to_wire(const NmsResult& result, const NmsFrame& frame, const NmsOptions& options, const TensorWriter& writer,
             v1::FrameResult& out) {
  writer.write_whole_numbers(result.indices, *out.mutable_indices());
  out.set_truncated(result.truncated);
  out.set_dropped(static_cast<uint32_t>(result.dropped));
  for (const Warning& warning : result.warnings) write_fields(warning, *out.add_warnings());
  if (options.return_keeper) writer.write_whole_numbers(result.keeper, *out.mutable_keeper());
  if (options.return_overlap) writer.write(TensorView(result.overlap), *out.mutable_overlap());
  if (!gives_boxes(frame, options)) return;
  writer.write_matrix(result.boxes, result.indices.size(), numbers_per_box(options.box_format), *out.mutable_boxes());
  writer.write(TensorView(result.scores), *out.mutable_scores());
}

}  // namespace winnow::wire
