#include "files/columns.h"

#include <algorithm>
#include <numeric>

#include "files/column_names.h"
#include "files/line_formats.h"
#include "files/text.h"

namespace winnow::files {
namespace {

constexpr size_t kMostColumns = 16384;

bool is_of_box(std::optional<Role> role) { return role && *role < Role::kAngle; }

/// The role of each column, and the steps from those to `Columns`.
class Chooser {
 public:
  /// A column without a name has an empty string in `names`.
  Chooser(std::span<const std::string> names, std::vector<std::optional<Role>> roles, const ReadOptions& options)
      : names_(names), roles_(std::move(roles)), options_(options) {
    for (const ColumnChoice& choice : options.columns) {
      std::replace(roles_.begin(), roles_.end(), std::optional(choice.role), std::optional<Role>());
    }
    for (const ColumnChoice& choice : options.columns) {
      if (choice.column != "none") roles_[column_of(choice)] = choice.role;
    }
  }

  Columns choose() const {
    Columns columns;
    for (size_t i = 0; i < names_.size(); ++i) columns.labels.push_back(label(i));
    choose_box(columns);
    if (!has(Role::kScore)) throw missing("no column is the score (score, conf or confidence)", "score=NAME");
    columns.score = only(Role::kScore);
    columns.classes = all_of(Role::kClass);
    columns.images = all_of(Role::kImage);
    if (has(Role::kTileX) != has(Role::kTileY))
      throw missing("a tile's offset needs tile_x and tile_y", "tile_x=NAME,tile_y=NAME");
    if (has(Role::kTileX)) columns.tile = {only(Role::kTileX), only(Role::kTileY)};
    return columns;
  }

  /// Notes the columns that have no role, since one may be the class or the image under an unknown name.
  void note_unused(const Columns& columns) const {
    std::vector<size_t> unused;
    for (size_t i = 0; i < names_.size(); ++i) {
      const bool used =
          is_of_box(roles_[i]) ? std::count(columns.box.begin(), columns.box.end(), i) > 0 : roles_[i].has_value();
      if (!used) unused.push_back(i);
    }
    if (!unused.empty() && options_.columns.empty())
      options_.note(concat("not used: ", list(unused), "; if one is the class or the image, say so with --column"));
  }

  bool is_used(size_t column) const { return roles_[column].has_value(); }
  bool has(Role role) const { return std::count(roles_.begin(), roles_.end(), role) > 0; }

 private:
  void choose_box(Columns& columns) const {
    const std::optional<BoxFormat> asked = options_.box_format;
    const bool centred = asked == BoxFormat::kCxcywh || asked == BoxFormat::kCxcywha;
    const bool rotated = has(Role::kAngle);
    const BoxFormat about_centre = rotated ? BoxFormat::kCxcywha : BoxFormat::kCxcywh;
    const BoxFormat corners = asked == BoxFormat::kYxyx ? BoxFormat::kYxyx : BoxFormat::kXyxy;
    using Spelling = std::pair<BoxFormat, std::vector<Role>>;
    std::vector<Spelling> spellings{
        {corners, roles_of(corners)},
        {BoxFormat::kXywh, {Role::kX1, Role::kY1, Role::kW, Role::kH}},
        {about_centre, {Role::kCx, Role::kCy, Role::kW, Role::kH}},
        {centred ? about_centre : BoxFormat::kXywh, {Role::kX, Role::kY, Role::kW, Role::kH}}};
    std::erase_if(spellings, [this](const Spelling& spelling) {
      return !std::all_of(spelling.second.begin(), spelling.second.end(), [this](Role role) { return has(role); });
    });
    if (spellings.empty())
      throw missing("no four columns are a box (x1,y1,x2,y2 or x,y,w,h or cx,cy,w,h)",
                    "x1=NAME,y1=NAME,x2=NAME,y2=NAME");

    const auto chosen = std::find_if(spellings.begin(), spellings.end(), [&](const Spelling& spelling) {
      return (!asked || spelling.first == asked) && rotated == (spelling.first == BoxFormat::kCxcywha);
    });
    if (chosen == spellings.end() && rotated) {
      throw invalid_argument("column ", label(only(Role::kAngle)),
                             " makes the boxes rotated, so they must be cx,cy,w,h, or x,y,w,h about the centre with "
                             "--box-format cxcywha; --column angle=none leaves it out");
    }
    if (chosen == spellings.end()) {
      throw invalid_argument("the columns are named as ", to_string(spellings[0].first), ", but --box-format is ",
                             to_string(*asked));
    }
    columns.format = chosen->first;
    for (const Role role : chosen->second) columns.box.push_back(only(role));
    if (!rotated) return;
    columns.box.push_back(only(Role::kAngle));
    columns.angle_unit = options_.angle_unit ? options_.angle_unit : unit_named(names_[only(Role::kAngle)]);
  }

