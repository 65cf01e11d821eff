#include <CLI/CLI.hpp>
#include <algorithm>
#include <cctype>
#include <climits>

#include "config.h"
#include "winnow/kernels/nms.h"

namespace winnow::server {
namespace {

/// Adds flags that can also be set as WINNOW_* in the environment. Values are checked in callbacks, since some
/// versions of CLI11 pass over an environment variable that fails a validator.
class Flags {
 public:
  explicit Flags(CLI::App& app) : app_(app) {}

  void group(const std::string& name) { app_.option_defaults()->group(name); }

  template <class T>
  CLI::Option* text(const std::string& name, T& value, const std::string& help) {
    return with_variable(name, app_.add_option(name, value, help)->capture_default_str());
  }

  template <class T>
  CLI::Option* number(const std::string& name, T& value, std::type_identity_t<T> least, std::type_identity_t<T> most,
                      const std::string& help) {
    const auto set = [=, &value](const T& given) {
      if (!(given >= least && given <= most))
        throw CLI::ValidationError(name, concat(given, " is not in [", least, ", ", most, "]"));
      value = given;
    };
    return with_variable(name, app_.add_option_function<T>(name, set, help)->default_str(concat(value)));
  }

  void threshold(const std::string& name, GpuThreshold& value, const std::string& help) {
    number(name, value.amount, 0, INT64_MAX, help)->each([&value](const std::string&) { value.is_explicit = true; });
  }

  template <class Enum>
  void choice(const std::string& name, Enum& value, const std::string& help) {
    const auto set = [name, &value](const std::string& given) {
      try {
        value = parse<Enum>(given, "value");
      } catch (const Error& error) {
        throw CLI::ValidationError(name, error.what());
      }
    };
    with_variable(name,
                  app_.add_option_function<std::string>(name, set, help)->default_str(std::string(to_string(value))));
  }

 private:
  static CLI::Option* with_variable(std::string name, CLI::Option* option) {
    std::transform(name.begin(), name.end(), name.begin(), [](char c) { return c == '-' ? '_' : std::toupper(c); });
    return option->envname("WINNOW" + name.substr(1));
  }

