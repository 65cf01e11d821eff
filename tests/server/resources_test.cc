// What the server does about its sockets and its cap on memory.

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <fstream>
#include <thread>

#include "allocator.h"
#include "edge/acceptor.h"
#include "memory.h"
#include "server/fakes.h"
#include "server/running.h"
#include "support/expect.h"

namespace winnow::testing {
namespace {

TEST(Listening, ADeadListenerFailsLiveness) {
  server::Hardware hardware;
  server::Config config = test_config(server::BackendChoice::kCpu);
  config.listen = {concat("unix-abstract:winnow-test-", getpid())};
  config.health_listen = "127.0.0.1:0";
  std::atomic<bool> faulted = false;
  const server::Server server(config, hardware, [&] { faulted = true; });
  Client probe(server.health_address());
  ASSERT_TRUE(probe.health({}, "liveness"));

  for (int descriptor = 0; descriptor < 1024; ++descriptor) {
    const auto option = [descriptor](int name) {
      int value = 0;
      socklen_t size = sizeof(value);
      getsockopt(descriptor, SOL_SOCKET, name, &value, &size);
      return value;
    };
    if (option(SO_ACCEPTCONN) != 0 && option(SO_DOMAIN) == AF_UNIX) shutdown(descriptor, SHUT_RDWR);
  }
  await([&] { return faulted.load(); });
  EXPECT_FALSE(probe.health({}, "liveness"));
}

TEST(Listening, OnlyAConnectionWithABacklogIsCutOff) {
  server::BoundAddress bound(concat("unix-abstract:winnow-backlog-", getpid()), "--listen");
  const int listener = bound.sockets()[0].get();
  sockaddr_un address{};
  socklen_t length = sizeof(address);
  ASSERT_EQ(getsockname(listener, reinterpret_cast<sockaddr*>(&address), &length), 0);
  std::array<Descriptor, 2> senders;
  std::array<Descriptor, 2> accepted;
  std::atomic<size_t> taken = 0;
  const auto take = [&](int /*listener*/, int connection) {
    accepted[taken] = Descriptor(connection);
    ++taken;
  };
  server::Acceptor acceptor({listener}, 2, {take, nullptr, nullptr});

  std::vector<char> bytes(80'000);
  const std::array<size_t, 2> sent{20'000, bytes.size()};
  for (size_t i = 0; i < 2; ++i) {
    senders[i] = Descriptor(socket(AF_UNIX, SOCK_STREAM, 0));
    ASSERT_EQ(connect(senders[i].get(), reinterpret_cast<sockaddr*>(&address), length), 0);
    ASSERT_EQ(send(senders[i].get(), bytes.data(), sent[i], 0), sent[i]);
  }
  await([&] { return taken == 2; });

  EXPECT_EQ(acceptor.cut_off_backlogs(), 1);
  EXPECT_EQ(recv(accepted[0].get(), bytes.data(), bytes.size(), 0), sent[0]);
  EXPECT_EQ(send(accepted[0].get(), bytes.data(), 1, MSG_NOSIGNAL), 1);
  EXPECT_EQ(recv(accepted[1].get(), bytes.data(), bytes.size(), 0), 0);
  EXPECT_EQ(send(accepted[1].get(), bytes.data(), 1, MSG_NOSIGNAL), -1);
}

TEST(Cgroups, TheLowestLimitOnTheWayUpCounts) {
  const std::filesystem::path root = ::testing::TempDir() + concat("winnow-cgroups-", getpid());
  const auto write = [&](const std::string& name, const std::string& text) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text << '\n';
  };
  EXPECT_EQ(server::cgroup_memory_limit(root), std::nullopt);

  write("proc/self/cgroup", "0::/pods/one/server");
  write("sys/fs/cgroup/pods/one/server/memory.max", "max");
  EXPECT_EQ(server::cgroup_memory_limit(root), std::nullopt);
  write("sys/fs/cgroup/pods/one/memory.max", "5000");
  write("sys/fs/cgroup/pods/memory.max", "9000");
  EXPECT_EQ(server::cgroup_memory_limit(root), 5000);

  // Version 1 in a container, whose own group is the top of the mount.
  write("proc/self/cgroup", "5:cpu,cpuacct:/docker/abc\n4:memory:/docker/abc");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712");
  EXPECT_EQ(server::cgroup_memory_limit(root), std::nullopt);
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "7000");
  EXPECT_EQ(server::cgroup_memory_limit(root), 7000);
  std::filesystem::remove_all(root);
}

/// Frees neighbouring blocks, each on a new thread, as a polling thread may do before it has ever allocated.
[[noreturn]] void free_on_new_threads_under_a_cap() {
  alarm(120);  // Ends a deadlock.
  server::slow_growth_after(int64_t{1} << 40);
  std::vector<std::vector<char>> blocks(64, std::vector<char>(size_t{256} << 10));
  blocks.clear();  // They leave one free run, from which the next are cut side by side.
  blocks.resize(64, std::vector<char>(size_t{256} << 10));
  for (std::vector<char>& block : blocks) std::thread([&block] { block = std::vector<char>(); }).join();
  std::_Exit(EXIT_SUCCESS);
}

TEST(MemoryCap, AThreadMayFreeBeforeItHasAllocated) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(free_on_new_threads_under_a_cap(), ::testing::ExitedWithCode(EXIT_SUCCESS), "");
}

}  // namespace
}  // namespace winnow::testing
