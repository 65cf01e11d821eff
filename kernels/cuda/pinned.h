#pragma once

#include "winnow/array.h"

namespace winnow::cuda {

/// Whether the whole array lies in one PinnedMemory.
bool is_pinned(const ArrayView& array);

}  // namespace winnow::cuda
