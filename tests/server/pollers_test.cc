#include "edge/pollers.h"

#include <grpcpp/alarm.h>
#include <grpcpp/generic/async_generic_service.h>

#include <future>
#include <list>
#include <set>

#include "server/fakes.h"
#include "support/expect.h"

namespace winnow::testing {
namespace {

using namespace server;

void make_lone_calls(auto& counter, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    counter.begin_call();
    counter.end_call();
  }
}

TEST(Demand, RisesAtOnceAndFallsAfterTwoQuietRuns) {
  Demand demand;
  EXPECT_EQ(demand.threads(), 2);
  for (int i = 0; i < 5; ++i) demand.begin_call();
  EXPECT_EQ(demand.threads(), 10);
  for (int i = 0; i < 4; ++i) demand.end_call();
  make_lone_calls(demand, Demand::kCallsInRun);
  EXPECT_EQ(demand.threads(), 10);
  make_lone_calls(demand, Demand::kCallsInRun);
  EXPECT_EQ(demand.threads(), 4);  // The one call that never ended still counts.
}

class Polling : public ::testing::Test {
 protected:
  static constexpr size_t kMaxThreads = 6;

  Polling() {
    grpc::ServerBuilder builder;
    builder.RegisterAsyncGenericService(&service_);
    queue_ = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    pollers_.emplace(*server_, *queue_, kMaxThreads);
  }

  void post(Event event) {
    alarms_.emplace_back().Set(queue_.get(), std::chrono::system_clock::now(), new Event(std::move(event)));
  }

  grpc::AsyncGenericService service_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::Server> server_;
  std::list<grpc::Alarm> alarms_;
  std::optional<Pollers> pollers_;
};

TEST_F(Polling, LoneCallsStayOnTwoThreads) {
  std::set<std::thread::id> threads;
  for (int i = 0; i < 50; ++i) {
    make_lone_calls(*pollers_, 1);
    const auto ran_on = std::make_shared<std::promise<std::thread::id>>();
    post([ran_on](bool /*ok*/) { ran_on->set_value(std::this_thread::get_id()); });
    threads.insert(ran_on->get_future().get());
  }
  EXPECT_LE(threads.size(), 2);
}

TEST_F(Polling, CallsThatHoldTheirThreadsDrawInAllTheOthers) {
  std::atomic<size_t> running = 0;
  for (size_t i = 0; i < kMaxThreads; ++i) {
    post([&](bool /*ok*/) {
      pollers_->begin_call();
      ++running;
      await([&] { return running == kMaxThreads; });
    });
  }
  await([&] { return running == kMaxThreads; });
  pollers_.reset();
  EXPECT_EQ(running, kMaxThreads);
}

}  // namespace
}  // namespace winnow::testing
