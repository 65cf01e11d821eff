// Detect on the CPU, an image at a time: find the candidates, run NMS on them, look up what was kept.

#include "masks/cpu.h"
#include "common/stop.h"
#include "cpu/threads.h"
#include "detect/cpu_steps.h"
#include "detect/planner.h"
#include "detect/scene.h"
#include "nms/cpu_steps.h"
#include "nms/request.h"

namespace winnow {
namespace decoding {
namespace {

/// Why one image has no answer.
struct ImageError : Error {
  ImageError(ImageStatus status, int64_t detail) : Error(detect_error(status, detail)), report{status, detail} {}

  ImageReport report;
};

/// An image's candidates. Only a bounded number are stored before `admit` has accepted their count.
std::vector<Found> find_admitted(const Images& images, size_t image, const std::function<void(size_t)>& admit,
                                 const StopCheck& stop) {
  std::vector<Found> found;
  const auto find = [&](size_t most_stored) {
    size_t count = 0;
    found.clear();
    find_candidates(
        images, image,
        [&](const Found& each) {
          if (each.label >= kNoImage) throw ImageError(status_of_label(each.label), each.anchor);
          if (count++ < most_stored) found.push_back(each);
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
    decode_candidates(images, image, found, candidates_, stop);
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
    uint32_t clues = 0;
    for (uint32_t place = 0; place < kSuspectDetections; ++place) clues |= images_.clues_at(image_, kept(), place);
    return {ImageStatus::kOk, 0, kept().count, kept_.truncated, kept_.dropped, images_.suspicion.warnings(clues)};
  }

  void write(const PaddedOutputs& outputs, size_t first_row) const {
    images_.write_detections(image_, candidates_, kept(), outputs, first_row, {});
  }

 private:
  Kept kept() const {
    return {kept_.indices.data(), kept_.boxes.data(), kept_.scores.data(), static_cast<uint32_t>(kept_.indices.size())};
  }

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
  const size_t count = request.shape().images;
  const auto for_each_image = [&](bool in_turn, const ItemWork& work) {
    const auto placing_errors = [&work](size_t image, CpuContext& own, const StopCheck& own_stop) {
      try {
        work(image, own, own_stop);
      } catch (const Error& error) {
        throw within_image(error, image);
      }
    };
    throw_if_stopped(stop);
    for_each_item(context, count, stop, placing_errors, in_turn);
  };

  // All images are decoded before any is suppressed, so that no time goes to a call that `admit` refuses.
  std::vector<std::vector<Found>> found(count);
  for_each_image(task.admit != nullptr, [&](size_t image, CpuContext& /*own*/, const StopCheck& own_stop) {
    found[image] = find_admitted(images, image, task.admit, own_stop);
  });
  std::vector<Detections> results(count);
  for_each_image(false, [&](size_t image, CpuContext& own, const StopCheck& own_stop) {
    const SuppressedImage suppressed(own, request, images, image, found[image], own_stop);
    const ImageReport report = suppressed.report();
    Detections& out = results[image] = request.no_detections(report);
    PaddedOutputs outputs;
    for_each_output(request.shape(), outputs, [&](auto*& address, auto field, size_t each) {
      (out.*field).resize(report.kept * each);
      address = (out.*field).data();
    });
    suppressed.write(outputs, 0);
  });
  if (task.input->prototypes) masking::add_masks(context, request, results, task.admit_masks, stop);
  if (!is_scene(*task.input, *task.options)) return results;
  return {merge_tiles(request, results, task.admit, [&](const NmsFrame& frame, const NmsOptions& merge) {
    return nms(context, frame, merge, stop);
  })};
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
  throw_if_stopped(stop);
  for_each_item(context, shape.images, stop, [&](size_t image, CpuContext& own, const StopCheck& own_stop) {
    ImageReport report;
    try {
      if (images.has_bad_size(image)) throw ImageError(ImageStatus::kBadImageSize, 0);
      const SuppressedImage suppressed(own, request, images, image, find_admitted(images, image, admit, own_stop),
                                       own_stop);
      suppressed.write(outputs, image * shape.max_output);
      report = suppressed.report();
    } catch (const ImageError& error) {
      report = error.report;
    }
    write_report(outputs, image, report);
    pad_rows(outputs, shape, image, report.kept, {});
    if (task.input->prototypes) masking::add_padded_masks(request, image, outputs, shape, own_stop);
  });
}

}  // namespace winnow
