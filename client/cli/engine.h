#pragma once

// Where the command's calls run.

#include <memory>

#include "winnow/client.h"

namespace winnow::cli {

class Engine {
 public:
  Engine() = default;
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  virtual ~Engine() = default;

  /// The limits within which each call must stay.
  virtual Limits limits() = 0;
  virtual NmsReply nms_frames(std::span<const NmsFrame> frames, const NmsOptions& options) = 0;
  virtual DetectReply detect(const DetectInput& input, const DetectOptions& options) = 0;
  virtual FuseReply fuse(std::span<const NmsFrame> models, const FuseOptions& options) = 0;
  virtual ReduceReply reduce(const TensorView& input, const ReduceOptions& options) = 0;
};

std::unique_ptr<Engine> remote_engine(const std::string& target, const ClientOptions& options);

/// An engine that computes on this process's CPU, with a thread for each core.
std::unique_ptr<Engine> local_engine();

}  // namespace winnow::cli
