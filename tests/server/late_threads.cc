// Makes a server on a machine so busy that gRPC's helper threads now and then wait long for a core, the first two times
// for seconds. It is these threads that reset calls when too many bytes are on their way in.

#include <dlfcn.h>
#include <grpc/support/sync.h>
#include <sys/prctl.h>

#include <array>
#include <atomic>
#include <chrono>
#include <string_view>
#include <thread>

extern "C" int gpr_cv_wait(gpr_cv* cv, gpr_mu* mu, gpr_timespec abs_deadline) {
  static const auto kReal = reinterpret_cast<decltype(&gpr_cv_wait)>(dlsym(RTLD_NEXT, "gpr_cv_wait"));
  static std::atomic<unsigned> wakings = 0;
  const int timed_out = kReal(cv, mu, abs_deadline);
  std::array<char, 16> name{};
  prctl(PR_GET_NAME, name.data());
  if (!std::string_view(name.data()).starts_with("default-exec")) return timed_out;
  if (const unsigned waking = ++wakings; waking % 4 == 0) {
    gpr_mu_unlock(mu);
    std::this_thread::sleep_for(std::chrono::milliseconds(waking <= 8 ? 3000 : 400));
    gpr_mu_lock(mu);
  }
  return timed_out;
}