  size_t column_of(const ColumnChoice& choice) const {
    std::vector<size_t> found;
    for (size_t i = 0; i < names_.size(); ++i) {
      if (lower_case(trimmed(names_[i])) == lower_case(choice.column)) found.push_back(i);
    }
    const std::optional<size_t> number = number_in<size_t>(choice.column);
    if (number && *number >= 1 && *number <= names_.size()) return *number - 1;
    if (found.size() == 1) return found[0];
    throw invalid_argument("--column ", to_string(choice.role), " is ", quote(choice.column), ", which is ",
                           found.empty() ? "none" : "more than one", " of the columns: ", list_all());
  }

  std::vector<size_t> all_of(Role role) const {
    std::vector<size_t> found;
    for (size_t i = 0; i < roles_.size(); ++i) {
      if (roles_[i] == role) found.push_back(i);
    }
    return found;
  }

  size_t only(Role role) const {
    const std::vector<size_t> found = all_of(role);
    if (found.size() == 1) return found[0];
    throw invalid_argument("more than one column could be ", to_string(role), ": ", list(found),
                           "; choose with --column ", to_string(role), "=NAME, or its number");
  }

  std::string label(size_t column) const {
    const std::string_view name = trimmed(names_[column]);
    return name.empty() ? std::to_string(column + 1) : quote(name);
  }

  std::string list(std::span<const size_t> columns) const {
    std::string text;
    for (const size_t column : columns) {
      if (text.size() > 200) return text + ", ...";
      text += (text.empty() ? "" : ", ") + label(column);
    }
    return text;
  }

  std::string list_all() const {
    std::vector<size_t> every(names_.size());
    std::iota(every.begin(), every.end(), 0);
    return list(every);
  }

  Error missing(std::string_view what, std::string_view choice) const {
    return invalid_argument(what, "; the columns are ", list_all(), ". Say which with --column ", choice);
  }

