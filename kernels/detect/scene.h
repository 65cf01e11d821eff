#pragma once

// A scene: the detections of all tiles, merged by one more NMS.

#include <functional>

#include "detect/request.h"

namespace winnow::decoding {

/// Throws unless the offsets and the options of merging fit the request.
void check_scene(const Request& request);

/// Throws for a scene. `call` is what cannot answer one.
void refuse_scene(const Request& request, const char* call);

using RunNms = std::function<NmsResult(const NmsFrame&, const NmsOptions&)>;

/// `admit` is the task's.
Detections merge_tiles(const Request& request, std::span<const Detections> tiles,
                       const std::function<void(size_t)>& admit, const RunNms& run_nms);

}  // namespace winnow::decoding
