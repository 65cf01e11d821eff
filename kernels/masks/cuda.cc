#include "masks/cuda.h"

#include <algorithm>
#include <list>
#include <numeric>

#include "cuda/batch.h"
#include "masks/cuda_launch.h"

namespace winnow::masking {
namespace {

constexpr size_t kMostBlocksEach = 32;
constexpr size_t kReadInPlaceBytes = 2048;  // The boxes of a few dozen masks.

/// `most_words` is that of the largest window, or a bound on it.
void enqueue_jobs(std::span<const Job> jobs, size_t most_words, uint32_t* stop, cuda::Queue& queue) {
  for (size_t first = 0; first < jobs.size(); first += Launch::kMostJobs) {
    Launch launch{};
    launch.stop = stop;
    size_t rows = 0;  // Below 2^29, since a batch's frames have room for them.
    bool encodes = false;
    for (const Job& job : jobs.subspan(first, std::min<size_t>(jobs.size() - first, Launch::kMostJobs))) {
      (launch.jobs[launch.job_count++] = job).first_row = static_cast<uint32_t>(rows);
      rows += job.rows;
      encodes |= job.text != nullptr;
    }
    if (rows == 0 || most_words == 0) continue;
    launch.blocks_each = static_cast<uint32_t>(
        std::min({divide_up<size_t>(most_words, kPaintThreads), kMostBlocksEach, INT32_MAX / rows}));
    queue.launched(launch_paint(launch, static_cast<uint32_t>(rows), queue.stream()));
    if (encodes) queue.launched(launch_encode(launch, static_cast<uint32_t>(rows), queue.stream()));
  }
}

/// One call's part of a trip. Its arrays have the detections of all its images, end to end.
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
        const Window window = writer_.window(image, row);
        offsets_.push_back(static_cast<int64_t>(std::exchange(words_, words_ + words_of(window))));
        text_offsets_.push_back(text_offsets_.back() + static_cast<int64_t>(usual_rle_room(window)));
        most_words = std::max(most_words, words_of(window));
        if (window.height == 0) continue;
        const Axis& down = writer_.canvas(image).y;
        first_cell_row_ = std::min(first_cell_row_, down.sample(window.y).cell);
        last_cell_row_ = std::max(last_cell_row_, down.sample(window.y + window.height - 1).next);
      }
    }
  }

  void add_to(cuda::BatchSize& size) const {
    if (words_ == 0) return;
    size.inputs.insert(size.inputs.end(),
                       {boxes_, offsets_, is_resident_ ? ArrayView(anchors_) : ArrayView(coefficients_)});
    if (!is_resident_) {
      size.inputs.push_back(request_.input().prototypes->elements);
      const decoding::Prototypes& all = request_.prototypes();
      const size_t row_bytes = all.plane.index(all.columns, 0) * size_of(all.plane.dtype);
      size.stripes.push_back({all.plane.data, first_cell_row_ * row_bytes,
                              (last_cell_row_ + 1 - first_cell_row_) * row_bytes, all.rows * row_bytes});
    }
    if (!encodes()) {
      size.output_bytes += Arena::room_for<uint32_t>(words_);
      return;
    }
    size.inputs.emplace_back(text_offsets_);
    size.plan.take<uint32_t>(words_);
    size.output_bytes += Arena::room_for<char>(text_offsets_.back()) + Arena::room_for<int64_t>(offsets_.size());
  }

  void stage(cuda::Batch& batch, MemoryPlan& memory, std::vector<Job>& jobs) {
    if (words_ == 0) return;
    const auto put = [&batch]<class T>(const std::vector<T>& array) {
      return static_cast<const T*>(batch.put(array).data);
    };
    const float* boxes = put(boxes_);
    const int64_t* offsets = put(offsets_);
    const int64_t* anchors = is_resident_ ? put(anchors_) : nullptr;
    const float* coefficients = is_resident_ ? nullptr : put(coefficients_);
    const void* prototypes = is_resident_ ? nullptr : batch.put(request_.input().prototypes->elements).data;
    const int64_t* text_offsets = encodes() ? put(text_offsets_) : nullptr;
    if (encodes()) {
      bands_.device = memory.take<uint32_t>(words_);
      text_ = batch.output<char>(text_offsets_.back());
      text_sizes_ = batch.output<int64_t>(offsets_.size());
    } else {
      bands_ = batch.output<uint32_t>(words_);
    }
    size_t first = 0;
    for (size_t image = 0; image < images().size(); first += images()[image++].size()) {
      Job& job = jobs.emplace_back(Job{.canvas = writer_.canvas(image),
                                       .coefficients = request_.head_of(image),
                                       .anchors = is_resident_ ? anchors + first : nullptr,
                                       .boxes = boxes + 4 * first,
                                       .rows = static_cast<uint32_t>(images()[image].size()),
                                       .bands = bands_.device,
                                       .offsets = offsets + first,
                                       .text = text_.device,
                                       .text_offsets = encodes() ? text_offsets + first : nullptr,
                                       .text_sizes = encodes() ? text_sizes_.device + first : nullptr});
      if (is_resident_) continue;
      decoding::Prototypes& own = job.canvas.prototypes;
      own.plane.data = prototypes;
      own.plane.skip_images(image);
      own.first_coefficient = 0;
      job.coefficients = {coefficients + first * own.count, 0, own.count, 1, DType::kFloat32, {}, 0};
    }
  }

  /// Makes the masks from the downloaded outputs. Returns false if the call needs another trip.
  bool finish(const StopCheck& stop) {
    StopMeter meter(stop);
    bool is_done = true;
    decoding::failing_alone(outcome_, [&] {
      if (encodes()) {
        is_done = take_text();
        return;
      }
      auto offset = offsets_.begin();
      for (size_t image = 0; image < images().size(); ++image)
        writer_.write(
            image, [&](size_t /*row*/) { return bands_.host + *offset++; }, meter);
    });
    return is_done;
  }

  size_t most_words = 0;

 private:
  std::vector<Detections>& images() const { return outcome_.value(); }
  bool encodes() const { return writer_.format() == MaskFormat::kRle && words_ > 0; }

  /// If a mask's RLE did not fit, it makes room for the next trip instead, and returns false.
  bool take_text() {
    const std::span sizes(text_sizes_.host, offsets_.size());
    const auto bytes = static_cast<size_t>(std::reduce(sizes.begin(), sizes.end()));
    writer_.admit_rle(bytes - std::min(bytes, admitted_bytes_));
    admitted_bytes_ = std::max(bytes, admitted_bytes_);
    bool fits = true;
    std::vector<int64_t> wider{0};
    for (size_t i = 0; i < sizes.size(); ++i) {
      const int64_t room = text_offsets_[i + 1] - text_offsets_[i];
      fits &= sizes[i] <= room;
      // Doubling ends the trips even if the caller is overwriting its prototypes meanwhile.
      wider.push_back(wider.back() + (sizes[i] <= room ? room : std::max(sizes[i], 2 * room)));
    }
    if (!fits) {
      text_offsets_ = std::move(wider);
      return false;
    }
    size_t i = 0;
    for (Detections& found : images()) {
      found.masks->rle.reserve(found.size());
      for (size_t row = 0; row < found.size(); ++row, ++i)
        found.masks->rle.emplace_back(text_.host + text_offsets_[i], sizes[i]);
    }
    return true;
  }

  const decoding::Request& request_;
  DetectOutcome& outcome_;
  const bool is_resident_;
  MaskWriter writer_;
  std::vector<float> boxes_, coefficients_;
  std::vector<int64_t> anchors_, offsets_, text_offsets_{0};
  size_t words_ = 0;
  uint32_t first_cell_row_ = UINT32_MAX, last_cell_row_ = 0;  ///< Of the prototypes, under any box.
  size_t admitted_bytes_ = 0;
  cuda::Output<uint32_t> bands_;
  cuda::Output<char> text_;
  cuda::Output<int64_t> text_sizes_;
};

