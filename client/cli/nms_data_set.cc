// winnow nms on several files. One is in memory at a time.

#include <iostream>
#include <map>
#include <set>

#include "cli/calls.h"
#include "cli/data_set.h"
#include "cli/flag_names.h"
#include "cli/nms_calls.h"
#include "cli/terminal.h"
#include "winnow/kernels/nms.h"

namespace winnow::cli {
namespace {

class DataSetRun {
 public:
  DataSetRun(Engine& engine, const NmsArguments& arguments, const OutputFlags& output)
      : engine_(engine), arguments_(arguments), output_(output) {}

  /// Throws only what would stop every other file too.
  void take(const DataFile& file) {
    const std::string name = file.path.string();
    try {
      add_up(name, suppress_and_write(name, file.output));
    } catch (const Error& error) {
      if (error.code() != Code::kInvalidArgument && error.code() != Code::kResourceExhausted) throw;
      ++failures_;
      const std::string message = error.what();
      print_message(message.starts_with(name) ? message : concat(name, ": ", message), "error");
      if (output_.json) print_json(std::cout, {{"file", name}, {"error", message}});
    }
  }

  void finish() {
    for (const auto& [label, count] : absences_) {
      if (count == rows_.size()) note(concat("no file has a row of class ", files::quote(label)));
    }
    for (const auto& [text, count] : files_by_note_) {
      if (count > 1) note(concat(count, " files in all had this: ", text));
    }
    if (wants_table(output_))
      print_sheet(std::cout,
                  {{"file", "boxes", "kept"}, rows_.size(), [this](size_t i, auto& cells) { cells = rows_[i]; }});
    total_.outcome =
        concat("Kept ", kept_, " of ", given_, " boxes from ", rows_.size(), rows_.size() == 1 ? " file" : " files");
    if (total_.images == rows_.size()) total_.images = 1;  // A summary of one image does not mention images.
    if (!output_.json) print_summary(total_, output_);
    if (failures_ > 0)
      throw invalid_argument(failures_, " of ", failures_ + rows_.size(), " files failed, as named above");
  }

 private:
  NmsReport suppress_and_write(const std::string& name, const std::filesystem::path& target) {
    files::ReadOptions read = arguments_.read;
    read.note = [&](const std::string& text) {
      if (files_by_note_[text]++ == 0) note(concat(name, ": ", text));
    };
    NmsReport report{files::read_boxes(name, read)};
    std::set<std::string> absent;
    report.options =
        options_for(report.input, arguments_, output_, [&](const std::string& label) { absent.insert(label); });
    suppress(engine_, report, name);
    if (!target.empty()) {
      std::filesystem::create_directories(target.parent_path());
      write_file(target, [&](std::ostream& out) { report.input.source->write(out, kept_rows(report)); });
    }
    for (const std::string& label : absent) ++absences_[label];
    return report;
  }

  void add_up(const std::string& name, const NmsReport& report) {
    size_t kept = 0;
    std::set<std::string> kinds;
    for (const NmsResult& result : report.results) {
      kept += result.indices.size();
      for (const Warning& warning : result.warnings) {
        if (kinds.insert(warning.kind).second && files_by_note_["the warning " + warning.kind]++ == 0)
          note_warning(warning, name);
      }
    }
    const Summary own = summary_of(report);
    total_ = {"", total_.images + own.images, total_.truncated || own.truncated, total_.dropped + own.dropped,
              combined(total_.execution, own.execution)};
    kept_ += kept;
    given_ += report.input.scores.size();
    rows_.push_back({name, files::text_of(report.input.scores.size()), files::text_of(kept)});
    if (output_.json) print_json(std::cout, json_of(report, {{"file", name}}));
  }

  Engine& engine_;
  const NmsArguments& arguments_;
  const OutputFlags& output_;
  std::vector<std::vector<std::string>> rows_;   ///< Of the table: one for each file that succeeded.
  std::map<std::string, size_t> files_by_note_;  ///< How many files each note applied to.
  std::map<std::string, size_t> absences_;       ///< How many files lack each class that a flag names.
  Summary total_{};
  size_t given_ = 0, kept_ = 0, failures_ = 0;
};

}  // namespace

void run_nms_on_each(Engine& engine, const NmsArguments& arguments, const OutputFlags& output) {
  try {
    check(arguments.options);
  } catch (const Error& error) {
    throw Error(error.code(), with_flags(error.what()));
  }
  const std::vector<std::string_view> extensions =
      arguments.read.shape    ? std::vector<std::string_view>{".raw", ".bin"}
      : arguments.read.format ? std::vector<std::string_view>{".txt"}
                              : std::vector<std::string_view>{".csv", ".tsv", ".txt", ".json", ".npy"};
  const std::vector<DataFile> all = list_files(arguments.paths, extensions, output.rows_path);
  DataSetRun run(engine, arguments, output);
  {
    Progress progress(concat("Working through ", all.size(), " files"));
    for (size_t i = 0; i < all.size(); ++i) {
      progress.show(static_cast<double>(i) / static_cast<double>(all.size()));
      run.take(all[i]);
    }
  }
  run.finish();
}

}  // namespace winnow::cli
