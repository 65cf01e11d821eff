#pragma once

// The host's share of preparing a frame, for either device.

#include <cstdint>
#include <optional>
#include <vector>

#include "common/status.h"
#include "nms/rows.h"
#include "winnow/kernels/nms.h"

namespace winnow::suppression {

/// Throws for more rows than one call takes.
void check_row_count(size_t rows);

bool is_valid_offset(double x, double y);
Error offset_error(size_t tile);

std::vector<Thresholds> per_class_table(const NmsOptions& options);

/// `per_class` is where the kernel will find `per_class_table(options)`.
ThresholdTable threshold_table(const NmsOptions& options, const Thresholds* per_class);

/// The table that `Input::shifts` points to.
std::vector<Shift> shift_table(const NmsFrame& frame);

/// `per_class` and `shifts` are where the kernel will find those tables.
Input input_of(const NmsFrame& frame, const NmsStrides& strides, const NmsOptions& options, const Thresholds* per_class,
               const Shift* shifts);

inline bool needs_keepers(const NmsOptions& options) { return options.return_keeper || is_merging(options.method); }

inline constexpr uint32_t kNoCap = UINT32_MAX;

inline uint32_t cap_of(const std::optional<int64_t>& cap) {
  return cap && *cap < kNoCap ? static_cast<uint32_t>(*cap) : kNoCap;
}

/// A refused row. It keeps the row and the fault, so that Detect can name the anchor instead.
struct RowError : Error {
  RowError(uint32_t refused, Fault cause, BoxFormat format)
      : Error(nms_error(status_of(cause, format), refused)), row(refused), fault(cause) {}

  uint32_t row;
  Fault fault;
};

}  // namespace winnow::suppression
