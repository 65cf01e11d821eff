#pragma once

// What the load generator sends, and the answers that it expects.

#include <functional>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "files/files.h"
#include "loadgen/input_memory.h"
#include "winnow/client.h"

namespace winnow::loadgen {

struct TrafficOptions {
  std::vector<std::string> workloads{};  ///< NAME or NAME:WEIGHT.
  std::vector<std::string> files{};
  winnow::files::ReadOptions read{};
  DetectOptions file_heads{};  ///< With a layout, the files are detectors' heads.
  NmsOptions nms{};            ///< Also used for heads. The box format is each input's own.
  bool with_classes = false;
  size_t frames_per_call = 1;
  size_t variants = 64;  ///< Differing inputs for each workload; fewer if they are large.
  uint64_t seed = 0;
  bool check = true;
  std::shared_ptr<InputMemory> memory{};  ///< If set, the inputs go there. It must outlive the Traffic.
};

/// How a call that was answered went.
struct Answer {
  bool right;
  size_t frames;
  size_t kept_boxes;
  Execution execution;
};

/// One request, built and answered locally ahead of the run.
struct Request {
  std::function<Answer(Caller&)> call;  ///< Throws if it fails.
  std::function<void(Caller&, Timeout, Callback<Answer>)> start;
};

class Traffic {
 public:
  explicit Traffic(const TrafficOptions& options);

  const Request& pick(std::minstd_rand& random) const;

 private:
  struct Kind {
    double cumulative_weight;  ///< The sum of this kind's weight and those before it.
    std::vector<Request> requests;
  };
  std::vector<Kind> kinds_;
};

}  // namespace winnow::loadgen
