#pragma once

// A clock that moves when told, and executors that wait at a gate and fail on demand.

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "hardware.h"

namespace winnow::testing {

/// Returns once `holds` does. The test's own time limit ends a wait that never would.
template <class Condition>
void await(Condition holds) {
  while (!holds()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

/// Stands for a machine with a GPU. Its executors leave every answer empty.
class FakeHardware final : public server::Hardware {
 public:
  using Behaviour = std::function<server::Failures(std::span<server::Job* const>, const StopCheck&)>;

  Outcome<DeviceInfo> find_gpu(int /*device*/) override {
    DeviceInfo device;
    device.name = "Fake GPU";
    return device;
  }

  std::unique_ptr<server::Executor> make_executor(Backend, server::Size, const server::Config&,
                                                  server::Metrics&) override {
    return executor();
  }
  std::unique_ptr<server::Executor> executor() { return std::make_unique<FakeExecutor>(*this); }

  server::GpuProbe make_probe(int /*device*/) override {
    return [this] { return gpu_wait_.load(); };
  }
  /// As another process on the GPU does.
  void set_gpu_wait(server::Seconds wait) { gpu_wait_ = wait; }

  server::TimePoint now() override { return server::TimePoint(std::chrono::milliseconds(milliseconds_)); }
  void advance(std::chrono::milliseconds time) { milliseconds_ += time.count(); }

  /// While the gate is shut, batches begin and do not end.
  void shut_gate() { set_gate(false); }
  void open_gate() { set_gate(true); }

  /// What batches that begin from now on do once past the gate.
  void behave(Behaviour behaviour) {
    const std::lock_guard lock(mutex_);
    behaviour_ = std::move(behaviour);
  }

  /// Of the batches begun so far.
  std::vector<size_t> batch_sizes() {
    const std::lock_guard lock(mutex_);
    return batch_sizes_;
  }

  void await_batches(size_t count) {
    await([&] { return batch_sizes().size() >= count; });
  }

 private:
  class FakeExecutor final : public server::Executor {
   public:
    explicit FakeExecutor(FakeHardware& hardware) : hardware_(hardware) {}

    server::Failures run(std::span<server::Job* const> batch, const StopCheck& stop) override {
      std::unique_lock lock(hardware_.mutex_);
      hardware_.batch_sizes_.push_back(batch.size());
      const Behaviour behaviour = hardware_.behaviour_;
      hardware_.gate_moved_.wait(lock, [this] { return hardware_.gate_open_; });
      lock.unlock();
      return behaviour ? behaviour(batch, stop) : server::Failures(batch.size());
    }

   private:
    FakeHardware& hardware_;
  };

  void set_gate(bool open) {
    const std::lock_guard lock(mutex_);
    gate_open_ = open;
    gate_moved_.notify_all();
  }

  std::atomic<server::Seconds> gpu_wait_{server::Seconds::zero()};
  std::atomic<int64_t> milliseconds_ = 0;
  std::mutex mutex_;  ///< Guards everything below.
  std::condition_variable gate_moved_;
  bool gate_open_ = true;
  Behaviour behaviour_;
  std::vector<size_t> batch_sizes_;
};

/// A behaviour: endless work that listens for a stop.
inline server::Failures work_until_stopped(std::span<server::Job* const> /*batch*/, const StopCheck& stop) {
  await(stop);
  throw Error(Code::kCancelled, "stopped");
}

}  // namespace winnow::testing
