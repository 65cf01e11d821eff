// winnow-server, except that a Reduce call on the GPU first trips an assertion there. That leaves CUDA with a real
// sticky error, which the real executor then meets.

#include "edge/catalog.h"
#include "server.h"

namespace winnow::testing {

void poison_device();

namespace {

using namespace server;

class FaultyHardware final : public Hardware {
  class FaultyExecutor final : public Executor {
   public:
    explicit FaultyExecutor(std::unique_ptr<Executor> real) : real_(std::move(real)) {}

    Failures run(std::span<Job* const> batch, const StopCheck& stop) override {
      const JobSpec& spec = batch.front()->spec;
      if (spec.backend == Backend::kCuda && operations()[spec.operation].name == "reduce") poison_device();
      return real_->run(batch, stop);
    }

   private:
    std::unique_ptr<Executor> real_;
  };

  std::unique_ptr<Executor> make_executor(Backend backend, Size size, const Config& config, Metrics& metrics) override {
    return std::make_unique<FaultyExecutor>(Hardware::make_executor(backend, size, config, metrics));
  }
};

}  // namespace
}  // namespace winnow::testing

int main(int argc, char** argv) {
  winnow::testing::FaultyHardware hardware;
  return winnow::server::run_server(argc, argv, hardware);
}
