#include "cli/data_set.h"

#include <algorithm>
#include <map>

#include "cli/input_files.h"
#include "cli/terminal.h"
#include "files/text.h"

namespace winnow::cli {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> files_under(const fs::path& folder, std::span<const std::string_view> extensions) {
  std::vector<fs::path> found;
  std::vector<fs::path> others;
  for (auto entry = fs::recursive_directory_iterator(folder); entry != fs::end(entry); ++entry) {
    const fs::path& path = entry->path();
    std::error_code unreadable;  // Reading it will say why.
    if (path.filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (entry->is_symlink() || !entry->is_directory(unreadable)) {
      (std::ranges::count(extensions, files::lower_case(path.extension().string())) > 0 ? found : others)
          .push_back(path);
    }
  }
  std::string kinds;
  for (const std::string_view extension : extensions) kinds += concat(kinds.empty() ? "" : " ", extension);
  if (found.empty()) throw invalid_argument(folder.string(), ": no file in it ends in ", kinds);
  if (!others.empty())
    note(concat("not read, since only ", kinds, " files are: ", std::ranges::min(others).string(),
                others.size() > 1 ? concat(" and ", others.size() - 1, " more") : ""));
  std::ranges::sort(found);
  return found;
}

void check_outputs(std::span<const DataFile> all) {
  InputFiles inputs;
  for (const DataFile& file : all) inputs.add(file.path);
  std::map<fs::path, const fs::path*> outputs;
  for (const DataFile& file : all) {
    inputs.refuse_as_output(file.output, "choose a folder outside the inputs");
    const auto [entry, is_new] = outputs.try_emplace(fs::weakly_canonical(fs::absolute(file.output)), &file.path);
    if (!is_new)
      throw invalid_argument(entry->second->string(), " and ", file.path.string(), " would both be written to ",
                             file.output.string(), "; give a folder that holds both");
  }
}

}  // namespace

bool is_data_set(std::span<const std::string> paths) {
  std::error_code unreadable;
  return paths.size() > 1 || (paths.size() == 1 && paths[0] != "-" && fs::is_directory(paths[0], unreadable));
}

std::vector<DataFile> list_files(std::span<const std::string> paths, std::span<const std::string_view> extensions,
                                 const fs::path& output_folder) {
  std::vector<DataFile> all;
  const auto add = [&](const fs::path& path, const fs::path& name) {
    all.push_back({path, output_folder.empty() ? fs::path() : output_folder / name});
  };
  for (const fs::path path : paths) {
    if (std::error_code unreadable; !fs::is_directory(path, unreadable)) {
      add(path, path.filename());
      continue;
    }
    const fs::path own_folder = paths.size() > 1 ? fs::canonical(path).filename() : "";
    for (const fs::path& file : files_under(path, extensions)) add(file, own_folder / file.lexically_relative(path));
  }
  if (!output_folder.empty()) check_outputs(all);
  return all;
}

}  // namespace winnow::cli
