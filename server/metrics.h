#pragma once

#include <memory>
#include <string>
#include <vector>

#include "scheduler/job.h"
#include "winnow/warning.h"

namespace winnow::server {

/// Totals over the frames or images of one call.
struct FrameCounts {
  size_t frames = 0, rows = 0, kept = 0, dropped = 0, truncated = 0;
  std::vector<std::string> warnings{};  ///< The kind of each warning.

  void add(size_t its_rows, size_t its_kept, int64_t its_dropped, bool is_truncated,
           const std::vector<Warning>& its_warnings) {
    ++frames;
    rows += its_rows;
    kept += its_kept;
    dropped += its_dropped;
    truncated += is_truncated ? 1 : 0;
    for (const Warning& warning : its_warnings) warnings.push_back(warning.kind);
  }
};

/// The Prometheus series. All exist from the start, since looking one up costs twenty times as much as updating it.
/// An operation is given by its place in `operations()`. Safe from any thread.
class Metrics {
 public:
  explicit Metrics(const ServerInfo& info);
  Metrics(const Metrics&) = delete;
  Metrics& operator=(const Metrics&) = delete;
  ~Metrics();

  /// Returns every series in Prometheus's text format.
  std::string scrape(size_t queued_bytes);

  void count_refused_connection();
  void count_call(std::string_view method, Code code, double seconds);
  void count_route(int operation, Backend backend);
  void observe_queue(int operation, const Execution& execution);
  void observe_batch(int operation, Backend backend, size_t size, double seconds);
  void observe_stages(int operation, const BatchReport& report);
  void count_diverted();
  void count_input(size_t bytes_by_value, size_t bytes_by_reference);
  void count_frames(const FrameCounts& counts);
  void count_masks(size_t masks, size_t pixels);
  void count_rejected_row();
  void count_elements(size_t elements);

  void add_lane(Backend backend);
  void add_open_streams(int change);
  void change_held_memory(const HeldMemory& before, const HeldMemory& after);
  void set_gpu_up(bool up);
  void set_gpu_sharing(bool is_shared, Seconds wait);
  void set_shared_memory(size_t regions, size_t bytes);

 private:
  struct Series;
  std::unique_ptr<Series> series_;
};

}  // namespace winnow::server
