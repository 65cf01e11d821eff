#include "edge/pollers.h"

#include <utility>

namespace winnow::server {

void Demand::begin_call() {
  if (++calls_ % kCallsInRun == 0) earlier_peak_ = std::exchange(peak_, 0);
  peak_ = std::max(peak_, ++in_flight_);
}

Pollers::Pollers(grpc::Server& server, grpc::ServerCompletionQueue& queue, size_t max_threads)
    : server_(server), queue_(queue) {
  for (size_t rank = 0; rank < max_threads; ++rank) threads_.emplace_back([this, rank] { poll(rank); });
}

Pollers::~Pollers() {
  {
    const std::scoped_lock locks(admission_, mutex_);
    stopping_ = true;
  }
  wanted_.notify_all();
  server_.Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(200));
  remove_rpc();
  for (std::thread& thread : threads_) thread.join();
}

std::shared_lock<std::shared_mutex> Pollers::add_rpc() {
  std::shared_lock lock(admission_);
  if (stopping_) return {};
  ++users_;
  return lock;
}

void Pollers::remove_rpc() {
  if (--users_ == 0) queue_.Shutdown();
}

void Pollers::begin_call() {
  std::unique_lock lock(mutex_);
  demand_.begin_call();
  const size_t wanted = std::min(demand_.threads(), threads_.size());
  const bool has_risen = wanted > wanted_threads_.exchange(wanted);
  lock.unlock();
  if (has_risen) wanted_.notify_all();
}

void Pollers::end_call() {
  const std::lock_guard lock(mutex_);
  demand_.end_call();
}

void Pollers::poll(size_t rank) {
  while (true) {
    if (rank >= wanted_threads_) {
      std::unique_lock lock(mutex_);
      wanted_.wait(lock, [&] { return rank < wanted_threads_ || stopping_; });
    }
    void* tag = nullptr;
    bool ok = false;
    if (!queue_.Next(&tag, &ok)) return;
    (*std::unique_ptr<Event>(static_cast<Event*>(tag)))(ok);
  }
}

}  // namespace winnow::server
