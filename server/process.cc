// winnow-server as a process: signals in, an exit code out.

#include <absl/synchronization/mutex.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "log.h"
#include "memory.h"
#include "server.h"

namespace winnow::server {
namespace {

constexpr int kFaultSignal = SIGUSR1;  // Wakes the main thread; `faulted` is what counts.

/// Blocks the signals that the main thread waits for. Call it before any thread starts, so that all inherit the mask.
sigset_t block_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int each : {SIGTERM, SIGINT, kFaultSignal}) sigaddset(&signals, each);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

int serve(const Config& config, Hardware& hardware, const sigset_t& signals) {
  std::atomic<bool> faulted = false;
  Server server(config, hardware, [&faulted] {
    faulted = true;
    // Ends the process even if the driver holds up the way out. Process 1 of a container ignores an unhandled alarm.
    std::signal(SIGALRM, [](int /*signal*/) { std::_Exit(EXIT_FAILURE); });
    alarm(30);
    kill(getpid(), kFaultSignal);
  });

  for (int received = kFaultSignal; received == kFaultSignal && !faulted;) sigwait(&signals, &received);
  if (!faulted) {
    server.set_not_ready();
    log(LogLevel::kInfo, concat("stopping: not ready, and serving for ", config.shutdown_grace_seconds, " s more"));
    const auto grace = static_cast<int64_t>(config.shutdown_grace_seconds * 1e9);
    const timespec wait{grace / 1'000'000'000, grace % 1'000'000'000};
    sigtimedwait(&signals, nullptr, &wait);  // A second signal cuts the grace period short.
  }
  server.stop();
  log(LogLevel::kInfo, "stopped");
  if (!faulted) return EXIT_SUCCESS;
  flush_log();
  std::_Exit(EXIT_FAILURE);  // Destructors would wait for the GPU.
}

}  // namespace

int run_server(int argc, const char* const* argv, Hardware& hardware) {
  int exit_code = 0;
  const std::optional<Config> config = parse_flags(argc, argv, exit_code);
  if (!config) return exit_code;
  const sigset_t signals = block_signals();
  shrink_thread_stacks();
  std::signal(SIGPIPE, SIG_IGN);  // The log's reader may leave.
  // Debian builds Abseil with this check, which takes a global lock whenever gRPC takes one of its own.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  start_logging(config->log_format, config->log_level);
  try {
    exit_code = serve(*config, hardware, signals);
  } catch (const std::exception& error) {
    log(LogLevel::kError, error.what());
    exit_code = EXIT_FAILURE;
  }
  if (!flush_log()) std::_Exit(exit_code);
  return exit_code;
}

}  // namespace winnow::server
