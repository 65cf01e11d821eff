#pragma once

// The flags of winnow detect that say what its input is and how to read it.

#include "cli/commands.h"
#include "cli/option_flags.h"

namespace winnow::cli {

inline void add_head_flags(CLI::App& app, DetectArguments& arguments) {
  app.add_option(
         "file", arguments.paths,
         "The head, as .npy, CSV, or raw with --shape; - is standard input. For yolov8_strides, each map of boxes")
      ->required();
  app.option_defaults()->group("File");
  add_read_flags(app, arguments.read);
  CLI::Option* scores =
      app.add_option("--scores", arguments.scores_paths, "The scores, where they are apart; once for each map")
          ->allow_extra_args(false)
          ->type_name("FILE");
  add_shape(app, "--scores-shape", arguments.scores_shape, "That file is a raw tensor of this shape")->needs(scores);
  app.add_option("--priors", arguments.priors_path, "For priors: a box for each anchor, as .npy or CSV")
      ->type_name("FILE");
  app.add_option("--prototypes", arguments.prototypes_path, "For instance masks, as .npy; needs --json or -o FILE.json")
      ->type_name("FILE");
}

inline void add_decoding_flags(CLI::App& app, DetectArguments& arguments) {
  DetectOptions& options = arguments.options;
  app.option_defaults()->group("Decoding");
  add_option_flags(app, options);
  app.get_option("--layout")->required();
  add_choice<BoxFormat>(app, "--box-format", options.nms.box_format, "Of boxes or priors; the layout's unless set");
  for (const char* name : {"normalized", "multi-label"})
    app.add_flag(concat("--no-", name))
        ->description(concat("Turn off the layout's own --", name))
        ->excludes(concat("--", name));
  add_list(app, "--image-size", arguments.image_sizes,
           "Of the source image, to give boxes in its pixels; once, or once for each");
  add_list(app, "--transform", arguments.transforms, "In place of --resize; once, or once for each image");
}

/// Adds --tile-offset and the --merge-* flags, whose values go to `merge`.
inline void add_scene_flags(CLI::App& app, DetectArguments& arguments, NmsOptions& merge) {
  app.option_defaults()->group("Scene");
  add_list(app, "--tile-offset", arguments.tile_offsets, "Once for each image, which makes it a tile of one scene");
  for_each_field(merge, [&app](const FieldNames& names, auto& value) {
    if (names.help.empty()) return;
    const std::string flag = "--merge-" + flag_of(names).substr(2);
    const std::string help = concat("As ", flag_of(names), ", for merging the tiles");
    add_field_flag(app, flag, {names.name, help}, value);
    app.get_option(flag)->needs("--tile-offset");
  });
}

/// Checks the parsed flags against each other, and fills in the options that follow from them.
inline void complete(const CLI::App& app, DetectArguments& arguments, const NmsOptions& merge) {
  DetectOptions& options = arguments.options;
  if (!arguments.tile_offsets.empty()) options.merge = merge;
  arguments.read.may_have_no_rows = options.layout == Layout::kYolov7EndToEnd;
  const bool has_maps = options.layout == Layout::kYolov8Strides;
  if (has_maps && arguments.paths.size() != arguments.scores_paths.size())
    throw CLI::ValidationError("--scores", "must be given once for each map of boxes");
  if (!has_maps && (arguments.paths.size() > 1 || arguments.scores_paths.size() > 1))
    throw CLI::ValidationError("only yolov8_strides takes several files of boxes or of scores");

  // The layouts of release 0.1 have no defaults of their own, and a server of that release would refuse the field.
  if (options.layout <= Layout::kBoxesScores) return;
  for (const auto& [flag, name] : {std::pair{"--activation", "activation"},
                                   {"--resize", "resize"},
                                   {"--box-format", "box_format"},
                                   {"--normalized", "normalized"},
                                   {"--multi-label", "multi_label"},
                                   {"--no-normalized", "normalized"},
                                   {"--no-multi-label", "multi_label"}}) {
    if (app.count(flag) > 0) options.explicit_defaults.emplace_back(name);
  }
}

}  // namespace winnow::cli
