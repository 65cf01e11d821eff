#pragma once

// Memory that other blocks, or the host, write while a kernel runs.

#include <cstdint>
#include <cuda/atomic>

namespace winnow::cuda {

using ::cuda::memory_order_acq_rel, ::cuda::memory_order_acquire, ::cuda::memory_order_relaxed,
    ::cuda::memory_order_release;

template <class T>
using DeviceAtomic = ::cuda::atomic_ref<T, ::cuda::thread_scope_device>;
/// For pinned memory.
template <class T>
using SystemAtomic = ::cuda::atomic_ref<T, ::cuda::thread_scope_system>;

/// A relaxed load: it sees other blocks' stores to this word, and implies no order.
template <class T>
__device__ T load_live(const T& word) {
  if constexpr (sizeof(T) == 1) {  // See store_live.
    uint32_t value = 0;
    asm volatile("ld.relaxed.gpu.global.u8 %0, [%1];" : "=r"(value) : "l"(__cvta_generic_to_global(&word)));
    return static_cast<T>(value);
  } else {
    return DeviceAtomic<T>(const_cast<T&>(word)).load(memory_order_relaxed);
  }
}

template <class T>
__device__ void store_live(T& word, T value) {
  if constexpr (sizeof(T) == 1) {  // atomic_ref stores a byte by a compare-and-swap loop on the word around it.
    asm volatile("st.relaxed.gpu.global.u8 [%0], %1;"
                 :
                 : "l"(__cvta_generic_to_global(&word)), "r"(static_cast<uint32_t>(value)));
  } else {
    DeviceAtomic<T>(word).store(value, memory_order_relaxed);
  }
}

/// Makes this thread's earlier `load_live`s acquire. libcu++'s fence would release too, which takes far longer.
__device__ inline void acquire_fence() {
#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
  asm volatile("fence.acquire.gpu;" ::: "memory");
#else
  ::cuda::atomic_thread_fence(memory_order_acquire, ::cuda::thread_scope_device);
#endif
}

/// Reads `Signals::stop`, which may be null. Each read crosses the bus, so kernels ask rarely.
__device__ inline bool host_wants_stop(uint32_t* stop) {
  return stop != nullptr && SystemAtomic<uint32_t>(*stop).load(memory_order_relaxed) != 0;
}

}  // namespace winnow::cuda
