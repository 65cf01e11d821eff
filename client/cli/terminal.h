#pragma once

// What the command says on standard error while it works.

#include <string>

#include "files/files.h"

namespace winnow::cli {

/// Prints a line such as "error: text", where `kind` is "error".
void print_message(const std::string& text, const char* kind);
inline void note(const std::string& text) { print_message(text, "note"); }

/// One line that is written over and at last erased. It shows only on a terminal.
class Progress {
 public:
  explicit Progress(std::string task) : task_(std::move(task)) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void show(double fraction);

 private:
  std::string task_;
  int percent_ = -1;
};

/// Calls `read`, such as files::read_boxes, showing its progress and its notes.
template <class Read>
auto read_with_progress(Read read, const std::string& path, files::ReadOptions options) {
  const std::string name = files::name_of(path);
  Progress progress("Reading " + name);
  options.progress = [&progress](double fraction) { progress.show(fraction); };
  options.note = [&name](const std::string& text) { note(name + ": " + text); };
  return read(path, options);
}

}  // namespace winnow::cli
