#include "cli/terminal.h"
#include "loadgen/requests.h"

namespace winnow::loadgen {
namespace {

std::vector<Request> head_requests(const TrafficOptions& options) {
  DetectOptions detect_options = options.file_heads;
  detect_options.nms = options.nms;
  detect_options.nms.box_format = options.file_heads.nms.box_format;
  std::vector<Request> requests;
  for (const std::string& path : options.files) {
    const auto head = std::make_shared<const Tensor>(cli::read_with_progress(files::read_head, path, options.read));
    try {
      requests.push_back(detect_request(head, {*head}, detect_options, options));
    } catch (const Error& error) {
      throw error.within(files::name_of(path));
    }
  }
  return requests;
}

}  // namespace

std::vector<Request> file_requests(const TrafficOptions& options) {
  if (options.file_heads.layout != Layout{}) return head_requests(options);
  std::vector<KnownFrame> frames;
  NmsOptions nms_options = options.nms;
  for (const std::string& path : options.files) {
    const auto boxes =
        std::make_shared<const files::Boxes>(cli::read_with_progress(files::read_boxes, path, options.read));
    if (!frames.empty() && boxes->format != nms_options.box_format)
      throw invalid_argument(path, " has another box format than ", options.files[0]);
    nms_options.box_format = boxes->format;
    for (const files::Image& image : boxes->images) frames.push_back({boxes, boxes->frame(image), {}});
  }
  return nms_requests(std::move(frames), nms_options, options);
}

}  // namespace winnow::loadgen
