#include "cli/flag_names.h"

#include "winnow/detect.h"
#include "winnow/error.h"

namespace winnow::cli {
namespace {

void replace_all(std::string& text, std::string_view words, std::string_view replacement) {
  for (size_t at = text.find(words); at != std::string::npos; at = text.find(words, at + replacement.size()))
    text.replace(at, words.size(), replacement);
}

}  // namespace

std::string with_flags(std::string text) {
  replace_all(text, "set normalized to false", "give --no-normalized");
  for (const char* name : {"invalid", "layout", "activation", "normalized"})
    replace_all(text, concat("set ", name), concat("set --", name));
  replace_all(text, "quantization ", "--quantization ");
  replace_all(text, "set channels_last to true", "give --channels-last");
  replace_all(text, "set channels_last to false", "give --channels-first");
  replace_all(text, "the network's size", "--network-size");
  replace_all(text, "give prototypes", "give --prototypes");
  replace_all(text, "box_format", "--box-format");
  replace_all(text, "prototypes_channels_last", "--prototypes-channels-last");  // Before channels_last.
  // A name of one word may be mere prose, and so is left as it is.
  const auto spell = [&text](const FieldNames& names, const auto& /*value*/) {
    if (!names.help.empty() && names.name.find('_') != std::string_view::npos)
      replace_all(text, names.name, flag_of(names));
  };
  const DetectOptions options;
  for_each_field(options, spell);
  for_each_field(options.nms, spell);
  replace_all(text, "allows_overflow", "--allows-overflow");
  return text.starts_with("weights ") ? "--" + text : text;
}

}  // namespace winnow::cli
