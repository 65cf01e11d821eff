#include "cli/ensemble.h"

#include "cli/flag_names.h"
#include "cli/terminal.h"
#include "files/labels.h"

namespace winnow::cli {

size_t SharedNames::number_of(const std::string& name, size_t model) {
  const auto [entry, is_new] = first_uses_.try_emplace(name, FirstUse{list.size(), model});
  if (is_new) list.push_back(name);
  const FirstUse& first = entry->second;
  models_with_names_.insert(model);
  if (first.model != model) models_that_share_.insert({first.model, model});
  return first.number;
}

void SharedNames::note_mismatches(const std::string& kind, const std::vector<std::string>& paths) const {
  if (models_with_names_.size() < 2) return;
  files::note_lookalikes(list, "the files", note);
  for (const size_t model : models_with_names_) {
    if (!models_that_share_.contains(model))
      note(concat(files::name_of(paths[model]), ": no other file has any ", kind, " that it names"));
  }
}

Ensemble::Ensemble(const FuseArguments& arguments) : paths_(arguments.paths), images_of_file_(paths_.size()) {
  files::ReadOptions options = arguments.read;
  options.notes_unused_keys = true;
  for (size_t model = 0; model < paths_.size(); ++model) {
    files::Boxes& file = files_.emplace_back(read_with_progress(files::read_boxes, paths_[model], options));
    if (file.scores.empty()) continue;
    if (!first_with_boxes_) first_with_boxes_ = model;
    check_alike(*first_with_boxes_, model);
    for (int32_t& label : file.classes) label = static_cast<int32_t>(classes.number_of(file.class_names[label], model));
    for (const files::Image& image : file.images) images_of_file_[model][images.number_of(image.name, model)] = image;
  }
  if (images.list.empty()) images.number_of("", 0);
  images.note_mismatches("image", paths_);
  classes.note_mismatches("class", paths_);
}

void Ensemble::check_alike(size_t first, size_t model) const {
  const auto refuse_if = [&](bool differs, const auto&... how) {
    if (differs) throw invalid_argument(file_name(first), " and ", file_name(model), " differ: ", how...);
  };
  const files::Boxes& one = files_[first];
  const files::Boxes& other = files_[model];
  refuse_if(one.format != other.format, "their boxes are ", to_string(one.format), " and ", to_string(other.format),
            ", but all files must have one box format");
  refuse_if(one.names_images() != other.names_images(), "only one names its images");
  refuse_if(one.classes.empty() != other.classes.empty(), "only one has classes");
}

std::vector<NmsFrame> Ensemble::frames_of(size_t image) const {
  std::vector<NmsFrame> frames(files_.size());
  for (size_t model = 0; model < files_.size(); ++model) {
    if (images_of_file_[model].contains(image)) frames[model] = files_[model].frame(images_of_file_[model].at(image));
  }
  return frames;
}

Error Ensemble::reworded(const Error& error, size_t image) const {
  const auto& [model, row, option, cause] = error.details();
  if (model && row) {
    const files::Boxes& file = files_.at(*model);
    const size_t file_row = file.rows.at(images_of_file_[*model].at(image).first + *row);
    return Error(error.code(), with_flags(cause))
        .within(concat(file_name(*model), ": ", file.source->place_of(file_row)));
  }
  const Error spelled(error.code(), with_flags(error.what()));
  const bool blames_image = error.code() == Code::kResourceExhausted && names_images();
  return blames_image ? spelled.within("image " + files::quote(images.list[image])) : spelled;
}

}  // namespace winnow::cli
