// The distribution's gRPC is not built for ThreadSanitizer, which therefore cannot see that handing something to gRPC
// comes before getting it back on another thread. This tells it so at the edge of gRPC's core, and has it pass over
// what the libraries do inside. Winnow's own code is still checked.

#include <dlfcn.h>
#include <grpc/grpc.h>
#include <grpc/support/sync.h>
#include <sanitizer/tsan_interface.h>

extern "C" void AnnotateIgnoreWritesBegin(const char* file, int line);
extern "C" void AnnotateIgnoreWritesEnd(const char* file, int line);

namespace {

char handed_to_grpc;

/// Calls the library's function in place of `kOurs`, with `token` released before it and acquired after.
template <auto kOurs, class... Arguments>
auto hand_over(const char* name, void* token, Arguments... arguments) {
  static const auto kReal = reinterpret_cast<decltype(kOurs)>(dlsym(RTLD_NEXT, name));
  struct Inside {
    void* token;
    ~Inside() {
      AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
      __tsan_acquire(token);
    }
  };
  __tsan_release(token);
  AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
  const Inside inside{token};
  return kReal(arguments...);
}

}  // namespace

extern "C" {

grpc_call_error grpc_call_start_batch(grpc_call* call, const grpc_op* ops, size_t count, void* tag, void* reserved) {
  return hand_over<grpc_call_start_batch>(__func__, &handed_to_grpc, call, ops, count, tag, reserved);
}

grpc_event grpc_completion_queue_next(grpc_completion_queue* queue, gpr_timespec deadline, void* reserved) {
  return hand_over<grpc_completion_queue_next>(__func__, &handed_to_grpc, queue, deadline, reserved);
}

grpc_event grpc_completion_queue_pluck(grpc_completion_queue* queue, void* tag, gpr_timespec deadline, void* reserved) {
  return hand_over<grpc_completion_queue_pluck>(__func__, &handed_to_grpc, queue, tag, deadline, reserved);
}

void grpc_call_unref(grpc_call* call) { hand_over<grpc_call_unref>(__func__, &handed_to_grpc, call); }

// OnCancel and OnDone reach their threads through a queue under such a mutex.
void gpr_mu_lock(gpr_mu* mutex) { hand_over<gpr_mu_lock>(__func__, mutex, mutex); }
void gpr_mu_unlock(gpr_mu* mutex) { hand_over<gpr_mu_unlock>(__func__, mutex, mutex); }
int gpr_cv_wait(gpr_cv* condition, gpr_mu* mutex, gpr_timespec deadline) {
  return hand_over<gpr_cv_wait>(__func__, mutex, condition, mutex, deadline);
}

const char* __tsan_default_suppressions() {
  return "called_from_lib:libgrpc.so\n"
         "called_from_lib:libgrpc++.so\n"
         "called_from_lib:libgpr.so\n"
         "called_from_lib:libprotobuf.so\n"
         "race:libabsl_\n"
         // These free an object after the last reference to it, which an uninstrumented library counts.
         "race:CallOnDone\n"
         "race:OnCancel\n"
         "race:async_logger::~async_logger\n"
         "race:runtime_error::~runtime_error\n"
         "race:exception_ptr::_M_release\n"
         "race:__cxa_end_catch\n";
}

}  // extern "C"
