#include "files/column_names.h"

#include <algorithm>
#include <array>

#include "files/text.h"

namespace winnow::files {
namespace {

/// The names that each Role goes by, in the enum's order, with a space on both sides of each.
constexpr std::array<std::string_view, kNames<Role>.size()> kUsualNames{
    " x ",
    " y ",
    " x1 x0 xmin minx left xtl ",
    " y1 y0 ymin miny top ytl ",
    " x2 xmax maxx right xbr ",
    " y2 ymax maxy bottom ybr ",
    " cx xc xcenter xcentre centerx centrex ",
    " cy yc ycenter ycentre centery centrey ",
    " w width ",
    " h height ",
    " angle theta rotation angledeg angledegrees anglerad angleradians ",
    " score scores conf confidence prob probability ",
    " class classes cls classid classname label labels labelid labelname category categoryid categoryname ",
    " image imageid imagename imagepath img imgid file filename filepath frame frameid frameidx frameindex "
    "framenumber ",
    " tilex offsetx xoffset ",
    " tiley offsety yoffset "};

bool has(std::span<const std::string> names, std::string_view plain) {
  return std::any_of(names.begin(), names.end(),
                     [plain](const std::string& name) { return plain_name(name) == plain; });
}

}  // namespace

std::string plain_name(std::string_view name) {
  std::string plain = folded(name.substr(0, name.find_first_of("([", 1)));
  std::erase_if(plain, [](char c) { return !((c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || (c & 0x80) != 0); });
  return plain;
}

std::optional<Role> role_named(std::string_view name) {
  const std::string plain = plain_name(trimmed(name));
  for (const std::string_view prefix : {"", "bbox", "box", "bb"}) {
    if (!plain.starts_with(prefix)) continue;
    const std::string word = ' ' + plain.substr(prefix.size()) + ' ';
    const auto* found = std::find_if(kUsualNames.begin(), kUsualNames.end(),
                                     [&word](std::string_view usual) { return usual.find(word) != usual.npos; });
    if (found != kUsualNames.end()) return static_cast<Role>(found - kUsualNames.begin());
  }
  return std::nullopt;
}

std::vector<std::optional<Role>> roles_named(std::span<const std::string> names) {
  const auto is_zeroth = [](const std::string& name) { return role_named(name) && plain_name(name).ends_with('0'); };
  const bool from_zero = std::any_of(names.begin(), names.end(), is_zeroth);
  std::vector<std::optional<Role>> roles;
  for (const std::string& name : names) {
    std::optional<Role>& role = roles.emplace_back(role_named(name));
    if (from_zero && role && plain_name(name).ends_with('1')) role = role == Role::kX1 ? Role::kX2 : Role::kY2;
  }
  return roles;
}

bool names_a_polygon(std::span<const std::string> names) { return has(names, "x3") && has(names, "y3"); }

std::optional<AngleUnit> unit_named(std::string_view name) {
  const std::string lower = lower_case(name);
  if (lower.find("deg") != std::string::npos || lower.find("°") != std::string::npos) return AngleUnit::kDegrees;
  return lower.find("rad") != std::string::npos ? std::optional(AngleUnit::kRadians) : std::nullopt;
}

}  // namespace winnow::files