  std::span<const std::string> names_;
  std::vector<std::optional<Role>> roles_;
  const ReadOptions& options_;
};

void check_count(size_t count) {
  if (count > kMostColumns) throw invalid_argument("there are ", count, " columns, and boxes may have ", kMostColumns);
}

bool moves_box(const ReadOptions& options) {
  return std::ranges::any_of(options.columns, [](const ColumnChoice& choice) { return is_of_box(choice.role); });
}

Columns columns_of_format(LineFormat format, size_t count, const ReadOptions& options) {
  std::vector<std::optional<Role>> roles = roles_in(format, count, options);
  const std::vector<std::string> names(roles.size());
  if (count == 0 && !options.columns.empty()) return {};
  Columns columns = Chooser(names, std::move(roles), options).choose();
  if (format != LineFormat::kDota) return columns;
  if (moves_box(options) || columns.format != BoxFormat::kCxcywha || !columns.tile.empty())
    throw invalid_argument("with --format dota, --column can choose only the image, the score and the class");
  columns.has_corners = true;
  columns.angle_unit = AngleUnit::kRadians;
  return columns;
}

}  // namespace

std::vector<Role> roles_of(BoxFormat format) {
  switch (format) {
    case BoxFormat::kXywh: return {Role::kX, Role::kY, Role::kW, Role::kH};
    case BoxFormat::kCxcywh: return {Role::kCx, Role::kCy, Role::kW, Role::kH};
    case BoxFormat::kYxyx: return {Role::kY1, Role::kX1, Role::kY2, Role::kX2};
    case BoxFormat::kCxcywha: return {Role::kCx, Role::kCy, Role::kW, Role::kH, Role::kAngle};
    default: return {Role::kX1, Role::kY1, Role::kX2, Role::kY2};
  }
}

std::vector<std::pair<size_t, float>> Columns::changes(const KeptRow& kept) const {
  std::vector<std::pair<size_t, float>> out;
  if (kept.score) out.emplace_back(score, *kept.score);
  if (!kept.box) return out;
  for (size_t i = 0; i < kept.box->size(); ++i) out.emplace_back(box[i], (*kept.box)[i]);
  for (const size_t column : tile) out.emplace_back(column, 0);
  return out;
}

bool names_a_box(std::span<const std::string> cells, const ReadOptions& options) {
  const auto names_a_side = [&options](const std::string& cell) {
    return is_of_box(role_named(cell)) ||
           std::any_of(options.columns.begin(), options.columns.end(), [&cell](const ColumnChoice& choice) {
             return !is_integer_text(choice.column) && lower_case(choice.column) == lower_case(trimmed(cell));
           });
  };
  return cells.size() <= kMostColumns && std::count_if(cells.begin(), cells.end(), names_a_side) >= 4;
}

Columns columns_named(std::span<const std::string> names, const ReadOptions& options) {
  check_count(names.size());
  if (names_a_polygon(names) && options.columns.empty())
    throw invalid_argument("x3 and y3 make these polygons; give rotated boxes as cx,cy,w,h,angle");
  const Chooser chooser(names, roles_named(names), options);
  Columns columns = chooser.choose();
  chooser.note_unused(columns);
  if (!options.box_format && role_named(names[columns.box[0]]) == Role::kX)
    options.note("x and y are taken for the top left corner; if they are the centre, give --box-format cxcywh");
  return columns;
}

Columns columns_in_order(size_t count, const ReadOptions& options) {
  check_count(count);
  if (options.format) return columns_of_format(*options.format, count, options);
  const std::vector<Role> box = roles_of(options.box_format.value_or(BoxFormat::kXyxy));
  std::vector<std::optional<Role>> roles(box.begin(), box.end());
  roles.insert(roles.end(), {Role::kScore, Role::kClass});
  if (count + 1 < roles.size() || (count > roles.size() && options.columns.empty())) {
    throw invalid_argument(
        "without a header, a row must be the ", box.size(),
        " numbers of a box, a score and perhaps a class, but its width is ", count,
        count > roles.size() ? "; say which column is which, as with --column class=6,image=7, or give --format" : "");
  }
  // In a wider row whose box lies elsewhere, the usual place of the class means nothing.
  const size_t class_column = roles.size() - 1;
  const bool drops_class = count > roles.size() && moves_box(options);
  if (drops_class) roles.pop_back();
  roles.resize(count);
  const std::vector<std::string> names(count);
  const Chooser chooser(names, std::move(roles), options);
  if (drops_class && !chooser.is_used(class_column) && !chooser.has(Role::kClass))
    options.note(concat("column ", class_column + 1, " is not used; if it is the class, say so with --column"));
  return chooser.choose();
}

Columns columns_of_coco(std::span<const std::string> names, size_t box_numbers, const ReadOptions& options) {
  check_count(names.size());
  const std::vector<Role> box = roles_of(options.box_format.value_or(BoxFormat::kXywh));
  if (box_numbers != 4 && box_numbers != box.size()) {
    throw invalid_argument("\"bbox\" has ", box_numbers, " numbers, but must have 4, or 5 with --box-format cxcywha");
  }
  std::vector<std::optional<Role>> roles = roles_named(names);
  std::replace_if(roles.begin(), roles.end(), is_of_box, std::nullopt);
  // COCO's own keys outrank any others that could mean the same.
  for (const std::string_view key : {"score", "category_id", "image_id"}) {
    const auto found = std::find(names.begin(), names.end(), key);
    if (found == names.end()) continue;
    std::replace(roles.begin(), roles.end(), role_named(key), std::optional<Role>());
    roles[found - names.begin()] = role_named(key);
  }
  std::copy_n(box.begin(), box_numbers, roles.begin());
  const Chooser chooser(names, std::move(roles), options);
  Columns columns = chooser.choose();
  if (options.notes_unused_keys || !chooser.has(Role::kClass) || !chooser.has(Role::kImage))
    chooser.note_unused(columns);
  return columns;
}

}  // namespace winnow::files
