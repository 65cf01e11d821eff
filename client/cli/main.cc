// The winnow command's flags.

#include "cli/commands.h"
#include "cli/data_set.h"
#include "cli/detect_flags.h"
#include "cli/json_output.h"
#include "cli/nms_flags.h"
#include "cli/server_flags.h"

namespace winnow::cli {
namespace {

struct Arguments {
  ServerFlags server{.options = {.timeout = std::chrono::seconds(60)}};
  OutputFlags output{};
  NmsArguments nms{};
  DetectArguments detect{};
  NmsOptions merge{};
  FuseArguments fuse{};
  ReduceArguments reduce{};
  bool liveness = false;
  bool local = false;
};

CLI::App& add_command(CLI::App& app, const std::string& name, const std::string& help, const std::string& examples) {
  return *app.add_subcommand(name, help)
              ->fallthrough()
              ->footer("Examples:\n" + examples + "\n\nSee winnow --help for --local, --server, --json and TLS.");
}

void add_output_flags(CLI::App& command, OutputFlags& output, const std::string& rows_help) {
  command.option_defaults()->group("Output");
  command.add_option("-o,--output", output.rows_path, rows_help + "; - is standard output")->type_name("FILE");
  CLI::Option* svg = command.add_option("--svg", output.svg_path, "Draw one image's boxes")->type_name("FILE");
  add_optional(command, "--svg-image", output.svg_image, "Which image; the first unless set")->needs(svg);
}

CLI::App& add_nms(CLI::App& app, NmsArguments& arguments, OutputFlags& output) {
  CLI::App& nms = add_command(app, "nms", "Keep the best of each group of overlapping boxes",
                              "  winnow nms boxes.csv --iou 0.5 --explain --svg boxes.svg\n"
                              "  winnow nms results.json --class-iou 1=0.7 -o kept.json\n"
                              "  winnow nms tiles.csv --metric ios --method merge_union\n"
                              "  winnow nms labels --format yolo --local -o kept");
  nms.add_option("file", arguments.paths,
                 "Files or folders of boxes and scores, as CSV, TSV, COCO results or .npy; - is standard input")
      ->required();
  nms.option_defaults()->group("File");
  add_read_flags(nms, arguments.read);
  add_column_flags(nms, arguments.read);
  add_nms_flags(nms, arguments.options, arguments.classes);
  add_output_flags(nms, output, "Write the kept rows, in the file's format; for several files, to this folder");
  nms.add_flag("--explain", output.explain, "Say which row suppressed which, and by what overlap");
  return nms;
}

CLI::App& add_detect(CLI::App& app, DetectArguments& arguments, NmsOptions& merge, OutputFlags& output) {
  CLI::App& detect =
      add_command(app, "detect", "Turn a detector's raw output into detections",
                  "  winnow detect head.npy --layout yolov8 --network-size 640 --image-size 1920x1080\n"
                  "  winnow detect head.raw --layout yolov5 --shape 25200,85 -o detections.csv\n"
                  "  winnow detect boxes.npy --layout rtdetr --scores logits.npy --image-size 1920x1080");
  add_head_flags(detect, arguments);
  add_decoding_flags(detect, arguments);
  add_nms_flags(detect, arguments.options.nms, arguments.classes);
  detect.get_option("--score-threshold")->default_str(concat(kDetectScoreThreshold));
  add_scene_flags(detect, arguments, merge);
  add_output_flags(detect, output, "Write the detections as CSV, or to a .json file as COCO results");
  detect.add_option("--image-id", arguments.image_ids, "In COCO results; once for each image, or else 0, 1 and so on")
      ->allow_extra_args(false)
      ->type_name("ID");
  return detect;
}

CLI::App& add_fuse(CLI::App& app, FuseArguments& arguments, OutputFlags& output) {
  CLI::App& fuse = add_command(app, "fuse", "Fuse the detections of several models into weighted means",
                               "  winnow fuse first.json second.json --weights 2,1 -o fused.json");
  fuse.add_option("files", arguments.paths, "The detections of each model, as winnow nms reads them")->required();
  add_option_flags(fuse, arguments.options);
  fuse.option_defaults()->group("File");
  add_read_flags(fuse, arguments.read);
  add_column_flags(fuse, arguments.read);
  fuse.option_defaults()->group("Output");
  fuse.add_option("-o,--output", output.rows_path,
                  "Write the result as CSV, or to a .json file as COCO results; - is standard output")
      ->type_name("FILE");
  return fuse;
}

CLI::App& add_reduce(CLI::App& app, ReduceArguments& arguments) {
  CLI::App& reduce = add_command(app, "reduce", "Reduce a tensor, whole or along one axis",
                                 "  winnow reduce logits.npy --op topk --k 5 --axis -1\n"
                                 "  winnow reduce depth.raw --shape 480,640 --dtype float16 --op max");
  add_option_flags(reduce, arguments.options);
  reduce.get_option("--op")->required()->default_str("");
  reduce
      .add_option("file", arguments.file.path,
                  "A tensor, as .npy, CSV ([rows, columns]), or raw with --shape; - is standard input")
      ->required();
  reduce.option_defaults()->group("File");
  add_read_flags(reduce, arguments.file.read);
  return reduce;
}

/// A second file from standard input would be empty, which some formats take for a file without boxes.
void check_standard_input(const Arguments& arguments) {
  const DetectArguments& detect = arguments.detect;
  int64_t uses = 0;
  for (const std::vector<std::string>& paths :
       {detect.paths, detect.scores_paths, {detect.priors_path, detect.prototypes_path}, arguments.fuse.paths})
    uses += std::ranges::count(paths, "-");
  if (uses > 1) throw CLI::ValidationError("only one file can be -, since standard input can be read only once");
}

void check_together(const Arguments& arguments) {
  const OutputFlags& output = arguments.output;
  const int writers =
      (output.json || output.explain ? 1 : 0) + (output.rows_path == "-" ? 1 : 0) + (output.svg_path == "-" ? 1 : 0);
  if (writers > 1) throw CLI::ValidationError("with - for --output or --svg, nothing else can go to standard output");
  if (output.explain && is_soft(arguments.nms.options.method))
    throw CLI::ValidationError("--explain", "a soft method lowers scores, and no one row suppresses another");
  if (is_data_set(arguments.nms.paths) &&
      (output.rows_path == "-" || !output.svg_path.empty() || (output.explain && !output.json) ||
       std::ranges::count(arguments.nms.paths, "-") > 0))
    throw CLI::ValidationError("-, --svg and --explain without --json are for one file, not several or a folder");
  if (!arguments.detect.prototypes_path.empty() && !output.json && !output.writes_json_file())
    throw CLI::ValidationError("--prototypes", "a table has no room for masks; give --json, or -o FILE.json");
}

int run_health(Client& client, const Arguments& arguments) {
  const bool serving = client.health({}, arguments.liveness ? "liveness" : "");
  const char* status = serving ? "SERVING" : "NOT_SERVING";
  if (arguments.output.json) {
    print_json(std::cout, {{"status", status}});
  } else {
    std::cout << status << '\n';
  }
  return serving ? 0 : 1;
}

int run(int argc, char** argv) {
  Arguments arguments;
  CLI::App app("Sends files to a Winnow server, which winnow-server starts, or with --local works on them itself.",
               "winnow");
  app.footer(
      "Examples:\n"
      "  winnow nms boxes.csv --iou 0.5\n"
      "  winnow detect head.npy --layout yolov8\n"
      "  winnow reduce logits.npy --op topk --k 5 --axis -1\n"
      "  winnow info --server 127.0.0.1:50051\n\n"
      "Each subcommand has its own --help. The exit status is 0 on success, 1 on a failure,\n"
      "and 2 on a mistake in the command line.");
  app.require_subcommand(1);
  const CLI::App& nms = add_nms(app, arguments.nms, arguments.output);
  const CLI::App& detect = add_detect(app, arguments.detect, arguments.merge, arguments.output);
  const CLI::App& fuse = add_fuse(app, arguments.fuse, arguments.output);
  const CLI::App& reduce = add_reduce(app, arguments.reduce);
  const CLI::App& info = add_command(app, "info", "Show the server's version, GPU and limits", "  winnow info --json");
  CLI::App& health = add_command(app, "health", "Exit with 0 if the server is ready for calls",
                                 "  until winnow health; do sleep 1; done");
  health.add_flag("--liveness", arguments.liveness, "Ask only whether it is sound, which it is while it shuts down");
  app.add_flag("--json", arguments.output.json, "Print JSON");
  app.add_flag("--local", arguments.local, "Compute here, on the CPU, with no server");
  arguments.server.add_to(app);

  return parse_and_run(app, argc, argv, [&] {
    check_together(arguments);
    check_standard_input(arguments);
    if (detect) complete(detect, arguments.detect, arguments.merge);
    const ServerFlags& server = arguments.server;
    if (info || health) {
      if (arguments.local) throw CLI::ValidationError("--local", "info and health ask a server");
      Client client(server.target, server.options);
      return health ? run_health(client, arguments) : (run_info(client, arguments.output.json), 0);
    }
    const std::unique_ptr<Engine> engine =
        arguments.local ? local_engine() : remote_engine(server.target, server.options);
    try {
      if (nms) (is_data_set(arguments.nms.paths) ? run_nms_on_each : run_nms)(*engine, arguments.nms, arguments.output);
      if (detect) run_detect(*engine, arguments.detect, arguments.output);
      if (fuse) run_fuse(*engine, arguments.fuse, arguments.output);
      if (reduce) run_reduce(*engine, arguments.reduce, arguments.output.json);
    } catch (const Error& error) {
      if (error.code() != Code::kUnavailable) throw;
      throw Error(error.code(), concat(error.what(), "\nWith --local, winnow needs no server."));
    }
    return 0;
  });
}

}  // namespace
}  // namespace winnow::cli

int main(int argc, char** argv) { return winnow::cli::run(argc, argv); }
