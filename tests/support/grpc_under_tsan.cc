// The distribution's gRPC is not built for ThreadSanitizer, which therefore cannot see that handing something to gRPC
// comes before getting it back on another thread. This tells it so at the edge of gRPC's core, and has it pass over
// what the libraries do inside. Winnow's own code is still checked.

#include <dlfcn.h>
#include <grpc/grpc.h>
#include <grpc/support/sync.h>
#include <sanitizer/tsan_interface.h>

#include <memory>

extern "C" void AnnotateIgnoreWritesBegin(const char* file, int line);
extern "C" void AnnotateIgnoreWritesEnd(const char* file, int line);

namespace {

char handed_to_grpc;

/// The library's function of the same name as ours.
template <class Function>
Function* in_library(Function* ours) {
  Dl_info symbol{};
  dladdr(reinterpret_cast<void*>(ours), &symbol);
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, symbol.dli_sname));
}

/// Calls the library's function in place of `kOurs`, with `token` released before it and acquired after.
template <auto kOurs, class... Arguments>
auto hand_over(void* token, Arguments... arguments) {
  static const auto kReal = in_library(kOurs);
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
  return hand_over<grpc_call_start_batch>(&handed_to_grpc, call, ops, count, tag, reserved);
}

grpc_call_error grpc_server_request_registered_call(grpc_server* server, void* method, grpc_call** call,
                                                    gpr_timespec* deadline, grpc_metadata_array* metadata,
                                                    grpc_byte_buffer** payload, grpc_completion_queue* call_queue,
                                                    grpc_completion_queue* tag_queue, void* tag) {
  return hand_over<grpc_server_request_registered_call>(&handed_to_grpc, server, method, call, deadline, metadata,
                                                        payload, call_queue, tag_queue, tag);
}

grpc_event grpc_completion_queue_next(grpc_completion_queue* queue, gpr_timespec deadline, void* reserved) {
  return hand_over<grpc_completion_queue_next>(&handed_to_grpc, queue, deadline, reserved);
}

grpc_event grpc_completion_queue_pluck(grpc_completion_queue* queue, void* tag, gpr_timespec deadline, void* reserved) {
  return hand_over<grpc_completion_queue_pluck>(&handed_to_grpc, queue, tag, deadline, reserved);
}

void grpc_call_unref(grpc_call* call) { hand_over<grpc_call_unref>(&handed_to_grpc, call); }

// A sent slice may be freed by a thread that got it through a queue without a lock.
grpc_slice grpc_slice_new_with_user_data(void* p, size_t len, void (*destroy)(void*), void* user_data) {
  struct Owner {
    void (*destroy)(void*);
    void* user_data;
  };
  const auto on_sent = [](void* given) {
    __tsan_acquire(&handed_to_grpc);
    const std::unique_ptr<Owner> owner(static_cast<Owner*>(given));
    owner->destroy(owner->user_data);
  };
  return hand_over<grpc_slice_new_with_user_data>(&handed_to_grpc, p, len, +on_sent, new Owner{destroy, user_data});
}

// Work reaches gRPC's own threads through a queue under such a mutex.
void gpr_mu_lock(gpr_mu* mutex) { hand_over<gpr_mu_lock>(mutex, mutex); }
void gpr_mu_unlock(gpr_mu* mutex) { hand_over<gpr_mu_unlock>(mutex, mutex); }
int gpr_cv_wait(gpr_cv* condition, gpr_mu* mutex, gpr_timespec deadline) {
  return hand_over<gpr_cv_wait>(mutex, condition, mutex, deadline);
}

const char* __tsan_default_suppressions() {
  return "called_from_lib:libgrpc.so\n"
         "called_from_lib:libgrpc++.so\n"
         "called_from_lib:libgpr.so\n"
         "called_from_lib:libprotobuf.so\n"
         "race:libabsl_\n"
         // These free an object after the last reference to it, which an uninstrumented library counts.
         "race:async_logger::~async_logger\n"
         "race:runtime_error::~runtime_error\n"
         "race:exception_ptr::_M_release\n"
         "race:__cxa_end_catch\n";
}

}  // extern "C"
