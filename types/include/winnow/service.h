#pragma once

// What a server says of itself and of the calls that it ran.

#include <cstdint>
#include <optional>
#include <string>

#include "winnow/device_info.h"
#include "winnow/fields.h"

namespace winnow {

struct Execution {
  Backend backend = Backend::kCpu;
  int batch_size = 1;          ///< How many calls ran together, this one included.
  double queue_seconds = 0;    ///< From admission until the batch began.
  double compute_seconds = 0;  ///< From then until it had its answers.
};

/// Each is a flag of winnow-server with the same name, and these are the defaults.
struct Limits {
  int64_t max_message_bytes = int64_t{256} << 20;
  int64_t max_boxes_per_frame = 4'000'000;
  int64_t max_frames_per_call = 4096;
  int64_t max_rank = 8;
  int64_t max_queued_bytes = int64_t{1} << 30;
  double max_work_seconds = 30;
  int64_t max_stream_in_flight = 64;
  int64_t max_soft_boxes_per_frame = 100'000;
  int64_t max_shared_bytes = int64_t{4} << 30;  ///< A server that takes no shared memory reports 0.
  int64_t max_mask_pixels = 1'000'000'000;
};

template <>
inline constexpr auto kFields<Limits> = std::tuple{
    field(&Limits::max_message_bytes, "max_message_bytes"),
    field(&Limits::max_boxes_per_frame, "max_boxes_per_frame"),
    field(&Limits::max_soft_boxes_per_frame, "max_soft_boxes_per_frame"),
    field(&Limits::max_frames_per_call, "max_frames_per_call"),
    field(&Limits::max_rank, "max_rank"),
    field(&Limits::max_queued_bytes, "max_queued_bytes"),
    field(&Limits::max_work_seconds, "max_work_seconds"),
    field(&Limits::max_stream_in_flight, "max_stream_in_flight"),
    field(&Limits::max_shared_bytes, "max_shared_bytes"),
    field(&Limits::max_mask_pixels, "max_mask_pixels"),
};

struct ServerInfo {
  std::string version;
  Backend backend = Backend::kCpu;  ///< kCuda if a GPU is in use.
  std::string backend_note;         ///< How work is routed, or why no GPU is in use.
  std::string cpu_target;
  std::optional<DeviceInfo> device;
  Limits limits;
};

}  // namespace winnow
