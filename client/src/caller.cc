#include "as_future.h"

namespace winnow {

NmsResult Caller::nms(const NmsFrame& frame, const NmsOptions& options, Timeout timeout) {
  return std::move(nms_frames({&frame, 1}, options, timeout).frames.at(0));
}

std::future<NmsReply> Caller::nms_async(std::span<const NmsFrame> frames, const NmsOptions& options, Timeout timeout) {
  return as_future<NmsReply>([&](Callback<NmsReply> done) { nms_then(frames, options, timeout, std::move(done)); });
}

std::future<ReduceReply> Caller::reduce_async(const TensorView& input, const ReduceOptions& options, Timeout timeout) {
  return as_future<ReduceReply>(
      [&](Callback<ReduceReply> done) { reduce_then(input, options, timeout, std::move(done)); });
}

std::future<DetectReply> Caller::detect_async(const DetectInput& input, const DetectOptions& options, Timeout timeout) {
  return as_future<DetectReply>(
      [&](Callback<DetectReply> done) { detect_then(input, options, timeout, std::move(done)); });
}

std::future<FuseReply> RemoteCaller::fuse_async(std::span<const NmsFrame> models, const FuseOptions& options,
                                                Timeout timeout) {
  return as_future<FuseReply>([&](Callback<FuseReply> done) { fuse_then(models, options, timeout, std::move(done)); });
}

}  // namespace winnow
