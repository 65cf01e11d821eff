#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "winnow/names.h"
#include "winnow/service.h"

namespace winnow::server {

enum class BackendChoice { kAuto, kCuda, kCpu };
enum class MissingGpu { kWarn, kFail };
enum class LogFormat { kText, kJson };
enum class LogLevel { kDebug, kInfo, kWarning, kError };

/// The amount of work from which a call goes to the GPU.
struct GpuThreshold {
  int64_t amount;
  bool is_explicit = false;  ///< A flag set it, so it holds even while another process shares the GPU.
};

/// The flags of winnow-server, whose help text is in flags.cc.
struct Config {
  std::vector<std::string> listen{"127.0.0.1:50051"};
  std::string metrics_listen = "127.0.0.1:9464";
  std::string health_listen{};
  std::string shared_memory_listen{};

  BackendChoice backend = BackendChoice::kAuto;
  MissingGpu missing_gpu = MissingGpu::kWarn;
  int device = 0;
  int streams = 4;
  int cpu_threads = 0;
  int64_t max_batch_size = 256;
  int64_t batch_delay_us = 0;
  GpuThreshold nms_gpu_from_boxes{1500};
  GpuThreshold reduce_gpu_from_elements{100'000};
  GpuThreshold detect_gpu_from_scores{50'000};
  int64_t retained_bytes = int64_t{256} << 20;

  Limits limits{};
  int64_t max_incoming_bytes = 0;
  int max_connections = 10'000;
  int max_calls_per_connection = 256;
  double max_connection_age_seconds = 300;
  double hang_seconds = 10;
  double shutdown_grace_seconds = 0;

  std::string tls_cert{};
  std::string tls_key{};
  std::string tls_client_ca{};
  std::string token_file{};

  LogFormat log_format = LogFormat::kText;
  LogLevel log_level = LogLevel::kInfo;
};

/// Reads the command line and the environment. After --help or a mistake it prints a message, sets `exit_code` and
/// returns nothing.
std::optional<Config> parse_flags(int argc, const char* const* argv, int& exit_code);

}  // namespace winnow::server

namespace winnow {

template <>
inline constexpr auto kNames<server::BackendChoice> = names("auto", "cuda", "cpu");
template <>
inline constexpr auto kNames<server::MissingGpu> = names("warn", "fail");
template <>
inline constexpr auto kNames<server::LogFormat> = names("text", "json");
template <>
inline constexpr auto kNames<server::LogLevel> = names("debug", "info", "warning", "error");

}  // namespace winnow
