#pragma once

// Sharing the frames of one call among threads.

#include "winnow/kernels/context.h"

namespace winnow {

using ItemWork = std::function<void(size_t item, CpuContext& own, const StopCheck& stop)>;

/// Does `work` for each item, on the context's threads unless they must go `in_turn`. It throws what the first item
/// that failed threw, as a loop would. Only the calling thread asks `stop`.
void for_each_item(CpuContext& context, size_t count, const StopCheck& stop, const ItemWork& work,
                   bool in_turn = false);

}  // namespace winnow
