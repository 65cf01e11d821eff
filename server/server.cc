#include "server.h"

#include <sched.h>
#include <unistd.h>

#include <condition_variable>
#include <thread>

#include "edge/listener.h"
#include "edge/registrar.h"
#include "edge/service.h"
#include "log.h"
#include "memory.h"
#include "metrics_page.h"

namespace winnow::server {
namespace {

/// How long a stopping server waits for callers to read their replies.
constexpr Seconds kReplyPatience{10};

constexpr auto kMemoryReviewInterval = std::chrono::milliseconds(50);

/// The limit on incoming bytes for the health port, whose messages are a few bytes each.
constexpr size_t kHealthIncomingBytes = size_t{16} << 20;
/// gRPC gets this much for incoming messages under any cap on memory, so that small calls are not reset for ever.
constexpr size_t kLeastIncomingBytes = size_t{4} << 20;

ServerInfo describe(const Config& config, Hardware& hardware) {
  ServerInfo info{WINNOW_VERSION, Backend::kCpu, "", cpu_target(), std::nullopt, config.limits};
  if (config.shared_memory_listen.empty()) info.limits.max_shared_bytes = 0;
  const std::string on_cpu = concat("all work runs on the CPU (", info.cpu_target, ")");
  if (config.backend == BackendChoice::kCpu) {
    info.backend_note = concat(on_cpu, ", as --backend cpu asks");
    return info;
  }
  const Outcome<DeviceInfo> gpu = hardware.find_gpu(config.device);
  if (!gpu.ok()) {
    if (config.backend == BackendChoice::kCuda) throw gpu.error().within("--backend cuda needs a GPU");
    if (config.missing_gpu == MissingGpu::kFail) throw gpu.error().within("--missing-gpu fail needs a GPU");
    info.backend_note = concat("no GPU is in use: ", gpu.error().what(), "; ", on_cpu);
    return info;
  }
  info.backend = Backend::kCuda;
  info.device = gpu.value();
  info.backend_note = config.backend == BackendChoice::kCuda
                          ? concat("all work runs on GPU ", config.device, " (", gpu.value().name, ")")
                          : concat("work runs on GPU ", config.device, " (", gpu.value().name, "), or on the CPU (",
                                   info.cpu_target, ") where that is faster");
  return info;
}

int usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

/// Half the machine's cores, as gRPC itself would choose. Those that a cpuset has no room for cost little.
size_t max_pollers() { return std::clamp(sysconf(_SC_NPROCESSORS_CONF) / 2, 2L, 16L); }

std::vector<LaneSpec> make_lanes(const Config& config, Backend best_backend, Hardware& hardware, Metrics& metrics) {
  std::vector<LaneSpec> lanes;
  const auto add = [&](Backend backend, Size size, int count) {
    for (int i = 0; i < count; ++i) {
      lanes.push_back({backend, size, hardware.make_executor(backend, size, config, metrics)});
      metrics.add_lane(backend);
    }
  };
  if (best_backend == Backend::kCuda) {
    add(Backend::kCuda, Size::kSmall, config.streams);
    add(Backend::kCuda, Size::kLarge, 1);
    add(Backend::kCuda, Size::kLong, 1);
  }
  // There are CPU lanes even under --backend cuda, since Fuse has no GPU kernels.
  const int threads = config.cpu_threads > 0 ? config.cpu_threads : usable_cores();
  add(Backend::kCpu, Size::kSmall, threads);
  add(Backend::kCpu, Size::kLarge, std::max(1, threads / 2));
  add(Backend::kCpu, Size::kLong, std::max(1, threads / 2));
  return lanes;
}

SchedulerOptions scheduler_options(const Config& config) {
  return {.max_queued_bytes = static_cast<size_t>(config.limits.max_queued_bytes),
          .max_batch_size = static_cast<size_t>(config.max_batch_size),
          .max_batch_bytes = 2 * kLargeCallBytes,
          .batch_delay = std::chrono::microseconds(config.batch_delay_us),
          .max_work = Seconds(config.limits.max_work_seconds),
          .hang_time = Seconds(config.hang_seconds)};
}

struct ConnectionLimits {
  size_t main, health, regions;
};

/// Shares the descriptors out, so that probes and scrapes find one however many callers connect.
ConnectionLimits connection_limits(const Config& config) {
  constexpr int kOtherFiles = 128 + 2 * MetricsPage::kMaxConnections;  // CUDA alone opens dozens.
  const int descriptors = raise_descriptor_limit();
  const int spare = std::max(descriptors - kOtherFiles, descriptors / 4);
  const int health = std::clamp(spare / 8, 1, 1024);
  const int regions = config.shared_memory_listen.empty() ? 0 : std::clamp(spare / 4, 1, 4096);
  const int main = std::clamp(spare - health - regions, 1, config.max_connections);
  if (main < config.max_connections) {
    log(LogLevel::kWarning, concat("the limit of ", descriptors, " open files allows ", main,
                                   " connections, fewer than --max-connections ", config.max_connections));
  }
  return {static_cast<size_t>(main), static_cast<size_t>(health), static_cast<size_t>(regions)};
}

size_t max_incoming_bytes(const Config& config) {
  return config.max_incoming_bytes > 0 ? config.max_incoming_bytes : size_t{4} * longest_received_message(config);
}

size_t allowed_incoming_bytes(const Config& config, const std::optional<MemoryBudget>& budget) {
  return std::min(max_incoming_bytes(config),
                  budget ? std::max(budget->incoming_bytes(), kLeastIncomingBytes) : SIZE_MAX);
}

void warn_if_flags_exceed(const MemoryBudget& budget, const Config& config) {
  const size_t allowed = max_incoming_bytes(config) + 2 * static_cast<size_t>(config.limits.max_queued_bytes);
  if (allowed <= budget.bytes) return;
  log(LogLevel::kWarning,
      concat("--max-incoming-bytes and twice --max-queued-bytes allow ", allowed >> 20, " MiB, but ", budget.source,
             " leaves the server ", budget.bytes >> 20, " MiB; calls that do not fit will be refused"));
}

}  // namespace

struct Server::Parts {
  Parts(Config given, Hardware& hardware, std::function<void()> fault_handler)
      : config(std::move(given)),
        on_fault(std::move(fault_handler)),
        info(describe(config, hardware)),
        metrics(info),
        regions(info.limits.max_shared_bytes, info.device ? std::optional(config.device) : std::nullopt, metrics),
        scheduler(
            scheduler_options(config), make_lanes(config, info.backend, hardware, metrics),
            hardware.make_executor(Backend::kCpu, Size::kTiny, config, metrics),
            [this](const std::string& reason) { lose_gpu(reason); }, [&hardware] { return hardware.now(); }),
        router(config.backend, info.device ? hardware.make_probe(config.device) : nullptr, scheduler, metrics),
        dispatcher(config, regions, router, scheduler, metrics),
        service(dispatcher, info) {}

