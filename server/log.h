#pragma once

#include <string>
#include <string_view>

#include "config.h"

namespace winnow::server {

/// Sends the log to standard error, a line for each entry, from a thread of its own. While nobody reads it, the oldest
/// lines are dropped, and no caller of `log` waits.
void start_logging(LogFormat format, LogLevel level);

/// Waits a little for the last lines to be written. Returns false if they were not: `exit` would then wait for ever.
bool flush_log();

size_t dropped_log_lines();

bool is_logged(LogLevel level);

/// `message` may hold any bytes, a caller's too: they cannot start a line or reach a terminal as controls.
void log(LogLevel level, std::string_view message);

/// The inside of a JSON string in plain ASCII, which is how both formats write a message.
std::string escaped(std::string_view text);

}  // namespace winnow::server
