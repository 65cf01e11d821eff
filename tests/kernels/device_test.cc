// What a call leaves of its thread's choice of device.

#include <dlfcn.h>

#include <thread>

#include "support/expect.h"
#include "winnow/kernels/nms.h"

namespace winnow::testing {
namespace {

bool thread_has_a_context() {
  void* context = nullptr;
  reinterpret_cast<int (*)(void**)>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuCtxGetCurrent"))(&context);
  return context != nullptr;
}

// Such a thread has nothing to go back to. Choosing device 0 for it would make a context there.
TEST(Devices, AThreadThatChoseNoneIsLeftWithNone) {
  WINNOW_NEEDS_GPU();
  std::thread([] {
    ASSERT_FALSE(thread_has_a_context());
    {
      CudaContext context(0);
      const std::vector<float> box{0, 0, 1, 1};
      const std::vector<float> score{1};
      const NmsOptions options;
      const NmsTask task{{box, score}, &options};
      EXPECT_EQ(nms(context, {&task, 1})[0].value().indices.size(), 1);
      context.trim();
      EXPECT_EQ(context.held_memory().device_bytes + context.held_memory().pinned_bytes, 0);
      describe_device(0);
      free_device_bytes(0);
      EXPECT_FALSE(thread_has_a_context());
    }
    EXPECT_FALSE(thread_has_a_context());
  }).join();
}

}  // namespace
}  // namespace winnow::testing
