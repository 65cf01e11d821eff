#pragma once

// The flags of suppression, which winnow nms and winnow detect share.

#include "cli/commands.h"
#include "cli/option_flags.h"

namespace winnow::cli {

inline void add_class_threshold(CLI::App& app, const std::string& flag, std::vector<ClassThreshold>& thresholds,
                                float least, float most, const std::string& help) {
  const auto take = [&thresholds, least, most](const std::string& name, const std::string& text) {
    const std::optional<float> value = files::number_in<float>(text);
    if (!value || !(*value >= least && *value <= most))
      throw invalid_argument(files::quote(text), " is not a number in [", least, ", ", most, "]");
    for (const ClassThreshold& earlier : thresholds) {
      if (earlier.name == name) throw invalid_argument("class ", files::quote(name), " is named twice");
    }
    thresholds.push_back({files::composed(name), *value});
  };
  add_pairs(app, flag, "CLASS=VALUE", take, help);
}

inline void add_nms_flags(CLI::App& app, NmsOptions& options, ClassFlags& classes) {
  app.option_defaults()->group("Suppression");
  add_option_flags(app, options);
  add_class_threshold(app, "--class-iou", classes.iou, 0, 1, "--iou for one class");
  add_class_threshold(app, "--class-score-threshold", classes.score, -INFINITY, INFINITY,
                      "--score-threshold for one class");
}

}  // namespace winnow::cli
