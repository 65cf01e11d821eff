#include <nvtx3/nvToolsExt.h>

#include "cuda/state.h"

namespace winnow {

using cuda::make_event;

CudaContext::State::State(int device_index, const ContextOptions& context_options)
    : device(device_index),
      options(context_options),
      stream(cuda::make_stream(options)),
      stage_marks{make_event(cudaEventDefault), make_event(cudaEventDefault), make_event(cudaEventDefault),
                  make_event(cudaEventDefault)},
      scratch_free(make_event(cudaEventDisableTiming)) {
  signals.progress = reinterpret_cast<cuda::Progress*>(progress_.reserve(sizeof(cuda::Progress)).data());
  signals.stop = reinterpret_cast<uint32_t*>(stop_.reserve(sizeof(uint32_t)).data());
  *signals.stop = 0;
  cuda::check(cudaMemsetAsync(signals.progress, 0, sizeof(cuda::Progress), stream.get()));
  cuda::check(cudaStreamSynchronize(stream.get()));
}

CudaContext::CudaContext(int device, const ContextOptions& options) {
  if (const auto why = why_no_cuda(device)) throw Error(Code::kUnavailable, *why);
  const cuda::DeviceScope scope(device);
  state_ = std::make_unique<State>(device, options);
}

CudaContext::CudaContext(CudaContext&&) noexcept = default;

CudaContext& CudaContext::operator=(CudaContext&& other) noexcept {
  CudaContext old(std::move(other));
  state_.swap(old.state_);
  return *this;
}

CudaContext::~CudaContext() {
  try {
    if (!state_) return;
    const cuda::DeviceScope scope(state_->device);  // Or freeing would make a context on device 0.
    state_.reset();
  } catch (const Error&) {  // The driver has failed or shut down, and has nothing left to free.
  }
}

BatchReport CudaContext::last_batch() const { return state_->report; }

HeldMemory CudaContext::held_memory() const { return {state_->memory.size(), state_->pinned.size()}; }

void CudaContext::trim(const HeldMemory& most) {
  const cuda::DeviceScope scope(state_->device);
  if (held_memory().pinned_bytes > most.pinned_bytes) state_->pinned.release();
  if (held_memory().device_bytes > most.device_bytes) state_->memory.release();
}

TraceRange::TraceRange(const char* name) { nvtxRangePushA(name); }
TraceRange::~TraceRange() { nvtxRangePop(); }

}  // namespace winnow
