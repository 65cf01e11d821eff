#pragma once

// The input of winnow fuse: a file for each model.

#include <map>
#include <set>

#include "cli/commands.h"

namespace winnow::cli {

/// Numbers the files' names for their images, or for their classes, in the order in which they first come.
class SharedNames {
 public:
  size_t number_of(const std::string& name, size_t model);

  /// Notes names that look alike, and files that share no name with another. Boxes are fused only under one name, so
  /// two spellings would lower every score in silence. `kind` is "image" or "class".
  void note_mismatches(const std::string& kind, const std::vector<std::string>& paths) const;

  std::vector<std::string> list;

 private:
  struct FirstUse {
    size_t number;
    size_t model;
  };

  std::map<std::string, FirstUse> first_uses_;
  std::set<size_t> models_with_names_, models_that_share_;
};

/// The models' files, with one numbering of their images and of their classes.
class Ensemble {
 public:
  /// Reads the files. Throws if those that have boxes differ in their box format, or in naming images or classes.
  explicit Ensemble(const FuseArguments& arguments);

  BoxFormat format() const { return files_[first_with_boxes_.value_or(0)].format; }
  bool names_images() const { return !images.list[0].empty(); }
  std::string file_name(size_t model) const { return files::name_of(paths_[model]); }

  /// A frame for each model. That of a model which found nothing in the image is empty.
  std::vector<NmsFrame> frames_of(size_t image) const;

  /// Puts the error of an image's call in the terms of the files and the flags.
  Error reworded(const Error& error, size_t image) const;

  SharedNames images, classes;

 private:
  void check_alike(size_t first, size_t model) const;

  const std::vector<std::string>& paths_;
  std::vector<files::Boxes> files_;
  std::vector<std::map<size_t, files::Image>> images_of_file_;  ///< Keyed by the image's number in `images`.
  std::optional<size_t> first_with_boxes_;
};

}  // namespace winnow::cli