  CLI::App& app_;
};

void add_flags(Flags flags, Config& config) {
  constexpr double kDay = 86400;
  Limits& limits = config.limits;

  flags.group("Addresses");
  flags.text("--listen", config.listen, "HOST:PORT or unix:PATH for gRPC; several may be joined by commas")
      ->delimiter(',');
  flags.text("--metrics-listen", config.metrics_listen, "HOST:PORT for Prometheus to scrape, or off");
  flags.text("--health-listen", config.health_listen,
             "An address that serves only gRPC health, without TLS, for probes");
  flags.text("--shared-memory-listen", config.shared_memory_listen,
             "Path of a socket at which clients on this machine register shared memory; off unless set");

  flags.group("Where work runs");
  flags.choice("--backend", config.backend, "auto: the GPU where it is faster; cuda: only the GPU; cpu: only the CPU");
  flags.choice("--missing-gpu", config.missing_gpu,
               "With auto and no usable GPU. warn: serve on the CPU; fail: do not start");
  flags.number("--device", config.device, 0, 1023, "Which GPU");
  flags.number("--streams", config.streams, 1, 64,
               "CUDA streams for small jobs; large and long ones have one more each");
  flags.number("--cpu-threads", config.cpu_threads, 0, 1024, "Threads for CPU jobs; 0 is one for each core");
  flags.number("--max-batch-size", config.max_batch_size, 1, 65536, "Calls in one GPU batch; 1 turns batching off");
  flags.number("--batch-delay-us", config.batch_delay_us, 0, 1'000'000, "How long a free stream waits for more calls");
  flags.threshold(
      "--nms-gpu-from-boxes", config.nms_gpu_from_boxes,
      "With auto, calls with this many boxes go to the GPU; a merged or ios box counts as 2, a rotated one as "
      "8, a soft one as 16");
  flags.threshold("--reduce-gpu-from-elements", config.reduce_gpu_from_elements,
                  "With auto, softmax and logsumexp of this many elements go to the GPU, topk of a tenth, and in "
                  "shared memory the other reductions of four times as many");
  flags.threshold(
      "--detect-gpu-from-scores", config.detect_gpu_from_scores,
      "With auto, heads with this many class scores go to the GPU if they lie in shared memory, need softmax, or "
      "have a score threshold below 0.05");
  flags.number("--retained-bytes", config.retained_bytes, 0, INT64_MAX,
               "A stream's buffer that grew past this is freed after its job");

  flags.group("Limits");
  flags.number("--max-message-bytes", limits.max_message_bytes, 1024, INT_MAX / 2,
               "Of a request, of a reply, and of the candidates of a Detect call");
  flags.number("--max-boxes-per-frame", limits.max_boxes_per_frame, 1, kMaxNmsRows, "Boxes in one frame");
  flags.number("--max-soft-boxes-per-frame", limits.max_soft_boxes_per_frame, 1, kMaxNmsRows,
               "The same for soft NMS, whose time can grow with their square");
  flags.number("--max-mask-pixels", limits.max_mask_pixels, 1, int64_t{1} << 40,
               "Pixels in the boxes of one call's masks");
  flags.number("--max-frames-per-call", limits.max_frames_per_call, 1, 1 << 20, "Frames in one call");
  flags.number("--max-rank", limits.max_rank, 1, 64, "Axes of a tensor");
  flags.number("--max-queued-bytes", limits.max_queued_bytes, 1024, INT64_MAX / 2,
               "Of calls that wait or run; more get UNAVAILABLE");
  flags.number("--max-shared-bytes", limits.max_shared_bytes, 1, INT64_MAX / 2,
               "Of all the regions of shared memory that clients have registered");
  flags.number("--max-incoming-bytes", config.max_incoming_bytes, 0, INT64_MAX / 2,
               "Of messages still being received; past it, open calls are reset. 0 is room for four of the longest");
  flags.number("--max-work-seconds", limits.max_work_seconds, 1e-3, kDay, "A call that computes for longer is stopped");
  flags.number("--max-stream-in-flight", limits.max_stream_in_flight, 1, 65536, "Unanswered messages on one stream");
  flags.number("--max-connections", config.max_connections, 1, INT_MAX, "Open connections; more are closed at once");
  flags.number("--max-calls-per-connection", config.max_calls_per_connection, 1, 65536,
               "Open calls and streams on one connection");

  flags.group("Life cycle");
  flags.number("--max-connection-age-seconds", config.max_connection_age_seconds, 0, kDay,
               "Clients then reconnect, and so find new replicas; 0 is never");
  flags.number("--hang-seconds", config.hang_seconds, 1e-3, kDay,
               "A kernel still running this long after --max-work-seconds ends the process");
  flags.number("--shutdown-grace-seconds", config.shutdown_grace_seconds, 0, kDay,
               "After SIGTERM, go on serving for this long while not ready");

  flags.group("Access");
  flags.text("--tls-cert", config.tls_cert, "PEM file of the server's certificate chain; turns TLS on");
  flags.text("--tls-key", config.tls_key, "PEM file of its private key");
  flags.text("--tls-client-ca", config.tls_client_ca,
             "PEM file of the authority that must have signed each client's certificate");
  flags.text("--token-file", config.token_file, "File of a bearer token that every call but health must carry");

  flags.group("Logging");
  flags.choice("--log-format", config.log_format, "text or json");
  flags.choice("--log-level", config.log_level, "debug (which adds each failed call), info, warning or error");
}

}  // namespace

std::optional<Config> parse_flags(int argc, const char* const* argv, int& exit_code) {
  Config config;
  CLI::App app("Serves exact NMS, detector decoding and reductions over gRPC, on the GPU where there is one.",
               "winnow-server");
  app.set_version_flag("--version", WINNOW_VERSION);
  add_flags(Flags(app), config);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    exit_code = app.exit(error) == 0 ? 0 : 2;
    return std::nullopt;
  }
  return config;
}

}  // namespace winnow::server
