#pragma once

// The winnow command's subcommands, apart from the parsing of their flags. Each prints to standard output, or throws.

#include <string>
#include <vector>

#include "cli/engine.h"
#include "files/files.h"
#include "files/text.h"
#include "winnow/client.h"

namespace winnow::cli {

/// A threshold for one class, whose name is a word or a number, as the file has it.
struct ClassThreshold {
  std::string name;
  float value;
};

struct ClassFlags {
  std::vector<ClassThreshold> iou{}, score{};
};

struct OutputFlags {
  bool json = false;
  bool explain = false;
  std::string rows_path{};  ///< "-" is standard output.
  std::string svg_path{};
  std::optional<std::string> svg_image{};

  bool writes_json_file() const { return files::lower_case(rows_path).ends_with(".json"); }
};

struct FileArguments {
  std::string path{};
  files::ReadOptions read{};
};

struct NmsArguments {
  std::vector<std::string> paths{};  ///< Files and folders.
  files::ReadOptions read{};
  NmsOptions options{};
  ClassFlags classes{};
};

struct DetectArguments {
  std::vector<std::string> paths{}, scores_paths{};  ///< Several only for yolov8_strides.
  std::string priors_path{}, prototypes_path{};
  std::vector<std::string> image_ids{};  ///< For COCO results.
  files::ReadOptions read{};
  std::optional<Shape> scores_shape{};
  std::vector<ImageSize> image_sizes{};
  std::vector<Transform> transforms{};
  std::vector<TileOffset> tile_offsets{};
  DetectOptions options{};
  ClassFlags classes{};
};

struct FuseArguments {
  std::vector<std::string> paths{};
  files::ReadOptions read{};
  FuseOptions options{};
};

struct ReduceArguments {
  FileArguments file{};
  ReduceOptions options{};
};

/// Runs NMS on one file.
void run_nms(Engine& engine, const NmsArguments& arguments, const OutputFlags& output);
/// Runs NMS on each file of several paths or a folder. A file that fails is named and passed over, and the run then
/// throws at its end.
void run_nms_on_each(Engine& engine, const NmsArguments& arguments, const OutputFlags& output);
void run_detect(Engine& engine, const DetectArguments& arguments, const OutputFlags& output);
void run_fuse(Engine& engine, const FuseArguments& arguments, const OutputFlags& output);
void run_reduce(Engine& engine, const ReduceArguments& arguments, bool json);
void run_info(Client& client, bool json);

}  // namespace winnow::cli
