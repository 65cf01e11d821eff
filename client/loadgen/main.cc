// winnow-loadgen.

#include <unistd.h>

#include "cli/server_flags.h"
#include "loadgen/report.h"

namespace winnow::loadgen {
namespace {

struct Arguments {
  cli::ServerFlags server{.options = {.timeout = std::chrono::seconds(10)}};
  TrafficOptions traffic;
  RunOptions run;
  std::optional<double> budget_ms;
  bool sweep = false;
  bool allow_errors = false;
  bool json = false;
};

void add_flags(CLI::App& app, Arguments& arguments) {
  app.option_defaults()->always_capture_default()->group("Load");
  RunOptions& run = arguments.run;
  CLI::Option* rate =
      app.add_option("--rate", run.rate, "Open loop: calls a second, with latency counted from when each was due")
          ->check(CLI::Range(1e-3, 1e8));
  CLI::Option* concurrency =
      app.add_option("--concurrency", run.concurrency, "Closed loop: callers that each wait for their reply")
          ->check(CLI::Range(1, 4096))
          ->excludes(rate);
  cli::add_choice<Arrivals>(app, "--arrivals", run.arrivals, "When the calls of --rate are due")
      ->default_str("poisson");
  app.add_option_function<int>(
         "--cameras", [&run](int count) { run.cameras = count, run.arrivals = Arrivals::kCameras; },
         "This many calls of --rate are due together")
      ->check(CLI::Range(1, 1 << 20));
  app.add_option("--duration", run.seconds, "Seconds, after the warm-up")->check(CLI::Range(1e-3, 1e7));
  app.add_option("--calls", run.calls, "End sooner, after this many")->check(CLI::NonNegativeNumber);
  app.add_option("--warmup", run.warmup_seconds, "Seconds of load that are not counted")->check(CLI::Range(0.0, 1e7));
  app.add_flag("--stream", run.stream, "Use Stream: one for each caller, or with --rate for each connection");
  app.add_option("--connections", run.connections, "To each server")->check(CLI::Range(1, 1024));
  app.add_option("--max-attempts", arguments.server.options.max_attempts,
                 "Tries of a call that gets UNAVAILABLE or that the server drops")
      ->check(CLI::Range(1, 5));

  app.option_defaults()->group("Requests");
  TrafficOptions& traffic = arguments.traffic;
  app.add_option("--workload", traffic.workloads,
                 "NAME[:WEIGHT], several for a mix: KIND-N (detector, aerial, sparse, uniform, chain, pile, rotated), "
                 "a head (yolov8-8400, yolov8-32x8400, segment-100) or OP-SHAPE (softmax-64x1000)")
      ->delimiter(',')
      ->default_str("detector-1000");
  app.add_option("--frames-per-call", traffic.frames_per_call, "For NMS")->check(CLI::Range(1, 1 << 20));
  cli::add_option_flags(app, traffic.nms, {"iou_threshold", "score_threshold", "metric", "method"});
  app.add_flag("--classes", traffic.with_classes, "Send the classes of named workloads");
  app.add_option("--variants", traffic.variants, "Differing inputs for each workload, up to 64 MiB")
      ->check(CLI::Range(1, 1 << 20));
  app.add_option("--seed", traffic.seed, "Of those inputs");
  app.add_flag_callback(
      "--no-check", [&traffic] { traffic.check = false; }, "Do not compare replies with the local CPU kernels");

  app.option_defaults()->group("Files");
  CLI::Option* file =
      app.add_option("--file", traffic.files, "Frames of your own, as winnow nms reads them; with --layout, heads")
          ->default_str("");
  cli::add_read_flags(app, traffic.read);
  cli::add_column_flags(app, traffic.read);
  cli::add_option_flags(app, traffic.file_heads,
                        {"layout", "channels_last", "class_count", "normalized", "network_size"});
  app.get_option("--layout")->needs(file);

  app.option_defaults()->group("Verdict");
  CLI::Option* budget = cli::add_optional(app, "--p99-budget-ms", arguments.budget_ms, "Fail if p99 is above this")
                            ->check(CLI::PositiveNumber);
  app.add_flag("--sweep", arguments.sweep, "Find the highest rate within the budget, starting from --rate")
      ->needs(budget)
      ->excludes(concurrency);
  app.add_flag("--allow-errors", arguments.allow_errors, "Do not fail on calls that got an error");
  app.add_flag("--json", arguments.json, "Print JSON");
  app.option_defaults()->group("Server");
  arguments.server.add_to(app);
}

std::optional<std::string> why_failed(const Tally& tally, const Arguments& arguments) {
  if (tally.wrong > 0) return concat(tally.wrong, " answers were wrong");
  if (!tally.errors.empty() && !arguments.allow_errors)
    return concat(tally.calls - tally.ok, " calls failed: ", tally.first_messages.begin()->second);
  if (!arguments.budget_ms) return std::nullopt;
  if (tally.ok == 0) return "no call was answered";
  const double p99_ms = tally.latency.seconds_at(0.99) * 1e3;
  return p99_ms > *arguments.budget_ms
             ? std::optional(concat("p99 is ", p99_ms, " ms, over the budget of ", *arguments.budget_ms, " ms"))
             : std::nullopt;
}

Tally run_with_progress(const Arguments& arguments, const Traffic& traffic, const RunOptions& options) {
  const bool in_place = isatty(STDERR_FILENO) != 0;
  Tally tally =
      run_load(arguments.server.target, arguments.server.options, traffic, options, [in_place](const Tally& so_far) {
        std::cerr << (in_place ? "\r\033[K" : "") << progress_line(so_far) << (in_place ? "" : "\n");
      });
  if (in_place) std::cerr << "\r\033[K";
  return tally;
}

/// Doubles or halves the rate until one holds and one misses, then closes in to 10%. A wrong answer ends it.
Report sweep(const Arguments& arguments, const Traffic& traffic) {
  constexpr int kMostTrials = 20;
  RunOptions options = arguments.run;
  if (options.rate == 0) options.rate = 1000;
  Report report;
  std::optional<double> missed;
  for (int trial = 0; trial < kMostTrials && options.rate * options.seconds >= 1; ++trial) {
    const Tally tally = run_with_progress(arguments, traffic, options);
    const bool held = tally.errors.empty() && !why_failed(tally, arguments);
    report.sweep.push_back({options.rate, tally.latency.seconds_at(0.99), held});
    (held ? report.highest_rate : missed) = options.rate;
    if (held || tally.wrong > 0 || !report.highest_rate) report.tally = tally;
    if (tally.wrong > 0 || (missed && report.highest_rate && *missed < *report.highest_rate * 1.1)) break;
    options.rate = !missed                ? options.rate * 2
                   : !report.highest_rate ? options.rate / 2
                                          : std::sqrt(*missed * *report.highest_rate);
  }
  return report;
}

int run(int argc, char** argv) {
  Arguments arguments;
  CLI::App app(
      "Loads a Winnow server, checks every reply, and reports latency. Exits with 1 on a wrong answer, an error or a "
      "missed budget.",
      "winnow-loadgen");
  app.footer(
      "Examples:\n  winnow-loadgen --concurrency 32 --stream\n  winnow-loadgen --rate 960 --cameras 32 --p99-budget-ms "
      "5\n  winnow-loadgen --sweep --p99-budget-ms 2 --duration 3");
  add_flags(app, arguments);
  return cli::parse_and_run(app, argc, argv, [&] {
    const cli::ServerFlags& server = arguments.server;
    if (!server.options.shared_memory.empty())
      arguments.traffic.memory = std::make_shared<InputMemory>(server.target, server.options);
    const Traffic traffic(arguments.traffic);
    const Report report =
        arguments.sweep ? sweep(arguments, traffic) : Report{run_with_progress(arguments, traffic, arguments.run)};
    print_report(std::cout, report, arguments.json);
    if (const std::optional<std::string> why = why_failed(report.tally, arguments)) throw std::runtime_error(*why);
    if (arguments.sweep && !report.highest_rate) throw std::runtime_error("no rate held");
    return 0;
  });
}

}  // namespace
}  // namespace winnow::loadgen

int main(int argc, char** argv) { return winnow::loadgen::run(argc, argv); }
