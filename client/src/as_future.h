#pragma once

#include "winnow/client.h"

namespace winnow {

/// `start(done)` begins a call.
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

template <class Reply, class Start>
Reply wait_for(Start start) {
  return as_future<Reply>(start).get();
}

}  // namespace winnow
