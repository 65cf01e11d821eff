#pragma once

// Weighted boxes fusion. Each box moves the cluster that the next one is compared with, so it runs on the CPU alone.

#include <span>

#include "winnow/fuse.h"
#include "winnow/kernels/context.h"

namespace winnow {

/// Throws what `fuse` would for options out of range and for arrays whose lengths disagree. It reads no rows.
void check(std::span<const NmsFrame> models, const FuseOptions& options);

/// Of one image, with a frame for each model, on the calling thread. Throws on bad input.
FuseResult fuse(std::span<const NmsFrame> models, const FuseOptions& options = {}, const StopCheck& stop = {});

}  // namespace winnow
