#include "masks/cuda.h"

#include <algorithm>
#include <list>

#include "cuda/batch.h"
#include "masks/cuda_launch.h"
#include "masks/rle.h"

namespace winnow::masking {
namespace {

/// A trip with more words of bands than this may take long enough to be worth stopping.
constexpr size_t kLongTripWords = size_t{1} << 20;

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
        const bool is_rle = writer_.format() == MaskFormat::kRle;
        offsets_.push_back(static_cast<int64_t>(words() + (is_rle ? usual_rle_words(window) : words_of(window))));
        if (window.height == 0) continue;
        has_pixels_ = true;
        const Axis& down = writer_.canvas(image).y;
        first_cell_row_ = std::min(first_cell_row_, down.sample(window.y).cell);
        last_cell_row_ = std::max(last_cell_row_, down.sample(window.y + window.height - 1).next);
      }
    }
  }

  bool encodes() const { return writer_.format() == MaskFormat::kRle && has_pixels_; }
  size_t words() const { return offsets_.back(); }

  void add_to(cuda::BatchSize& size) const {
    if (!has_pixels_) return;
    size.inputs.insert(size.inputs.end(),
                       {boxes_, offsets_, is_resident_ ? ArrayView(anchors_) : ArrayView(coefficients_)});
    if (!is_resident_) {
      size.inputs.push_back(request_.input().prototypes->elements);
      const decoding::Prototypes& all = request_.prototypes();
      const size_t row_bytes = all.plane.index(all.columns, 0) * size_of(all.plane.dtype);
      size.stripes.push_back({all.plane.data, first_cell_row_ * row_bytes,
                              (last_cell_row_ + 1 - first_cell_row_) * row_bytes, all.rows * row_bytes});
    }
    size.output_bytes += Arena::room_for<uint32_t>(words());  // For the bands, or else for the text.
    if (!encodes()) return;
    size.plan.take<uint32_t>(words());
    size.output_bytes += Arena::room_for<int64_t>(rows());
  }

  void stage(cuda::Batch& batch, MemoryPlan& memory, std::vector<Job>& jobs) {
    if (!has_pixels_) return;
    const auto put = [&batch]<class T>(const std::vector<T>& array) {
      return static_cast<const T*>(batch.put(array).data);
    };
    const float* boxes = put(boxes_);
    const int64_t* offsets = put(offsets_);
    const int64_t* anchors = is_resident_ ? put(anchors_) : nullptr;
    const float* coefficients = is_resident_ ? nullptr : put(coefficients_);
    const void* prototypes = is_resident_ ? nullptr : batch.put(request_.input().prototypes->elements).data;
    if (encodes()) {
      bands_.device = memory.take<uint32_t>(words());
      text_ = batch.output<char>(words() * sizeof(uint32_t));
      text_sizes_ = batch.output<int64_t>(rows());
    } else {
      bands_ = batch.output<uint32_t>(words());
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
            image, [&](size_t /*row*/) { return has_pixels_ ? bands_.host + *offset++ : nullptr; }, meter);
    });
    return is_done;
  }

 private:
  size_t rows() const { return offsets_.size() - 1; }
  std::vector<Detections>& images() const { return outcome_.value(); }

  /// If a mask's RLE did not fit, it makes room for the next trip instead, and returns false.
  bool take_text() {
    constexpr auto kWordBytes = static_cast<int64_t>(sizeof(uint32_t));
    std::vector<std::string_view> texts;
    std::vector<int64_t> wider{0};
    size_t bytes = 0;
    for (size_t row = 0; row < rows(); ++row) {
      const int64_t size = text_sizes_.host[row];
      const int64_t room = offsets_[row + 1] - offsets_[row];
      const int64_t needed = divide_up(size, kWordBytes);
      bytes += size;
      if (needed <= room) texts.emplace_back(text_.host + offsets_[row] * kWordBytes, size);
      // Doubling ends the trips even if the caller is overwriting its prototypes meanwhile.
      wider.push_back(wider.back() + (needed <= room ? room : std::max(needed, 2 * room)));
    }
    if (texts.size() == rows()) {
      writer_.write_rle(texts);
      return true;
    }
    writer_.admit_rle(bytes);
    offsets_ = std::move(wider);
    return false;
  }

  const decoding::Request& request_;
  DetectOutcome& outcome_;
  const bool is_resident_;
  MaskWriter writer_;
  std::vector<float> boxes_, coefficients_;
  std::vector<int64_t> anchors_;
  std::vector<int64_t> offsets_{0};  ///< See `Job::offsets`.
  bool has_pixels_ = false;
  uint32_t first_cell_row_ = UINT32_MAX, last_cell_row_ = 0;  ///< Of the prototypes, under any box.
  cuda::Output<uint32_t> bands_;
  cuda::Output<char> text_;
  cuda::Output<int64_t> text_sizes_;
};

/// Runs one trip, and removes the calls that it has finished.
void run_trip(CudaContext& context, std::list<CallOnTrip>& calls, std::optional<CudaStream> stream,
              const StopCheck& stop) {
  cuda::BatchSize size{.adds_to_report = true};
  size.write_in_place = std::ranges::all_of(calls, &CallOnTrip::encodes);  // Text fills little of its room.
  size_t words = 0;
  for (const CallOnTrip& call : calls) {
    call.add_to(size);
    words += call.words();
  }
  cuda::Batch batch(context, size, stream);
  MemoryPlan memory = batch.memory_plan();
  std::vector<Job> jobs;
  for (CallOnTrip& call : calls) call.stage(batch, memory, jobs);
  cuda::Queue queue = batch.start_kernels();
  enqueue(jobs, batch.signals(false).stop, cuda::Start::kInOrder, queue);
  batch.wait(words > kLongTripWords ? stop : StopCheck());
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

}  // namespace winnow::masking
