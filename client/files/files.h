#pragma once

// People's files, for the winnow command and the load generator. A file is read rightly or refused: errors name the
// file, the line and the flag that settles the matter. docs/command-line.md has the rules.

#include <functional>
#include <memory>
#include <optional>
#include <ostream>
#include <span>
#include <string>
#include <vector>

#include "winnow/nms.h"

namespace winnow {
namespace files {

/// What a column is for. `kX` and `kY` do not say whether they are a corner or the centre.
enum class Role { kX, kY, kX1, kY1, kX2, kY2, kCx, kCy, kW, kH, kAngle, kScore, kClass, kImage, kTileX, kTileY };

enum class Decimal { kPoint, kComma };
enum class AngleUnit { kRadians, kDegrees };
/// A usual order of columns, for lines without a header.
enum class LineFormat { kYolo, kMot, kDota };

}  // namespace files

template <>
inline constexpr auto kNames<files::Role> = names("x", "y", "x1", "y1", "x2", "y2", "cx", "cy", "w", "h", "angle",
                                                  "score", "class", "image", "tile_x", "tile_y");
template <>
inline constexpr auto kNames<files::Decimal> = names("point", "comma");
template <>
inline constexpr auto kNames<files::AngleUnit> = names("radians", "degrees");
template <>
inline constexpr auto kNames<files::LineFormat> = names("yolo", "mot", "dota");

}  // namespace winnow

namespace winnow::files {

struct ColumnChoice {
  Role role;
  std::string column;  ///< Its name, its number from 1, or "none".
};

/// What the user says of a file, where the file does not say it itself.
struct ReadOptions {
  int64_t max_bytes = int64_t{2} << 30;
  std::string encoding = "UTF-8";  ///< The iconv name of the encoding of text without a byte-order mark.
  std::optional<Decimal> decimal{};
  bool may_have_no_rows = false;   ///< Accept an empty head of one image.
  bool keeps_int8 = false;         ///< If false, a .npy file's int8 becomes int32, which every server takes.
  bool notes_unused_keys = false;  ///< Of COCO records, for a command whose output will lack them.
  std::optional<LineFormat> format{};
  std::vector<ColumnChoice> columns{};
  std::optional<BoxFormat> box_format{};
  std::optional<AngleUnit> angle_unit{};
  std::optional<Shape> shape{};  ///< Makes the file a raw tensor. One extent may be -1.
  std::optional<DType> dtype{};

  /// Told of whatever was passed over or taken for granted.
  std::function<void(const std::string&)> note = [](const std::string&) {};
  /// Told now and then, in a long file, what fraction has been read.
  std::function<void(double)> progress = [](double) {};
};

/// A row to write back, with what NMS changed in it.
struct KeptRow {
  size_t row;
  std::optional<std::array<float, 4>> box{};  ///< In the file's format, with the tile's offset added. No angle changes.
  std::optional<float> score{};
};

/// The file that some boxes came from. Rows count from 0, in the file's order.
class Source {
 public:
  virtual ~Source() = default;

  /// Where a row is in the file, such as "line 12 (row 10)".
  virtual std::string place_of(size_t row) const = 0;

  /// Writes these rows as a file of the same kind, with all that else they held.
  virtual void write(std::ostream& out, std::span<const KeptRow> rows) const = 0;

  /// The usual extension for this kind of file, such as ".csv".
  virtual std::string_view extension() const = 0;
};

struct Image {
  std::string name{};  ///< Empty if the file names no images.
  size_t first = 0;    ///< Where its boxes begin.
  size_t count = 0;
  std::vector<Tile> tiles{};
};

/// A file's boxes, image by image in the order of their first rows. Angles are radians.
struct Boxes {
  BoxFormat format = BoxFormat::kXyxy;
  AngleUnit file_angle_unit = AngleUnit::kRadians;
  std::vector<double> boxes{}, scores{};
  std::vector<int32_t> classes{};  ///< Places in `class_names`. Empty if the file has no classes.
  std::vector<size_t> rows{};      ///< The file's row for each box.
  std::vector<std::string> class_names{};
  std::vector<Image> images{};  ///< At least one.
  std::shared_ptr<const Source> source{};

  bool names_images() const { return !images.front().name.empty(); }
  NmsFrame frame(const Image& image) const;
};

/// Reads boxes from CSV, COCO results, .npy or a raw tensor, told apart by content. The path "-" is standard input.
Boxes read_boxes(const std::string& path, const ReadOptions& options = {});
Boxes parse_boxes(std::string bytes, const ReadOptions& options = {});

/// Reads a tensor from .npy, a raw file, or CSV, which gives [rows, columns].
Tensor read_tensor(const std::string& path, const ReadOptions& options = {});
Tensor parse_tensor(std::string bytes, const ReadOptions& options = {});

/// Reads a detector's head, of three axes. A missing batch axis is added.
Tensor read_head(const std::string& path, const ReadOptions& options = {});
/// Reads a feature map or prototypes, of four axes. A missing batch axis is added.
Tensor read_map(const std::string& path, const ReadOptions& options = {});

/// What messages call the file.
inline std::string name_of(const std::string& path) { return path == "-" ? "standard input" : path; }

}  // namespace winnow::files
