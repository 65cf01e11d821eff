#include "cuda/batch.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <future>
#include <thread>
#include <utility>

#include "common/order.h"
#include "common/stop.h"
#include "cuda/pinned.h"

namespace winnow::cuda {
namespace {

enum Stage { kUpload, kKernels, kDownload, kEnd };

/// A large input goes up in pieces of this size, each while the next is being packed.
constexpr size_t kUploadPieceBytes = size_t{512} << 10;

/// One thread copies at a tenth of the bus's speed, so from this size several do.
constexpr size_t kSharedCopyBytes = size_t{3} << 20;
constexpr size_t kCopyThreads = 4;

constexpr auto kSignalTime = std::chrono::microseconds(500);
constexpr auto kSpinTime = std::chrono::milliseconds(5);
constexpr auto kNap = std::chrono::microseconds(200);

size_t staged_bytes(std::span<const ArrayView> inputs, const DirectUploads& direct) {
  size_t bytes = 0;
  for (const ArrayView& input : inputs) bytes += direct.offset_of(input) ? 0 : Arena::room_for(input.bytes());
  return bytes;
}

}  // namespace

Batch::Batch(CudaContext& context, const BatchSize& size, std::optional<cudaStream_t> stream)
    : state_(context.state()),
      device_(state_.device),
      direct_(plan_direct_uploads(size.inputs, size.stripes)),
      table_bytes_(size.plan.table_bytes()),
      writes_in_place_(size.write_in_place),
      stream_(stream.value_or(state_.stream.get())) {
  if (stream && is_capturing(stream_)) {
    throw Error(Code::kFailedPrecondition,
                "this call waits for the GPU, so a CUDA graph cannot capture it; use a padded call, or enqueue");
  }
  const size_t input_bytes = staged_bytes(size.inputs, direct_) + table_bytes_;
  reads_in_place_ = input_bytes <= size.most_bytes_read_in_place;
  const size_t copied_in = reads_in_place_ ? 0 : input_bytes;
  const size_t copied_out = size.write_in_place ? 0 : size.output_bytes;
  const size_t flags_offset = input_bytes + size.output_bytes;
  const std::span<std::byte> pinned = state_.pinned.reserve(flags_offset + size.flag_count * sizeof(uint32_t));
  const std::span<std::byte> memory =
      state_.memory.reserve(copied_in + copied_out + direct_.device_bytes() + size.plan.scratch_bytes());
  uses_device_memory_ = !memory.empty();
  if (state_.scratch_busy && uses_device_memory_) check(cudaStreamWaitEvent(stream_, state_.scratch_free.get()));
  flags_ = reinterpret_cast<uint32_t*>(pinned.data() + flags_offset);
  inputs_ = Arena(pinned.first(input_bytes));
  outputs_ = Arena(pinned.subspan(input_bytes, size.output_bytes));
  direct_inputs_ = memory.data() + copied_in + copied_out;
  scratch_ = direct_inputs_ + direct_.device_bytes();
  host_inputs_ = pinned.data();
  host_outputs_ = pinned.data() + input_bytes;
  device_inputs_ = reads_in_place_ ? host_inputs_ : memory.data();
  device_outputs_ = size.write_in_place ? host_outputs_ : memory.data() + copied_in;
  if (!size.adds_to_report) state_.report = {};
  trace_.emplace("pack and upload");
}

Batch::~Batch() {
  if (!ended_) cudaStreamSynchronize(stream_);
  *state_.signals.stop = 0;
  for (Buffer* buffer : {&state_.pinned, &state_.memory}) {
    if (buffer->size() > state_.options.retained_bytes) buffer->release();
  }
}

ArrayView Batch::put(const ArrayView& host) {
  if (const std::optional<size_t> offset = direct_.offset_of(host)) {
    begin_upload();
    return {direct_inputs_ + *offset, host.size, host.dtype};
  }
  const size_t bytes = host.bytes();
  const size_t start = inputs_.used();
  std::byte* pinned = inputs_.take(bytes);
  // Threads take the pieces in order, so that what is packed can go up while the rest is.
  std::vector<std::atomic<bool>> is_packed(divide_up(bytes, kUploadPieceBytes));
  std::atomic<size_t> taken = 0;
  const auto pack_next = [&] {
    const size_t piece = taken++;
    if (piece >= is_packed.size()) return false;
    const size_t from = piece * kUploadPieceBytes;
    std::memcpy(pinned + from, static_cast<const std::byte*>(host.data) + from,
                std::min(kUploadPieceBytes, bytes - from));
    is_packed[piece].store(true, std::memory_order_release);
    return true;
  };
  const auto pack_all = [&] {
    while (pack_next()) continue;
  };
  std::vector<std::future<void>> others;
  while (bytes >= kSharedCopyBytes && others.size() + 1 < kCopyThreads) others.push_back(std::async(pack_all));

  for (size_t packed = 0; pack_next();) {
    while (packed < is_packed.size() && is_packed[packed]) ++packed;
    const size_t end = start + std::min(packed * kUploadPieceBytes, bytes);
    if (end - uploaded_bytes_ >= kUploadPieceBytes) upload_through(end);
  }
  for (std::future<void>& other : others) other.get();
  return {device_inputs_ + start, host.size, host.dtype};
}

MemoryPlan Batch::memory_plan() {
  const size_t start = inputs_.used();
  return {scratch_, inputs_.take(table_bytes_), device_inputs_ + start};
}

void Batch::begin_upload() {
  if (std::exchange(upload_began_, true)) return;
  mark_stage(kUpload);
  for (const auto& [host, bytes, offset, only] : direct_.uploads()) {
    std::byte* const device = direct_inputs_ + offset;
    check(only ? cudaMemcpy2DAsync(device + only->first, only->pitch, host + only->first, only->pitch, only->bytes,
                                   bytes / only->pitch, cudaMemcpyHostToDevice, stream_)
               : cudaMemcpyAsync(device, host, bytes, cudaMemcpyHostToDevice, stream_));
  }
}

void Batch::upload_through(size_t end) {
  begin_upload();
  if (!reads_in_place_ && end > uploaded_bytes_) {
    check(cudaMemcpyAsync(device_inputs_ + uploaded_bytes_, host_inputs_ + uploaded_bytes_, end - uploaded_bytes_,
                          cudaMemcpyHostToDevice, stream_));
  }
  uploaded_bytes_ = end;
}

Signals Batch::signals(bool is_last) {
  // The kernel's own word arrives microseconds before the driver's, and will do if nothing follows the kernel.
  if (is_last && writes_in_place_ && !state_.options.time_stages) kernel_ended_ = flag();
  return {state_.signals.progress, state_.signals.stop, kernel_ended_};
}

Queue Batch::start_kernels() {
  upload_through(inputs_.used());
  mark_stage(kKernels);
  trace_.emplace("launch");
  return Queue(stream_, &state_.report.launches);
}

void Batch::wait(const StopCheck& stop) {
  trace_.emplace("run and download");
  mark_stage(kDownload);
  if (!writes_in_place_ && outputs_.used() > 0) {
    check(cudaMemcpyAsync(host_outputs_, device_outputs_, outputs_.used(), cudaMemcpyDeviceToHost, stream_));
  }
  mark_stage(kEnd);
  const bool stopped = !kernel_ends_soon() && await_stream(stop);
  ended_ = true;
  if (uses_device_memory_) state_.scratch_busy = false;
  if (stopped) throw stopped_error();

  trace_.emplace("unpack");
  if (!state_.options.time_stages) return;
  const auto seconds = [this](Stage stage) {
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, state_.stage_marks[stage].get(), state_.stage_marks[stage + 1].get()));
    return milliseconds * 1e-3;
  };
  state_.report.upload_seconds += seconds(kUpload);
  state_.report.kernel_seconds += seconds(kKernels);
  state_.report.download_seconds += seconds(kDownload);
}

