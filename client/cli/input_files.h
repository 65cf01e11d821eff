#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <map>
#include <utility>

#include "winnow/error.h"

namespace winnow::cli {

/// The files that a command reads, which no output may replace under any name or link.
class InputFiles {
 public:
  void add(const std::filesystem::path& path) {
    if (struct stat file{}; stat(path.c_str(), &file) == 0) paths_[{file.st_dev, file.st_ino}] = path;
  }

  void refuse_as_output(const std::filesystem::path& output, const char* advice) const {
    struct stat file {};
    if (stat(output.c_str(), &file) != 0) return;
    if (const auto found = paths_.find({file.st_dev, file.st_ino}); found != paths_.end())
      throw invalid_argument("--output would replace ", found->second, ", which is an input; ", advice);
  }

 private:
  std::map<std::pair<dev_t, ino_t>, std::string> paths_;
};

}  // namespace winnow::cli