/// Runs one trip, and removes the calls that it has finished.
void run_trip(CudaContext& context, std::list<CallOnTrip>& calls, std::optional<CudaStream> stream,
              const StopCheck& stop) {
  cuda::BatchSize size{.most_bytes_read_in_place = kReadInPlaceBytes, .adds_to_report = true};
  size_t most_words = 0;
  for (const CallOnTrip& call : calls) {
    call.add_to(size);
    most_words = std::max(most_words, call.most_words);
  }
  cuda::Batch batch(context, size, stream);
  MemoryPlan memory = batch.memory_plan();
  std::vector<Job> jobs;
  for (CallOnTrip& call : calls) call.stage(batch, memory, jobs);
  cuda::Queue queue = batch.start_kernels();
  enqueue_jobs(jobs, most_words, batch.signals(false).stop, queue);
  const bool is_long = most_words > (kWordsPerStopCheck - 1) * kMostBlocksEach * kPaintThreads;
  batch.wait(is_long ? stop : StopCheck());
  calls.remove_if([&](CallOnTrip& call) { return call.finish(stop); });
}

}  // namespace

void add_masks(CudaContext& context, std::span<const Unmasked> calls, std::optional<CudaStream> stream,
               const StopCheck& stop) {
  std::list<CallOnTrip> left;
  for (const Unmasked& call : calls)
    decoding::failing_alone(*call.outcome, [&] { left.emplace_back(call, stream.has_value()); });
  while (!left.empty()) run_trip(context, left, stream, stop);
}

void enqueue_dense(const decoding::Request& request, const PaddedOutputs& outputs, std::span<const size_t> rows,
                   cuda::Queue& queue) {
  std::vector<Job> jobs;
  size_t first = 0;
  size_t bytes = 0;
  size_t most_words = 0;
  for (size_t image = 0; image < rows.size(); first += rows[image++]) {
    const Canvas canvas = canvas_of(request, image);
    jobs.push_back({.canvas = canvas,
                    .coefficients = request.head_of(image),
                    .anchors = outputs.indices + first,
                    .boxes = outputs.boxes + 4 * first,
                    .count = outputs.counts != nullptr ? outputs.counts + image : nullptr,
                    .rows = static_cast<uint32_t>(rows[image]),
                    .dense = outputs.masks + bytes});
    bytes += rows[image] * canvas.area();
    most_words = std::max(most_words, words_of({0, 0, canvas.x.pixels, canvas.y.pixels}));
  }
  if (bytes > 0) cuda::check(cudaMemsetAsync(outputs.masks, 0, bytes, queue.stream()));
  enqueue_jobs(jobs, most_words, nullptr, queue);
}

}  // namespace winnow::masking