  void lose_gpu(const std::string& reason) {
    metrics.set_gpu_up(false);
    fail(concat("the GPU is lost: ", reason));
  }

  void fail(const std::string& message) {
    log(LogLevel::kError, message);
    set_unhealthy(true);
    if (on_fault) on_fault();
  }

  /// Keeps gRPC's share of memory in step with the cap, until it is told to stop.
  void follow_memory_cap(const std::stop_token& stop) {
    std::condition_variable_any never;
    std::unique_lock lock(listeners_mutex);
    while (!never.wait_for(lock, stop, kMemoryReviewInterval, [&] { return stop.stop_requested(); })) {
      const Outcome<std::optional<MemoryBudget>> budget = attempt(review_memory);
      if (budget.ok() && !listeners.empty())
        listeners.front().limit_incoming_bytes(allowed_incoming_bytes(config, budget.value()));
      if (is_memory_nearly_gone()) cut_off_backlogs();
    }
  }

  void cut_off_backlogs() {
    size_t ended = 0;
    for (Listener& listener : listeners) ended += listener.cut_off_backlogs();
    if (ended > 0)
      log(LogLevel::kWarning, concat("memory is nearly gone, so ", ended, " connections with a backlog were closed"));
  }

  void set_unhealthy(bool is_fault) {
    const std::lock_guard lock(listeners_mutex);
    faulted |= is_fault;
    for (Listener& listener : listeners) listener.set_health(false, !faulted);
  }

  const Config config;
  const std::function<void()> on_fault;
  const ServerInfo info;
  Metrics metrics;
  Regions regions;
  Scheduler scheduler;
  Router router;
  Dispatcher dispatcher;
  Service service;

