#pragma once

// What the parts of winnow_ops._core share. The Python side has already made host arrays contiguous and aligned, and
// given every array one of Winnow's types.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <chrono>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "winnow/array.h"
#include "winnow/kernels/padded.h"

namespace winnow::python {

namespace nb = nanobind;

using Array = nb::ndarray<nb::ro>;
using NumPyArray = nb::ndarray<nb::numpy>;

/// In place of a GPU's number, -n stands for n threads of the CPU.
inline constexpr int kCpu = -1;
inline bool is_cpu(int device) { return device < 0; }

void bind_detect(nb::module_& module);
void bind_fuse(nb::module_& module);
void bind_nms(nb::module_& module);
void bind_options(nb::module_& module);
void bind_outputs(nb::module_& module);
void bind_reduce(nb::module_& module);

DType dtype_of(const Array& array);
inline Shape shape_of(const Array& array) { return {array.shape_ptr(), array.shape_ptr() + array.ndim()}; }
inline TensorView view_of(const Array& array) {
  return {{array.data(), array.size(), dtype_of(array)}, shape_of(array)};
}

/// Gives an InputWarning for each kind that a call has not yet warned of. It needs the GIL.
class Warner {
 public:
  void operator()(const std::vector<Warning>& warnings, size_t frame);
  void operator()(WarningSet set, size_t frame) {
    if (set != 0) (*this)(warnings_in(set), frame);
  }

 private:
  std::vector<std::string> kinds_;
};

inline bool on_same_device(const Array& a, const Array& b) {
  return a.device_type() == b.device_type() && a.device_id() == b.device_id();
}

/// Throws unless `array` lies where `first` does.
inline void check_beside(const std::optional<Array>& array, const char* name, const Array& first,
                         const char* first_name) {
  if (array && !on_same_device(*array, first))
    throw invalid_argument(name, " and ", first_name, " are on different devices");
}

template <class T>
T* pointer(uintptr_t address) {
  return reinterpret_cast<T*>(address);
}

/// The same bytes to NumPy, which has no bfloat16 and gets int16 for it.
nb::dlpack::dtype numpy_dtype(DType dtype);

template <class T, class Allocator>
NumPyArray to_numpy(std::vector<T, Allocator>&& elements, const std::vector<size_t>& shape, DType dtype) {
  auto* owned = new std::vector<T, Allocator>(std::move(elements));
  const nb::capsule owner(owned, [](void* vector) noexcept { delete static_cast<std::vector<T, Allocator>*>(vector); });
  if (owned->empty()) owned->resize(1);  // NumPy wants an address even for no elements.
  return {owned->data(), shape.size(), shape.data(), owner, nullptr, numpy_dtype(dtype)};
}

nb::object none_unless(bool given, const auto& make) { return given ? nb::cast(make()) : nb::none(); }

/// A context for the length of one call, so that threads never share one and idle ones are reused.
template <class Context>
class Lease {
 public:
  explicit Lease(int device) : device_(device), context_(take(device)) {}
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() {
    const std::lock_guard lock(pool().mutex);
    pool().idle[device_].push_back(std::move(context_));
  }

  Context& operator*() { return context_; }

 private:
  struct Pool {
    std::mutex mutex;
    std::map<int, std::vector<Context>> idle;
  };

  /// Never destroyed: at exit CUDA may already be gone.
  static Pool& pool() {
    static auto* const kPool = new Pool();
    return *kPool;
  }

  static Context take(int device) {
    {
      const std::lock_guard lock(pool().mutex);
      std::vector<Context>& idle = pool().idle[device];
      if (!idle.empty()) {
        Context context = std::move(idle.back());
        idle.pop_back();
        return context;
      }
    }
    if constexpr (std::is_same_v<Context, CudaContext>) {
      return CudaContext(device);
    } else {
      return CpuContext({.threads = static_cast<size_t>(-device)});
    }
  }

  int device_;
  Context context_;
};

/// Runs `work(stop)` without the GIL. If a signal handler raises, as Ctrl-C's does, the work stops and that is raised.
template <class Work>
auto interruptibly(Work work) {
  constexpr auto kInterval = std::chrono::milliseconds(50);
  auto next_look = std::chrono::steady_clock::now() + kInterval;
  const StopCheck stop = [&next_look, kInterval] {
    const auto now = std::chrono::steady_clock::now();
    if (now < next_look) return false;
    next_look = now + kInterval;
    const nb::gil_scoped_acquire gil;
    return PyErr_CheckSignals() != 0;
  };
  try {
    const nb::gil_scoped_release released;
    return work(stop);
  } catch (const Error&) {
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    throw;
  }
}

}  // namespace winnow::python
