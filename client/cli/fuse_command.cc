#include <iostream>
#include <set>

#include "cli/calls.h"
#include "cli/ensemble.h"
#include "cli/input_files.h"
#include "cli/json_output.h"
#include "cli/print.h"
#include "cli/terminal.h"

namespace winnow::cli {
namespace {

struct Fused {
  size_t image;
  std::array<float, 4> box;
  float score;
  int64_t label;
  size_t members = 0;
};

Sheet fused_sheet(const Ensemble& ensemble, const std::vector<Fused>& rows) {
  std::vector<std::string> names = coordinate_names(ensemble.format());
  names.emplace_back("score");
  if (!ensemble.classes.list.empty()) names.emplace_back("class");
  if (ensemble.names_images()) names.emplace_back("image");
  names.emplace_back("members");
  return {names, rows.size(), [&](size_t i, std::vector<std::string>& cells) {
            for (const float number : rows[i].box) cells.push_back(files::text_of(number));
            cells.push_back(files::text_of(rows[i].score));
            if (!ensemble.classes.list.empty()) cells.push_back(ensemble.classes.list.at(rows[i].label));
            if (ensemble.names_images()) cells.push_back(ensemble.images.list[rows[i].image]);
            cells.push_back(files::text_of(rows[i].members));
          }};
}

void write_fused_as_coco(std::ostream& out, const Ensemble& ensemble, const std::vector<Fused>& rows) {
  print_json_list(out, rows.size(), [&](size_t i) {
    const Fused& row = rows[i];
    Json result = coco_result(ensemble.names_images() ? ensemble.images.list[row.image] : "0",
                              ensemble.classes.list.empty() ? "0" : ensemble.classes.list.at(row.label), row.box.data(),
                              ensemble.format(), row.score);
    result["members"] = row.members;
    return result;
  });
}

void append_clusters(const FuseResult& result, size_t image, std::vector<Fused>& rows) {
  const size_t first = rows.size();
  for (size_t i = 0; i < result.scores.size(); ++i) {
    rows.push_back({image, {}, result.scores[i], result.classes.at(i)});
    std::copy_n(&result.boxes.at(4 * i), 4, rows.back().box.begin());
  }
  for (const int64_t cluster : result.clusters) {
    if (cluster >= 0) ++rows.at(first + cluster).members;
  }
}

/// Notes the warnings of each file, once. A result does not say which model a warning is about, so the models of the
/// images that got one are fused again, each alone.
void note_warnings_by_file(Engine& engine, const Ensemble& ensemble, std::span<const size_t> warned_images,
                           FuseOptions options) {
  options.weights.clear();
  std::set<size_t> noted_models;
  for (const size_t image : warned_images) {
    const std::vector<NmsFrame> frames = ensemble.frames_of(image);
    for (size_t model = 0; model < frames.size(); ++model) {
      if (noted_models.contains(model)) continue;
      for (const Warning& warning : engine.fuse({&frames[model], 1}, options).warnings) {
        note_warning(warning, ensemble.file_name(model));
        noted_models.insert(model);
      }
    }
  }
}

}  // namespace

void run_fuse(Engine& engine, const FuseArguments& arguments, const OutputFlags& output) {
  if (!output.writes_json_file()) check_extension(output.rows_path, ".csv");
  InputFiles inputs;
  for (const std::string& path : arguments.paths) inputs.add(path);
  inputs.refuse_as_output(output.rows_path, "choose another name");
  const Ensemble ensemble(arguments);
  FuseOptions options = arguments.options;
  options.box_format = ensemble.format();

  Summary summary{"", ensemble.images.list.size(), false, 0, {}};
  std::vector<Fused> rows;
  std::vector<size_t> warned_images;
  size_t given = 0;
  {
    Progress progress(concat("Working through ", summary.images, " images"));
    for (size_t image = 0; image < summary.images; ++image) {
      if (image > 0) progress.show(static_cast<double>(image) / static_cast<double>(summary.images));
      FuseReply reply;
      try {
        reply = engine.fuse(ensemble.frames_of(image), options);
      } catch (const Error& error) {
        throw ensemble.reworded(error, image);
      }
      append_clusters(reply, image, rows);
      if (!reply.warnings.empty()) warned_images.push_back(image);
      given += reply.clusters.size();
      summary.dropped += reply.dropped;
      summary.execution = combined(summary.execution, reply.execution);
    }
  }

  note_warnings_by_file(engine, ensemble, warned_images, options);
  if (output.writes_json_file()) {
    write_file(output.rows_path, [&](std::ostream& out) { write_fused_as_coco(out, ensemble, rows); });
  } else if (!output.rows_path.empty()) {
    write_file(output.rows_path, [&](std::ostream& out) { write_csv(out, fused_sheet(ensemble, rows)); });
  }
  if (output.json) return write_fused_as_coco(std::cout, ensemble, rows);
  if (wants_table(output)) print_sheet(std::cout, fused_sheet(ensemble, rows));
  summary.outcome = concat("Fused ", given, " boxes into ", rows.size());
  print_summary(summary, output);
}

}  // namespace winnow::cli
