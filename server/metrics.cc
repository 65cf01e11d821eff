#include "metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/summary.h>
#include <prometheus/text_serializer.h>

#include <map>
#include <mutex>
#include <utility>

#include "edge/catalog.h"
#include "log.h"

namespace winnow::server {
namespace series {

using prometheus::Counter;
using prometheus::Gauge;
using prometheus::Histogram;
using Labels = std::map<std::string, std::string>;

class Registry : public prometheus::Registry {
 public:
  Counter& counter(const std::string& name, const std::string& help, const Labels& labels = {}) {
    return prometheus::BuildCounter().Name("winnow_" + name).Help(help).Register(*this).Add(labels);
  }

  Gauge& gauge(const std::string& name, const std::string& help, const Labels& labels = {}) {
    return prometheus::BuildGauge().Name("winnow_" + name).Help(help).Register(*this).Add(labels);
  }

  Histogram& histogram(const std::string& name, const std::string& help, const Labels& labels,
                       const std::vector<double>& bounds) {
    return prometheus::BuildHistogram().Name("winnow_" + name).Help(help).Register(*this).Add(labels, bounds);
  }

  Histogram& seconds(const std::string& name, const std::string& help, const Labels& labels) {
    return histogram(
        name + "_duration_seconds", help, labels,
        {5e-6, 1e-5, 2e-5, 5e-5, 1e-4, 2e-4, 5e-4, 1e-3, 2e-3, 5e-3, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30});
  }
};

template <class Enum>
std::string label(Enum value) {
  return std::string(to_string(value));
}

struct MethodSeries {
  Histogram& duration;
  std::map<Code, Counter&> calls{};
};

struct RouteSeries {
  Counter& routed;
  Histogram& queue;
  Histogram& compute;
  Histogram& batch_size;
};

struct StageSeries {
  Histogram& upload;
  Histogram& kernel;
  Histogram& download;
  Counter& launches;
};

struct LaneSeries {
  Gauge& count;
  Counter& busy;
};

}  // namespace series

using namespace series;

struct Metrics::Series {
  Registry r;

  std::map<std::string_view, MethodSeries> methods;
  std::map<std::pair<int, Backend>, RouteSeries> routes;
  std::map<int, StageSeries> stages;
  std::map<Backend, LaneSeries> lanes;

  Counter& frames = r.counter("nms_frames_total", "Frames answered.");
  Counter& boxes_in = r.counter("nms_boxes_in_total", "Boxes in those frames.");
  Counter& boxes_kept = r.counter("nms_boxes_kept_total", "Boxes in their answers.");
  Counter& truncated = r.counter("nms_truncated_frames_total", "Frames from which a cap removed something.");
  Counter& dropped = invalid_rows("dropped");
  Counter& rejected = invalid_rows("rejected");
  std::map<std::string_view, Counter&> warnings = warning_counters();
  Counter& masks = r.counter("masks_total", "Instance masks made.");
  Counter& mask_pixels = r.counter("mask_pixels_total", "Pixels in the boxes of those masks.");
  Counter& elements = r.counter("reduce_elements_total", "Elements reduced.");
  Counter& diverted = r.counter("diverted_total", "Calls that went to the CPU because the GPU was shared.");
  Counter& bytes_by_value = input_bytes("value");
  Counter& bytes_by_reference = input_bytes("reference");
  Gauge& shared_regions = r.gauge("shared_memory_regions", "Regions of shared memory that are mapped.");
  Gauge& shared_bytes = r.gauge("shared_memory_bytes", "The size of those regions.");
  Gauge& gpu_shared = r.gauge("gpu_shared", "1 while another process keeps the GPU busy.");
  Gauge& gpu_wait = r.gauge("gpu_wait_seconds", "The wait for a turn on the GPU: the mean of the last twelve probes.");
  Gauge& queued_bytes = r.gauge("queued_bytes", "Memory of the calls that are waiting or running on a lane.");
  Gauge& open_streams = r.gauge("open_streams", "Open Stream calls.");
  Gauge& gpu_up = r.gauge("gpu_up", "1 while a GPU is in use and working.");
  Gauge& device_buffers = buffers("device");
  Gauge& pinned_buffers = buffers("pinned");
  Gauge& gpu_total = r.gauge("gpu_memory_total_bytes", "The GPU's memory.");
  Gauge& gpu_free = r.gauge("gpu_memory_free_bytes", "The GPU's memory that no process has taken.");

  Counter& refused_connections = r.counter("refused_connections_total", "Connections closed for --max-connections.");
  Counter& dropped_lines = r.counter("dropped_log_lines_total", "Lines lost while nobody read the log.");

