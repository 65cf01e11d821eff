// The CUDA half of the library in a build without nvcc. No CudaContext can be made, so no caller gets further.

#include "winnow/kernels/padded.h"
#include "winnow/kernels/reduce.h"

namespace winnow {
namespace {

constexpr const char* kWhy =
    "this build has no CUDA support (WINNOW_CUDA was OFF, or configuring found no nvcc or too old a GPU)";

[[noreturn]] void refuse() { throw Error(Code::kUnavailable, kWhy); }

}  // namespace

class CudaContext::State {};

int current_device() { return 0; }
std::optional<std::string> why_no_cuda(int) { return kWhy; }
DeviceInfo describe_device(int) { refuse(); }
size_t free_device_bytes(int) { refuse(); }

CudaContext::CudaContext(int, const ContextOptions&) { refuse(); }
CudaContext::CudaContext(CudaContext&&) noexcept = default;
CudaContext& CudaContext::operator=(CudaContext&&) noexcept = default;
CudaContext::~CudaContext() = default;
BatchReport CudaContext::last_batch() const { refuse(); }
HeldMemory CudaContext::held_memory() const { refuse(); }
void CudaContext::trim(const HeldMemory&) { refuse(); }

PinnedMemory::PinnedMemory(void* data, size_t, int device) : data_(data), device_(device) { refuse(); }
PinnedMemory::~PinnedMemory() = default;

TraceRange::TraceRange(const char*) {}
TraceRange::~TraceRange() = default;

std::vector<Outcome<NmsResult>> nms(CudaContext&, std::span<const NmsTask>, const StopCheck&) { refuse(); }

std::vector<Outcome<NmsCounts>> nms_resident(CudaContext&, std::span<const ResidentNmsTask>, CudaStream,
                                             const StopCheck&) {
  refuse();
}

std::vector<DetectOutcome> detect(CudaContext&, std::span<const DetectTask>, const StopCheck&) { refuse(); }

std::vector<DetectOutcome> detect_resident(CudaContext&, std::span<const DetectTask>, CudaStream, const StopCheck&) {
  refuse();
}

std::vector<PlacedImage> detect_on_device(CudaContext&, const DetectTask&, const PlaceDetections&, CudaStream,
                                          const StopCheck&) {
  refuse();
}

void enqueue(const PaddedNmsTask&, const PaddedOutputs&, const Workspace&, CudaStream) { refuse(); }
void enqueue(const PaddedDetectTask&, const PaddedOutputs&, const Workspace&, CudaStream) { refuse(); }
void enqueue(const ReduceTask&, const ReduceOutputs&, const Workspace&, CudaStream) { refuse(); }
void synchronize(int, CudaStream) { refuse(); }

std::vector<Outcome<ReduceResult>> reduce(CudaContext&, std::span<const ReduceTask>) { refuse(); }

void reduce_resident(CudaContext&, const ReduceTask&, void*, int64_t*, CudaStream) { refuse(); }

}  // namespace winnow
