#include "loadgen/traffic.h"

#include <algorithm>
#include <cstdlib>

#include "loadgen/requests.h"
#include "workloads/workloads.h"

namespace winnow::loadgen {
namespace {

constexpr size_t kMostBytesOfVariants = size_t{64} << 20;

std::vector<Request> named_requests(const std::string& name, const TrafficOptions& options) {
  std::vector<Request> requests;
  NmsOptions nms_options = options.nms;
  std::vector<KnownFrame> frames;
  for (size_t variant = 0, bytes = 0; variant < options.variants && bytes < kMostBytesOfVariants; ++variant) {
    const uint64_t seed = options.seed * 1'000'003 + variant;
    if (std::optional<workloads::Scene> made = workloads::make_scene(name, seed)) {
      const auto scene = std::make_shared<const workloads::Scene>(std::move(*made));
      frames.push_back({scene, scene->frame(options.with_classes), {}});
      bytes += scene->boxes.size() * 6;
      nms_options.box_format = scene->format;
    } else if (std::optional<workloads::Head> head = workloads::make_head(name, seed)) {
      head->options.nms = options.nms;
      const auto owner = std::make_shared<const workloads::Head>(std::move(*head));
      const DetectInput input = owner->input();
      for_each_tensor(input, [&bytes](const TensorView& tensor) { bytes += tensor.elements.bytes(); });
      requests.push_back(detect_request(owner, input, owner->options, options));
    } else if (std::optional<workloads::Reduction> reduction = workloads::make_reduction(name, seed)) {
      bytes += reduction->input.data.size();
      requests.push_back(reduce_request(std::move(*reduction), options));
    } else {
      throw invalid_argument(
          "unknown workload '", name,
          "'; expected KIND-N for sparse, uniform, detector, aerial, chain, pile or rotated, yolov8-N, or OP-SHAPE "
          "such as softmax-64x1000");
    }
  }
  return frames.empty() ? requests : nms_requests(std::move(frames), nms_options, options);
}

double weight_in(const std::string& workload) {
  const size_t colon = workload.find(':');
  if (colon == std::string::npos) return 1;
  char* end = nullptr;
  const double weight = std::strtod(workload.c_str() + colon + 1, &end);
  if (*end != '\0' || !(weight > 0 && weight < 1e9))
    throw invalid_argument("the weight in '", workload, "' must be a positive number");
  return weight;
}

}  // namespace

Traffic::Traffic(const TrafficOptions& options) {
  const auto add = [this](double weight, std::vector<Request> requests) {
    kinds_.push_back({weight + (kinds_.empty() ? 0 : kinds_.back().cumulative_weight), std::move(requests)});
  };
  for (const std::string& workload : options.workloads)
    add(weight_in(workload), named_requests(workload.substr(0, workload.find(':')), options));
  if (!options.files.empty()) add(1, file_requests(options));
  if (kinds_.empty()) add(1, named_requests("detector-1000", options));
}

const Request& Traffic::pick(std::minstd_rand& random) const {
  const double draw = std::uniform_real_distribution(0.0, kinds_.back().cumulative_weight)(random);
  const auto kind = std::find_if(kinds_.begin(), kinds_.end() - 1,
                                 [draw](const Kind& each) { return draw < each.cumulative_weight; });
  return kind->requests[random() % kind->requests.size()];
}

}  // namespace winnow::loadgen
