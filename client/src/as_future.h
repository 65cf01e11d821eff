#pragma once

#include <condition_variable>
#include <mutex>

#include "winnow/client.h"

namespace winnow {

/// Returns the future of the call that `start(done)` begins.
template <class Reply, class Start>
std::future<Reply> as_future(Start start) {
  const auto promise = std::make_shared<std::promise<Reply>>();
  std::future<Reply> future = promise->get_future();
  start([promise](Outcome<Reply> outcome) {
    outcome.ok() ? promise->set_value(std::move(outcome.value()))
                 : promise->set_exception(std::make_exception_ptr(outcome.error()));
  });
  return future;
}

/// Waits for the call that `start(done)` begins. Unlike a future, it makes no system call if the call ends on this
/// thread.
template <class Reply, class Start>
Reply wait_for(Start start) {
  struct Ending {
    std::mutex mutex;
    std::condition_variable came;
    std::optional<Outcome<Reply>> outcome;
  };
  const auto ending = std::make_shared<Ending>();
  start([ending](Outcome<Reply> outcome) {
    std::unique_lock lock(ending->mutex);
    ending->outcome.emplace(std::move(outcome));
    lock.unlock();
    ending->came.notify_one();
  });
  std::unique_lock lock(ending->mutex);
  ending->came.wait(lock, [&] { return ending->outcome.has_value(); });
  if (!ending->outcome->ok()) throw Error(ending->outcome->error());
  return std::move(ending->outcome->value());
}

}  // namespace winnow
