#include "log.h"

#include <google/protobuf/stubs/common.h>
#include <grpc/support/log.h>
#include <grpcpp/version_info.h>
#include <spdlog/async.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <future>
#include <nlohmann/json.hpp>

#include "winnow/error.h"

#define WINNOW_GRPC_LOGS_THROUGH_ABSEIL (GRPC_CPP_VERSION_MAJOR > 1 || GRPC_CPP_VERSION_MINOR >= 65)
#if WINNOW_GRPC_LOGS_THROUGH_ABSEIL
#include <absl/log/globals.h>
#include <absl/log/initialize.h>
#include <absl/log/log_sink_registry.h>
#endif

// From version 22 on, protobuf logs through Abseil.
#if GOOGLE_PROTOBUF_VERSION < 4022000
#include <google/protobuf/stubs/logging.h>
#endif

namespace winnow::server {
namespace {

constexpr size_t kQueuedLines = 1024;

/// Never freed: gRPC's threads outlive main, and may log.
const std::shared_ptr<spdlog::details::thread_pool>& log_thread() {
  static const auto* const kThread =
      new std::shared_ptr(std::make_shared<spdlog::details::thread_pool>(kQueuedLines, 1));
  return *kThread;
}

/// A sink that reports a flush. The queue is in order, so every earlier line has been written by then.
struct FlushSignal final : spdlog::sinks::base_sink<std::mutex> {
  std::promise<void> flushed;

  void sink_it_(const spdlog::details::log_msg& /*line*/) override {}
  void flush_() override { flushed.set_value(); }
};

std::shared_ptr<spdlog::logger> queued_logger(spdlog::sink_ptr sink) {
  return std::make_shared<spdlog::async_logger>("winnow", std::move(sink), log_thread(),
                                                spdlog::async_overflow_policy::overrun_oldest);
}

spdlog::level::level_enum spdlog_level(LogLevel level) {
  return static_cast<spdlog::level::level_enum>(spdlog::level::debug + static_cast<int>(level));
}

#if WINNOW_GRPC_LOGS_THROUGH_ABSEIL
struct GrpcSink final : absl::LogSink {
  GrpcSink() {
    absl::InitializeLog();
    absl::SetStderrThreshold(absl::LogSeverity::kFatal);
    absl::AddLogSink(this);
  }
  void Send(const absl::LogEntry& entry) override {
    log(entry.log_severity() == absl::LogSeverity::kInfo ? LogLevel::kDebug : LogLevel::kWarning,
        concat("gRPC: ", entry.text_message()));
  }
};

void capture_grpc_log() {
  [[maybe_unused]] static const auto* const sink = new GrpcSink;  // Never freed: gRPC's threads outlive main.
}
#else
void capture_grpc_log() {
  gpr_set_log_function([](gpr_log_func_args* entry) { log(LogLevel::kWarning, concat("gRPC: ", entry->message)); });
}
#endif

/// Protobuf writes a line for each message with text that is not UTF-8. The caller gets an error for it anyway.
void capture_protobuf_log() {
#if GOOGLE_PROTOBUF_VERSION < 4022000
  google::protobuf::SetLogHandler([](google::protobuf::LogLevel level, const char*, int, const std::string& message) {
    log(level == google::protobuf::LOGLEVEL_FATAL ? LogLevel::kError : LogLevel::kDebug, concat("protobuf: ", message));
  });
#endif
}

}  // namespace

void start_logging(LogFormat format, LogLevel level) {
  spdlog::set_default_logger(queued_logger(std::make_shared<spdlog::sinks::stderr_sink_mt>()));
  spdlog::set_pattern(format == LogFormat::kJson ? R"({"time":"%Y-%m-%dT%H:%M:%S.%fZ","level":"%l","message":"%v"})"
                                                 : "%Y-%m-%dT%H:%M:%S.%eZ %-7l %v",
                      spdlog::pattern_time_type::utc);
  spdlog::set_level(spdlog_level(level));
  capture_grpc_log();
  capture_protobuf_log();
}

bool flush_log() {
  const auto signal = std::make_shared<FlushSignal>();
  const std::future<void> flushed = signal->flushed.get_future();
  // In newer versions of spdlog `flush` blocks, so it gets a thread of its own.
  std::thread([signal] { queued_logger(signal)->flush(); }).detach();
  return flushed.wait_for(std::chrono::seconds(1)) == std::future_status::ready;
}

size_t dropped_log_lines() { return log_thread()->overrun_counter(); }

bool is_logged(LogLevel level) { return spdlog::should_log(spdlog_level(level)); }

void log(LogLevel level, std::string_view message) { spdlog::log(spdlog_level(level), escaped(message)); }

std::string escaped(std::string_view text) {
  const std::string quoted = nlohmann::json(text).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
  return quoted.substr(1, quoted.size() - 2);
}

}  // namespace winnow::server
