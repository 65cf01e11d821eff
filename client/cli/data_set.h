#pragma once

// The files that a command line's paths stand for, and where each one's output goes.

#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace winnow::cli {

/// Whether there are several paths, or a folder.
bool is_data_set(std::span<const std::string> paths);

struct DataFile {
  std::filesystem::path path;
  std::filesystem::path output;  ///< Where the file's result goes. Empty if there is no output folder.
};

/// A folder gives its files with one of the `extensions`, at any depth and in the order of their names, but for hidden
/// ones. Throws if an output would replace an input or another output.
std::vector<DataFile> list_files(std::span<const std::string> paths, std::span<const std::string_view> extensions,
                                 const std::filesystem::path& output_folder);

}  // namespace winnow::cli
