// One mask's bands, a row of pixels at a time. Only the cells under its window are computed, each once.

#include <algorithm>
#include <array>
#include <utility>

#include "masks/cpu.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "masks/cpu_paint.cc"
#include <hwy/foreach_target.h>  // Compiles this file once for each instruction set. Must precede highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace winnow::masking::HWY_NAMESPACE {

/// The logits of `count` cells of one row, from the cell `first` on. Each is summed in the order of the prototypes.
template <class Values>
void sum_prototypes(const decoding::Prototypes& prototypes, const Values values, const float* coefficients,
                    uint32_t first, size_t count, float* __restrict logits) {
  const decoding::Plane& plane = prototypes.plane;
  const size_t step = plane.anchor_stride;
  std::fill_n(logits, count, 0.0F);
  for (uint32_t i = 0; i < prototypes.count; ++i) {
    const auto* cells = values.elements + plane.index(first, i);
    const float coefficient = coefficients[i];
    if (step == 1) {
      for (size_t cell = 0; cell < count; ++cell) logits[cell] += coefficient * values.of(cells[cell]);
    } else {
      for (size_t cell = 0; cell < count; ++cell) logits[cell] += coefficient * values.of(cells[cell * step]);
    }
  }
}

void paint_rows(const Canvas& canvas, const float* coefficients, const Window& window, uint32_t* bands,
                StopMeter& meter) {
  const decoding::Prototypes& prototypes = canvas.prototypes;
  const size_t width = window.width;
  std::vector<Sample> columns(width);
  for (int32_t i = 0; i < window.width; ++i) columns[i] = canvas.x.sample(window.x + i);
  const uint32_t first_cell = columns.front().cell;
  std::vector<float> logits(columns.back().next - first_cell + 1);

  // Two rows of cells, blended along x to the window's columns. Each has the place of its number's lowest bit.
  std::vector<float> blended(2 * width);
  std::array<uint32_t, 2> held{UINT32_MAX, UINT32_MAX};
  const auto row_of_cells = [&](uint32_t row) HWY_ATTR {
    float* out = blended.data() + row % 2 * width;
    if (std::exchange(held[row % 2], row) == row) return out;
    prototypes.plane.with_values([&](const auto& values) HWY_ATTR {
      sum_prototypes(prototypes, values, coefficients, row * prototypes.columns + first_cell, logits.size(),
                     logits.data());
    });
    for (size_t i = 0; i < width; ++i)
      out[i] = blend(logits[columns[i].cell - first_cell], logits[columns[i].next - first_cell], columns[i].fraction);
    meter.spend(logits.size() * prototypes.count);
    return out;
  };

  for (int32_t row = 0; row < window.height; ++row) {
    const auto [cell, next, fraction] = canvas.y.sample(window.y + row);
    const float* above = row_of_cells(cell);
    const float* below = row_of_cells(next);
    uint32_t* __restrict words = bands + row / kBandRows * width;
    const uint32_t bit = 1U << row % kBandRows;
    for (size_t i = 0; i < width; ++i) words[i] |= blend(above[i], below[i], fraction) > 0 ? bit : 0;
    meter.spend(width);
  }
}

}  // namespace winnow::masking::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace winnow::masking {

HWY_EXPORT(paint_rows);

void paint(const Canvas& canvas, const float* coefficients, const Window& window, std::vector<uint32_t>& bands,
           StopMeter& meter) {
  bands.assign(words_of(window), 0);
  if (!bands.empty()) HWY_DYNAMIC_DISPATCH(paint_rows)(canvas, coefficients, window, bands.data(), meter);
}

}  // namespace winnow::masking
#endif