  // Series about the scrapes themselves, under the names that prometheus-cpp's own web server gives them.
  Counter& scrapes = prometheus::BuildCounter().Name("exposer_scrapes_total").Help("Scrapes.").Register(r).Add({});
  Counter& scraped_bytes =
      prometheus::BuildCounter().Name("exposer_transferred_bytes_total").Help("Bytes of scrapes.").Register(r).Add({});
  prometheus::Summary& scrape_time =
      prometheus::BuildSummary()
          .Name("exposer_request_latencies")
          .Help("The time that scrapes took, in microseconds.")
          .Register(r)
          .Add({}, prometheus::Summary::Quantiles{{0.5, 0.05}, {0.9, 0.01}, {0.99, 0.001}});

  std::optional<int> device;
  std::mutex scrape_mutex;

  Counter& invalid_rows(const std::string& action) {
    return r.counter("nms_invalid_rows_total", "Invalid rows that were left out, or that failed their call.",
                     {{"action", action}});
  }
  std::map<std::string_view, Counter&> warning_counters() {
    std::map<std::string_view, Counter&> by_kind;
    for (const WarningKind kind : all<WarningKind>()) {
      by_kind.emplace(
          to_string(kind),
          r.counter("input_warnings_total", "Frames answered with a warning that their input is probably a mistake.",
                    {{"kind", label(kind)}}));
    }
    return by_kind;
  }
  Counter& input_bytes(const std::string& via) {
    return r.counter("input_bytes_total", "Bytes of requests, and of their arrays in shared memory.", {{"via", via}});
  }
  Gauge& buffers(const std::string& kind) {
    return r.gauge("gpu_buffer_bytes", "Memory held by the CUDA streams' buffers.", {{"kind", kind}});
  }
};

Metrics::Metrics(const ServerInfo& info) : series_(std::make_unique<Series>()) {
  Series& s = *series_;
  Registry& r = s.r;
  std::vector<std::string_view> methods{kInfoMethod, kStreamMethod};
  for (const Operation& operation : operations()) methods.push_back(operation.method);
  for (const std::string_view method : methods) {
    MethodSeries series{
        r.seconds("call", "From a call's arrival until its reply is ready.", {{"method", std::string(method)}})};
    for (const Code code :
         {Code::kOk, Code::kCancelled, Code::kInvalidArgument, Code::kDeadlineExceeded, Code::kResourceExhausted,
          Code::kInternal, Code::kUnavailable, Code::kUnauthenticated, Code::kNotFound, Code::kFailedPrecondition}) {
      series.calls.emplace(
          code, r.counter("calls_total", "Calls finished. A message on a stream counts as a call of its method.",
                          {{"method", std::string(method)}, {"code", label(code)}}));
    }
    s.methods.emplace(method, series);
  }
  for (int operation = 0; operation < std::ssize(operations()); ++operation) {
    const std::string name(operations()[operation].name);
    const Labels of{{"operation", name}};
    s.stages.emplace(operation, StageSeries{r.seconds("upload", "A batch's copy to the GPU, from CUDA events.", of),
                                            r.seconds("kernel", "A batch's kernels, from CUDA events.", of),
                                            r.seconds("download", "A batch's copy from the GPU, from CUDA events.", of),
                                            r.counter("kernel_launches_total", "Kernels launched.", of)});
    for (const Backend backend : all<Backend>()) {
      const Labels route{{"operation", name}, {"backend", label(backend)}};
      s.routes.emplace(
          std::pair(operation, backend),
          RouteSeries{r.counter("routed_total", "Valid calls, by where they were sent.", route),
                      r.seconds("queue", "From a call's admission until its batch began.", route),
                      r.seconds("compute", "A batch's whole time, by the host's clock.", route),
                      r.histogram("batch_size", "Calls in a batch.", route, {1, 2, 4, 8, 16, 32, 64, 128, 256})});
    }
  }
  for (const Backend backend : all<Backend>()) {
    const Labels of{{"backend", label(backend)}};
    s.lanes.emplace(backend, LaneSeries{r.gauge("lanes", "Threads that run jobs.", of),
                                        r.counter("lane_busy_seconds_total",
                                                  "Time spent running jobs, tiny ones run in place included.", of)});
  }
  r.gauge("build_info", "Always 1.",
          {{"version", info.version},
           {"backend", label(info.backend)},
           {"cpu_target", info.cpu_target},
           {"gpu", info.device ? info.device->name : ""},
           {"cuda", info.device ? info.device->runtime_version : ""}})
      .Set(1);
  if (!info.device) return;
  s.device = info.device->index;
  s.gpu_total.Set(static_cast<double>(info.device->memory_bytes));
  s.gpu_up.Set(1);
}

Metrics::~Metrics() = default;

std::string Metrics::scrape(size_t queued_bytes) {
  Series& s = *series_;
  const std::lock_guard lock(s.scrape_mutex);
  const TimePoint began_at = std::chrono::steady_clock::now();
  s.queued_bytes.Set(static_cast<double>(queued_bytes));
  s.dropped_lines.Increment(static_cast<double>(dropped_log_lines()) - s.dropped_lines.Value());
  try {
    if (s.device && s.gpu_up.Value() == 1) s.gpu_free.Set(static_cast<double>(free_device_bytes(*s.device)));
  } catch (const Error&) {
    s.gpu_up.Set(0);  // A lane will meet the same failure, and report it.
  }
  std::string page = prometheus::TextSerializer().Serialize(s.r.Collect());
  s.scrapes.Increment();
  s.scraped_bytes.Increment(static_cast<double>(page.size()));
  s.scrape_time.Observe(Seconds(std::chrono::steady_clock::now() - began_at).count() * 1e6);
  return page;
}

void Metrics::count_refused_connection() { series_->refused_connections.Increment(); }

void Metrics::count_call(std::string_view method, Code code, double seconds) {
  MethodSeries& series = series_->methods.at(method);
  series.calls.at(series.calls.contains(code) ? code : Code::kInternal).Increment();
  series.duration.Observe(seconds);
}

void Metrics::count_route(int operation, Backend backend) {
  series_->routes.at({operation, backend}).routed.Increment();
}

void Metrics::observe_queue(int operation, const Execution& execution) {
  series_->routes.at({operation, execution.backend}).queue.Observe(execution.queue_seconds);
}

void Metrics::observe_batch(int operation, Backend backend, size_t size, double seconds) {
  const RouteSeries& series = series_->routes.at({operation, backend});
  series.batch_size.Observe(static_cast<double>(size));
  series.compute.Observe(seconds);
  series_->lanes.at(backend).busy.Increment(seconds);
}

void Metrics::observe_stages(int operation, const BatchReport& report) {
  const StageSeries& series = series_->stages.at(operation);
  series.upload.Observe(report.upload_seconds);
  series.kernel.Observe(report.kernel_seconds);
  series.download.Observe(report.download_seconds);
  series.launches.Increment(report.launches);
}

void Metrics::count_diverted() { series_->diverted.Increment(); }

void Metrics::count_input(size_t bytes_by_value, size_t bytes_by_reference) {
  series_->bytes_by_value.Increment(static_cast<double>(bytes_by_value));
  if (bytes_by_reference > 0) series_->bytes_by_reference.Increment(static_cast<double>(bytes_by_reference));
}

void Metrics::count_frames(const FrameCounts& counts) {
  series_->frames.Increment(static_cast<double>(counts.frames));
  series_->boxes_in.Increment(static_cast<double>(counts.rows));
  series_->boxes_kept.Increment(static_cast<double>(counts.kept));
  if (counts.dropped > 0) series_->dropped.Increment(static_cast<double>(counts.dropped));
  if (counts.truncated > 0) series_->truncated.Increment(static_cast<double>(counts.truncated));
  for (const std::string& kind : counts.warnings) series_->warnings.at(kind).Increment();
}

void Metrics::count_masks(size_t masks, size_t pixels) {
  series_->masks.Increment(static_cast<double>(masks));
  series_->mask_pixels.Increment(static_cast<double>(pixels));
}

void Metrics::count_rejected_row() { series_->rejected.Increment(); }
void Metrics::count_elements(size_t elements) { series_->elements.Increment(static_cast<double>(elements)); }
void Metrics::add_lane(Backend backend) { series_->lanes.at(backend).count.Increment(); }
void Metrics::add_open_streams(int change) { series_->open_streams.Increment(change); }

void Metrics::change_held_memory(const HeldMemory& before, const HeldMemory& after) {
  series_->device_buffers.Increment(static_cast<double>(after.device_bytes) - static_cast<double>(before.device_bytes));
  series_->pinned_buffers.Increment(static_cast<double>(after.pinned_bytes) - static_cast<double>(before.pinned_bytes));
}

void Metrics::set_gpu_up(bool up) { series_->gpu_up.Set(up ? 1 : 0); }

void Metrics::set_gpu_sharing(bool is_shared, Seconds wait) {
  series_->gpu_shared.Set(is_shared ? 1 : 0);
  series_->gpu_wait.Set(wait.count());
}

void Metrics::set_shared_memory(size_t regions, size_t bytes) {
  series_->shared_regions.Set(static_cast<double>(regions));
  series_->shared_bytes.Set(static_cast<double>(bytes));
}

}  // namespace winnow::server
