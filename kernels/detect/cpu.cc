// Detect on the CPU, an image at a time: find the candidates, run NMS on them, look up what was kept.

#include "common/stop.h"
#include "detect/cpu_steps.h"
#include "detect/request.h"
#include "nms/request.h"

namespace winnow {
namespace decoding {
namespace {

struct Found {
  uint32_t anchor, label;
  float score;
};

/// Until they are admitted, only so many are stored.
std::vector<Found> find_admitted(const DetectTask& task, const Request& request, const Head& head,
                                 const StopCheck& stop) {
  std::vector<Found> found;
  const auto find = [&](size_t most_stored) {
    size_t count = 0;
    found.clear();
    find_candidates(
        head,
        [&](uint32_t anchor, uint32_t label, float score) {
          if (label == kNoClass) throw request.anchor_error(anchor, suppression::Fault::kFractionalClass);
          if (count++ < most_stored) found.push_back({anchor, label, score});
        },
        stop);
    return count;
  };
  const size_t count = find(size_t{1} << 18);
  if (task.admit) task.admit(count);
  if (count > found.size()) find(count);
  return found;
}

Detections detect_image(CpuContext& context, const Request& request, const Head& head, const std::vector<Found>& found,
                        const StopCheck& stop) {
  std::vector<float> boxes(found.size() * numbers_per_box(head.format));
  std::vector<float> scores(found.size());
  std::vector<int32_t> labels(found.size());
  std::vector<uint32_t> anchors(found.size());
  const Candidates candidates{boxes.data(), scores.data(), labels.data(), anchors.data()};
  StopMeter meter(stop);
  for (size_t row = 0; row < found.size(); ++row) {
    meter.spend(50);
    candidates.set(row, head, found[row].anchor, found[row].label, found[row].score);
  }

  NmsResult kept;
  try {
    kept = nms(context, request.frame_of(candidates, {std::ssize(found)}), request.nms_options(), stop);
  } catch (const suppression::RowError& error) {
    throw request.anchor_error(anchors[error.row], error.fault);
  }
  Detections out{.boxes = std::move(kept.boxes),
                 .scores = std::move(kept.scores),
                 .truncated = kept.truncated,
                 .dropped = kept.dropped};
  out.extras.resize(kept.indices.size() * head.extras);
  for (const int64_t row : kept.indices) {
    copy_extras(head, anchors[row], out.extras.data() + out.indices.size() * head.extras);
    out.classes.push_back(labels[row]);
    out.indices.push_back(anchors[row]);
  }
  return out;
}

}  // namespace
}  // namespace decoding

std::vector<Detections> detect(CpuContext& context, const DetectTask& task, const StopCheck& stop) {
  using namespace decoding;
  const DetectInput& input = *task.input;
  const Request request(input, *task.options);
  const auto head_of = [&](size_t image) {
    return request.head_of(image, input.head.elements.data, input.scores ? input.scores->elements.data : nullptr,
                           request.per_class().data());
  };
  const auto for_each_image = [&](auto visit) {
    for (size_t image = 0; image < request.shape().images; ++image) {
      try {
        throw_if_stopped(stop);
        visit(image);
      } catch (const Error& error) {
        throw within_image(error, image);
      }
    }
  };

  // All images are decoded before any is suppressed, as on the GPU, so that both report the same error first.
  std::vector<std::vector<Found>> found(request.shape().images);
  for_each_image([&](size_t image) { found[image] = find_admitted(task, request, head_of(image), stop); });
  std::vector<Detections> images;
  for_each_image([&](size_t image) {
    request.finish(image, images.emplace_back(detect_image(context, request, head_of(image), found[image], stop)));
  });
  return images;
}

}  // namespace winnow
