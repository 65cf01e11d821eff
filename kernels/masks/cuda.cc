#include "masks/cuda.h"

#include <algorithm>
#include <list>

#include "cuda/batch.h"
#include "masks/cuda_launch.h"

namespace winnow::masking {
namespace {

constexpr size_t kMostBlocksEach = 32;

/// `most_words` is that of the largest window, or a bound on it.
void enqueue_jobs(std::span<const Job> jobs, size_t most_words, uint32_t* stop, cuda::Queue& queue) {
  for (size_t first = 0; first < jobs.size(); first += Launch::kMostJobs) {
    Launch launch{};
    launch.stop = stop;
    size_t rows = 0;  // Below 2^29, since a batch's frames have room for them.
    for (const Job& job : jobs.subspan(first, std::min<size_t>(jobs.size() - first, Launch::kMostJobs))) {
      (launch.jobs[launch.job_count++] = job).first_row = static_cast<uint32_t>(rows);
      rows += job.rows;
    }
    if (rows == 0 || most_words == 0) continue;
    launch.blocks_each = static_cast<uint32_t>(
        std::min({divide_up<size_t>(most_words, kPaintThreads), kMostBlocksEach, INT32_MAX / rows}));
    queue.launched(launch_paint(launch, static_cast<uint32_t>(rows), queue.stream()));
  }
}

/// One call's part of the trip. Its arrays have the detections of all its images, end to end.
class CallOnTrip {
 public:
  CallOnTrip(const Unmasked& call, bool is_resident)
      : request_(*call.request),
        outcome_(*call.outcome),
        is_resident_(is_resident),
        writer_(request_, outcome_.value(), call.task->admit_masks, true) {
    for (size_t image = 0; image < images().size(); ++image) {
      const Detections& found = images()[image];
      boxes_.insert(boxes_.end(), found.boxes.begin(), found.boxes.end());
      if (is_resident) anchors_.insert(anchors_.end(), found.indices.begin(), found.indices.end());
      for (size_t row = 0; row < found.size(); ++row) {
        if (!is_resident) append_coefficients(request_, image, found.indices[row], coefficients_);
        const size_t own = words_of(writer_.window(image, row));
        offsets_.push_back(static_cast<int64_t>(std::exchange(words_, words_ + own)));
        most_words = std::max(most_words, own);
      }
    }
  }

  void add_to(cuda::BatchSize& size) const {
    if (words_ == 0) return;
    size.inputs.insert(size.inputs.end(),
                       {boxes_, offsets_, is_resident_ ? ArrayView(anchors_) : ArrayView(coefficients_)});
    if (!is_resident_) size.inputs.push_back(request_.input().prototypes->elements);
    size.output_bytes += Arena::room_for<uint32_t>(words_);
  }

  void stage(cuda::Batch& batch, std::vector<Job>& jobs) {
    if (words_ == 0) return;
    const auto put = [&batch]<class T>(const std::vector<T>& array) {
      return static_cast<const T*>(batch.put(array).data);
    };
    const float* boxes = put(boxes_);
    const int64_t* offsets = put(offsets_);
    const int64_t* anchors = is_resident_ ? put(anchors_) : nullptr;
    const float* coefficients = is_resident_ ? nullptr : put(coefficients_);
    const void* prototypes = is_resident_ ? nullptr : batch.put(request_.input().prototypes->elements).data;
    bands_ = batch.output<uint32_t>(words_);
    size_t first = 0;
    for (size_t image = 0; image < images().size(); first += images()[image++].size()) {
      Job& job = jobs.emplace_back(Job{
          writer_.canvas(image), request_.head_of(image), is_resident_ ? anchors + first : nullptr, boxes + 4 * first,
          nullptr, static_cast<uint32_t>(images()[image].size()), 0, nullptr, bands_.device, offsets + first});
      if (is_resident_) continue;
      decoding::Prototypes& own = job.canvas.prototypes;
      own.plane.data = prototypes;
      own.plane.skip_images(image);
      own.first_coefficient = 0;
      job.coefficients = {coefficients + first * own.count, 0, own.count, 1, DType::kFloat32, {}, 0};
    }
  }

  /// Once the bands are on the host.
  void finish(const StopCheck& stop) {
    StopMeter meter(stop);
    auto offset = offsets_.begin();
    decoding::failing_alone(outcome_, [&] {
      writer_.write([&](size_t /*image*/, size_t /*row*/) { return bands_.host + *offset++; }, meter);
    });
  }

  size_t most_words = 0;

 private:
  const std::vector<Detections>& images() const { return outcome_.value(); }

  const decoding::Request& request_;
  DetectOutcome& outcome_;
  const bool is_resident_;
  MaskWriter writer_;
  std::vector<float> boxes_, coefficients_;
  std::vector<int64_t> anchors_, offsets_;
  size_t words_ = 0;
  cuda::Output<uint32_t> bands_;
};

}  // namespace

void add_masks(CudaContext& context, std::span<const Unmasked> calls, std::optional<CudaStream> stream,
               const StopCheck& stop) {
  if (calls.empty()) return;
  std::list<CallOnTrip> admitted;
  for (const Unmasked& call : calls)
    decoding::failing_alone(*call.outcome, [&] { admitted.emplace_back(call, stream.has_value()); });
  cuda::BatchSize size{.adds_to_report = true};
  size_t most_words = 0;
  for (const CallOnTrip& call : admitted) {
    call.add_to(size);
    most_words = std::max(most_words, call.most_words);
  }
  cuda::Batch batch(context, size, stream);
  std::vector<Job> jobs;
  for (CallOnTrip& call : admitted) call.stage(batch, jobs);
  cuda::Queue queue = batch.start_kernels();
  enqueue_jobs(jobs, most_words, batch.signals(false).stop, queue);
  const bool is_long = most_words > (kWordsPerLook - 1) * kMostBlocksEach * kPaintThreads;
  batch.wait(is_long ? stop : StopCheck());
  for (CallOnTrip& call : admitted) call.finish(stop);
}

void enqueue_dense(const decoding::Request& request, const PaddedOutputs& outputs, std::span<const size_t> rows,
                   cuda::Queue& queue) {
  std::vector<Job> jobs;
  size_t first = 0;
  size_t bytes = 0;
  size_t most_words = 0;
  for (size_t image = 0; image < rows.size(); first += rows[image++]) {
    const Canvas canvas = canvas_of(request, image);
    jobs.push_back({canvas, request.head_of(image), outputs.indices + first, outputs.boxes + 4 * first,
                    outputs.counts != nullptr ? outputs.counts + image : nullptr, static_cast<uint32_t>(rows[image]), 0,
                    outputs.masks + bytes, nullptr, nullptr});
    bytes += rows[image] * canvas.area();
    most_words = std::max(most_words, words_of({0, 0, canvas.x.pixels, canvas.y.pixels}));
  }
  if (bytes > 0) cuda::check(cudaMemsetAsync(outputs.masks, 0, bytes, queue.stream()));
  enqueue_jobs(jobs, most_words, nullptr, queue);
}

}  // namespace winnow::masking
