#include <iostream>
#include <map>
#include <set>

#include "cli/calls.h"
#include "cli/print.h"
#include "cli/terminal.h"
#include "files/labels.h"

namespace winnow::cli {
namespace {

/// Numbers the files' names for their images, or for their classes, in the order in which they first come.
class Names {
 public:
  size_t number_of(const std::string& name, size_t model) {
    const auto [entry, is_new] = first_uses_.try_emplace(name, list.size(), model);
    if (is_new) list.push_back(name);
    const auto [number, first_model] = entry->second;
    naming_.insert(model);
    if (first_model != model) sharing_.insert({first_model, model});
    return number;
  }

  /// Boxes are fused only under one name, so two spellings would lower every score in silence.
  void note_mismatches(const std::string& kind, const std::vector<std::string>& paths) const {
    if (naming_.size() < 2) return;
    files::note_lookalikes(list, "the files", note);
    for (const size_t model : naming_) {
      if (!sharing_.contains(model))
        note(concat(files::name_of(paths[model]), ": no other file has any ", kind, " that it names"));
    }
  }

  std::vector<std::string> list;

 private:
  std::map<std::string, std::pair<size_t, size_t>> first_uses_;  ///< The number, and the model.
  std::set<size_t> naming_, sharing_;                            ///< Models.
};

/// The files, with one numbering of their images and of their classes.
class Ensemble {
 public:
  explicit Ensemble(const FuseArguments& arguments) : paths_(arguments.paths) {
    for (const std::string& path : paths_) {
      files::Boxes& file = files_.emplace_back(read_aloud(files::read_boxes, path, arguments.read));
      parts_.emplace_back();
      if (file.scores.empty()) continue;
      const size_t model = files_.size() - 1;
      check_like_the_first(model);
      for (int32_t& label : file.classes)
        label = static_cast<int32_t>(classes.number_of(file.class_names[label], model));
      for (const files::Image& image : file.images) parts_.back()[images.number_of(image.name, model)] = image;
    }
    if (images.list.empty()) images.number_of("", 0);
    images.note_mismatches("image", paths_);
    classes.note_mismatches("class", paths_);
  }

  BoxFormat format() const { return files_[first_.value_or(0)].format; }
  bool names_images() const { return !images.list[0].empty(); }

  /// A model that found nothing in an image has an empty frame.
  std::vector<NmsFrame> frames_of(size_t image) const {
    std::vector<NmsFrame> frames(files_.size());
    for (size_t model = 0; model < files_.size(); ++model) {
      if (parts_[model].contains(image)) frames[model] = files_[model].frame(parts_[model].at(image));
    }
    return frames;
  }

  /// Puts a call's error in the terms of the files and the flags.
  Error reworded(const Error& error, size_t image) const {
    const auto& [model, row, option, cause] = error.details();
    if (!model || !row) return {error.code(), with_flags(error.what())};
    const files::Boxes& file = files_.at(*model);
    const size_t file_row = file.rows.at(parts_[*model].at(image).first + *row);
    return Error(error.code(), with_flags(cause))
        .within(concat(files::name_of(paths_[*model]), ": ", file.source->place_of(file_row)));
  }

  Names images, classes;

 private:
  void check_like_the_first(size_t model) {
    const size_t first = *(first_ = first_.value_or(model));
    const auto refuse_if = [&](bool differs, const auto&... how) {
      if (differs)
        throw invalid_argument(files::name_of(paths_[first]), " and ", files::name_of(paths_[model]),
                               " differ: ", how...);
    };
    const files::Boxes& one = files_[first];
    const files::Boxes& other = files_[model];
    refuse_if(one.format != other.format, "their boxes are ", to_string(one.format), " and ", to_string(other.format));
    refuse_if(one.names_images() != other.names_images(), "only one names its images");
    refuse_if(one.classes.empty() != other.classes.empty(), "only one has classes");
  }

  const std::vector<std::string>& paths_;
  std::vector<files::Boxes> files_;
  std::vector<std::map<size_t, files::Image>> parts_;  ///< Of each file, by image.
  std::optional<size_t> first_;                        ///< Of the files that have boxes.
};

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
  write_json_lines(out, rows.size(), [&](size_t i) {
    const Fused& row = rows[i];
    JsonFields fields = coco_fields(ensemble.names_images() ? ensemble.images.list[row.image] : "0",
                                    ensemble.classes.list.empty() ? "0" : ensemble.classes.list.at(row.label),
                                    row.box.data(), ensemble.format(), row.score);
    fields.emplace_back("members", files::text_of(row.members));
    return json_object(fields);
  });
}

}  // namespace

void run_fuse(Engine& engine, const FuseArguments& arguments, const OutputFlags& output) {
  if (!output.writes_json_file()) check_extension(output.rows_path, ".csv");
  const Ensemble ensemble(arguments);
  FuseOptions options = arguments.options;
  options.box_format = ensemble.format();

  Summary summary{"", ensemble.images.list.size(), false, 0, {}};
  std::vector<FuseResult> results;
  std::vector<Fused> rows;
  size_t given = 0;
  for (Progress progress(concat("Working through ", summary.images, " images")); results.size() < summary.images;) {
    const size_t image = results.size();
    if (image > 0) progress.show(static_cast<double>(image) / static_cast<double>(summary.images));
    try {
      FuseReply reply = engine.fuse(ensemble.frames_of(image), options);
      summary.execution = combined(summary.execution, reply.execution);
      results.push_back(std::move(reply));
    } catch (const Error& error) {
      throw ensemble.reworded(error, image);
    }
    const FuseResult& result = results.back();
    const size_t first = rows.size();
    for (size_t i = 0; i < result.scores.size(); ++i) {
      rows.push_back({image, {}, result.scores[i], result.classes.at(i)});
      std::copy_n(&result.boxes.at(4 * i), 4, rows.back().box.begin());
    }
    for (const int64_t cluster : result.clusters) {
      if (cluster >= 0) ++rows.at(first + cluster).members;
    }
    given += result.clusters.size();
    summary.dropped += result.dropped;
  }

  note_warnings(results, "one of the files");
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
