#pragma once

#include <memory>
#include <string>

#include "operations/operation.h"
#include "scheduler/job.h"

namespace winnow::server {

/// The Prometheus series. All exist from the start, since looking one up costs twenty times as much as updating it.
/// Safe from any thread.
class Metrics {
 public:
  explicit Metrics(const ServerInfo& info);
  Metrics(const Metrics&) = delete;
  Metrics& operator=(const Metrics&) = delete;
  ~Metrics();

  /// In Prometheus's text format.
  std::string scrape(size_t queued_bytes);

  void count_refused_connection();
  void count_call(Method method, Code code, double seconds);
  void count_route(Operation operation, Backend backend);
  void observe_queue(Operation operation, const Execution& execution);
  void observe_batch(Operation operation, Backend backend, size_t size, double seconds);
  void observe_stages(Operation operation, const BatchReport& report);
  void count_frame(size_t rows, size_t kept, int64_t dropped, bool truncated);
  void count_rejected_row();
  void count_elements(size_t elements);

  void add_lane(Backend backend);
  void add_open_streams(int change);
  void change_held_memory(const HeldMemory& before, const HeldMemory& after);
  void set_gpu_up(bool up);

 private:
  struct Series;
  std::unique_ptr<Series> series_;
};

}  // namespace winnow::server
