// Detect on the CPU, an image at a time: find the candidates, run NMS on them, look up what was kept.

#include "common/stop.h"
#include "detect/cpu_steps.h"
#include "detect/planner.h"
#include "nms/cpu_steps.h"
#include "nms/request.h"

namespace winnow {
namespace decoding {
namespace {

struct Found {
  uint32_t anchor, label;
  float score;
};

/// Why one image has no answer.
struct ImageError : Error {
  ImageError(ImageStatus status, int64_t detail) : Error(detect_error(status, detail)), report{status, detail} {}

  ImageReport report;
};

/// Until `admit` has heard their number, only so many are stored.
std::vector<Found> find_admitted(const Head& head, const std::function<void(size_t)>& admit, const StopCheck& stop) {
  std::vector<Found> found;
  const auto find = [&](size_t most_stored) {
    size_t count = 0;
    found.clear();
    find_candidates(
        head,
        [&](uint32_t anchor, uint32_t label, float score) {
          if (label == kNoClass) throw ImageError(ImageStatus::kFractionalClass, anchor);
          if (count++ < most_stored) found.push_back({anchor, label, score});
        },
        stop);
    return count;
  };
  const size_t count = find(size_t{1} << 18);
  if (admit) admit(count);
  if (count > found.size()) find(count);
  return found;
}

/// One image after NMS.
class SuppressedImage {
 public:
  SuppressedImage(CpuContext& context, const Request& request, const Images& images, size_t image,
                  const std::vector<Found>& found, const StopCheck& stop)
      : images_(images),
        image_(image),
        boxes_(found.size() * request.numbers_per_box()),
        scores_(found.size()),
        labels_(found.size()),
        anchors_(found.size()) {
    const Head head = images.head(image);
    StopMeter meter(stop);
    for (size_t row = 0; row < found.size(); ++row) {
      meter.spend(suppression::kOverlapCost);
      const auto [anchor, label, score] = found[row];
      candidates_.set(row, decode_box(head, anchor), anchor, label, score);
    }
    const NmsOptions& options = request.nms_options();
    const NmsFrame frame = request.frame_of(candidates_, found.size());
    check(frame, options.box_format);
    const std::vector<suppression::Thresholds> per_class = suppression::per_class_table(options);
    try {
      kept_ = suppress_frame(context, suppression::input_of(frame, {}, options, per_class.data(), nullptr), options,
                             true, stop)
                  .result;
    } catch (const suppression::RowError& error) {
      throw ImageError(images.status_of(error.fault), anchors_[error.row]);
    }
  }

  ImageReport report() const {
    return {ImageStatus::kOk, 0, static_cast<uint32_t>(kept_.indices.size()), kept_.truncated, kept_.dropped};
  }

  void write(const PaddedOutputs& outputs, size_t first_row) const {
    images_.write_detections(image_, candidates_,
                             {kept_.indices.data(), kept_.boxes.data(), kept_.scores.data(), report().kept}, outputs,
                             first_row, {});
  }

 private:
  const Images& images_;
  const size_t image_;
  std::vector<float> boxes_, scores_;
  std::vector<int32_t> labels_;
  std::vector<uint32_t> anchors_;
  const Candidates candidates_{boxes_.data(), scores_.data(), labels_.data(), anchors_.data()};
  NmsResult kept_;
};

}  // namespace
}  // namespace decoding

std::vector<Detections> detect(CpuContext& context, const DetectTask& task, const StopCheck& stop) {
  using namespace decoding;
  const Request request(*task.input, *task.options);
  const Images images = request.images_on_host();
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

  // All images are decoded before any is suppressed, so that no time goes to a call that `admit` refuses.
  std::vector<std::vector<Found>> found(request.shape().images);
  for_each_image([&](size_t image) { found[image] = find_admitted(images.head(image), task.admit, stop); });
  std::vector<Detections> results;
  for_each_image([&](size_t image) {
    const SuppressedImage suppressed(context, request, images, image, found[image], stop);
    Detections& out = results.emplace_back(request.no_detections(suppressed.report()));
    const size_t kept = suppressed.report().kept;
    out.boxes.resize(kept * out.numbers_per_box);
    out.scores.resize(kept);
    out.classes.resize(kept);
    out.indices.resize(kept);
    out.extras.resize(kept * out.extras_per_box);
    suppressed.write({.indices = out.indices.data(),
                      .boxes = out.boxes.data(),
                      .scores = out.scores.data(),
                      .classes = out.classes.data(),
                      .extras = out.extras.data()},
                     0);
  });
  return results;
}

void detect_padded(CpuContext& context, const PaddedDetectTask& task, const PaddedOutputs& outputs,
                   const StopCheck& stop) {
  using namespace decoding;
  const Request request(*task.input, *task.options, task.image_sizes);
  const PartTask part = padded_part(request, task.capacity);
  const PaddedShape shape = decoding::shape_of(part);
  check_outputs(outputs, shape);
  const Images images = request.images_on_host();
  const auto admit = [&part](size_t candidates) {
    if (candidates > part.capacity && !part.trims)
      throw ImageError(ImageStatus::kPastCapacity, static_cast<int64_t>(candidates));
  };
  for (size_t image = 0; image < shape.images; ++image) {
    throw_if_stopped(stop);
    ImageReport report;
    try {
      if (images.has_bad_size(image)) throw ImageError(ImageStatus::kBadImageSize, 0);
      const SuppressedImage suppressed(context, request, images, image, find_admitted(images.head(image), admit, stop),
                                       stop);
      suppressed.write(outputs, image * shape.max_output);
      report = suppressed.report();
    } catch (const ImageError& error) {
      report = error.report;
    }
    report_and_pad(outputs, shape, image, report, {});
  }
}

}  // namespace winnow