/// Watches for the kernel's signal, but not for long: a kernel that fails never gives it.
bool Batch::kernel_ends_soon() const {
  if (kernel_ended_ == nullptr) return false;
  const auto until = std::chrono::steady_clock::now() + kSignalTime;
  while (std::atomic_ref(*kernel_ended_).load(std::memory_order_acquire) == 0) {
    if (std::chrono::steady_clock::now() > until) return false;
  }
  return true;
}

/// Returns whether `stop` ended the work early.
bool Batch::await_stream(const StopCheck& stop) {
  const auto nap_from = std::chrono::steady_clock::now() + kSpinTime;
  bool stopped = false;
  while (stop && !stopped && cudaStreamQuery(stream_) == cudaErrorNotReady) {
    stopped = stop();
    if (std::chrono::steady_clock::now() > nap_from) std::this_thread::sleep_for(kNap);
  }
  if (stopped) std::atomic_ref(*state_.signals.stop).store(1);
  check(cudaStreamSynchronize(stream_));
  return stopped;
}

void Batch::leave_running() {
  if (uses_device_memory_) {
    check(cudaEventRecord(state_.scratch_free.get(), stream_));
    state_.scratch_busy = true;
  }
  ended_ = true;
}

void Batch::mark_stage(size_t stage) {
  if (state_.options.time_stages) check(cudaEventRecord(state_.stage_marks[stage].get(), stream_));
}

}  // namespace winnow::cuda