  std::mutex listeners_mutex;  ///< Guards the next two.
  bool faulted = false;
  std::list<Listener> listeners;  ///< The first serves calls, and a second only health.

  std::optional<Registrar> registrar;
  std::optional<MetricsPage> metrics_page;
  std::jthread memory_follower;
  std::string address, metrics_address = "off", health_address;
};

Server::Server(Config config, Hardware& hardware, std::function<void()> on_fault)
    : parts_(std::make_unique<Parts>(std::move(config), hardware, std::move(on_fault))) {
  Parts& p = *parts_;
  const bool lacks_gpu = p.config.backend == BackendChoice::kAuto && !p.info.device;
  log(lacks_gpu ? LogLevel::kWarning : LogLevel::kInfo, concat("Winnow ", p.info.version, ": ", p.info.backend_note));

  const ConnectionLimits connections = connection_limits(p.config);
  const auto on_refusal = [&p, next_line = TimePoint()]() mutable {
    p.metrics.count_refused_connection();
    if (std::chrono::steady_clock::now() < next_line) return;
    next_line = std::chrono::steady_clock::now() + std::chrono::seconds(10);
    log(LogLevel::kWarning, "refusing connections: as many are open as --max-connections and the limit on files allow");
  };
  const auto on_death = [&p](const std::string& why) { p.fail(concat("a listening socket is dead: ", why)); };

  // The registrar starts before gRPC, so that a client which finds its regions gone can register them again at once.
  if (!p.config.shared_memory_listen.empty()) p.registrar.emplace(p.config, connections.regions, p.regions);

  const std::lock_guard lock(p.listeners_mutex);
  const Listener& main = p.listeners.emplace_back(
      p.config, ListenerOptions{p.config.listen, "--listen", credentials_for(p.config), &p.service, max_pollers(),
                                connections.main, max_incoming_bytes(p.config), on_refusal, on_death});
  p.address = main.addresses().at(0);
  if (!p.config.health_listen.empty()) {
    const ListenerOptions health{{p.config.health_listen},
                                 "--health-listen",
                                 grpc::InsecureServerCredentials(),
                                 nullptr,
                                 1,
                                 connections.health,
                                 kHealthIncomingBytes,
                                 on_refusal,
                                 on_death};
    p.health_address = p.listeners.emplace_back(p.config, health).addresses()[0];
  }
  if (p.config.metrics_listen != "off" && !p.config.metrics_listen.empty()) {
    p.metrics_page.emplace(p.config.metrics_listen, [&p] { return p.metrics.scrape(p.scheduler.queued_bytes()); });
    p.metrics_address = p.metrics_page->address();
  }

  // The memory budget is first measured now, so that all the threads above count as held, and not as room for calls.
  p.memory_follower = std::jthread([&p](const std::stop_token& stop) { p.follow_memory_cap(stop); });
  const std::optional<MemoryBudget> budget = review_memory();
  if (budget) warn_if_flags_exceed(*budget, p.config);
  p.listeners.front().limit_incoming_bytes(allowed_incoming_bytes(p.config, budget));

  std::string others;
  for (size_t i = 1; i < main.addresses().size(); ++i) others += " and " + main.addresses()[i];
  log(LogLevel::kInfo, concat("ready: gRPC on ", p.address, others, ", metrics on ", p.metrics_address,
                              p.health_address.empty() ? "" : ", health on ", p.health_address,
                              p.registrar ? ", shared memory on " : "", p.config.shared_memory_listen));
}

Server::~Server() { stop(); }

const std::string& Server::address() const { return parts_->address; }
const std::string& Server::metrics_address() const { return parts_->metrics_address; }
const std::string& Server::health_address() const { return parts_->health_address; }

void Server::set_not_ready() { parts_->set_unhealthy(false); }

void Server::stop() {
  set_not_ready();
  // Streams close first, or a client would spend its retries on a stream that refuses every message while others drain.
  parts_->service.close_streams({Code::kUnavailable, "the server is shutting down"});
  parts_->scheduler.drain();
  parts_->service.await_replies(kReplyPatience);
  std::list<Listener> listeners;
  {
    const std::lock_guard lock(parts_->listeners_mutex);
    listeners.swap(parts_->listeners);
  }
  listeners.clear();
  parts_->registrar.reset();
}

}  // namespace winnow::server
