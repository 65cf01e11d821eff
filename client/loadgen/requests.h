#pragma once

// From an input to a request that knows its right answer.

#include "loadgen/traffic.h"
#include "workloads/workloads.h"

namespace winnow::loadgen {

struct KnownFrame {
  std::shared_ptr<const void> owner;
  NmsFrame frame;
  NmsResult expected;
};

/// A request for each frame, holding it and those after it.
std::vector<Request> nms_requests(std::vector<KnownFrame> frames, const NmsOptions& nms_options,
                                  const TrafficOptions& options);

Request reduce_request(workloads::Reduction reduction, const TrafficOptions& options);

/// `owner` holds what `input` points to.
Request detect_request(std::shared_ptr<const void> owner, DetectInput input, const DetectOptions& detect_options,
                       const TrafficOptions& options);

/// Each image of `options.files` is a frame; or with a layout, each file is a head.
std::vector<Request> file_requests(const TrafficOptions& options);

}  // namespace winnow::loadgen
