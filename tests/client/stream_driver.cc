// Lets tests/python/client/test_stream_protocol.py drive a Stream of the C++ client.
//
//   stream-driver TARGET MAX_IN_FLIGHT MAX_STREAM_AGE_SECONDS
//
// Each line of standard input, "NUMBER ELEMENTS TIMEOUT_SECONDS", starts a sum of that many int64 copies of the number.
// A timeout of 0 is none. As each call ends, it prints "NUMBER OK RESULT" or "NUMBER CODE MESSAGE". At the end of its
// input it waits for every call.

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <exception>
#include <iostream>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "winnow/client.h"

namespace winnow {
namespace {

using Seconds = std::chrono::duration<double>;

std::string describe(const Outcome<ReduceReply>& outcome) {
  if (!outcome.ok()) return concat(to_string(outcome.error().code()), " ", outcome.error().what());
  const auto& values = outcome.value().values;
  if (!values || values->dtype != DType::kInt64 || values->data.empty()) return "OK without a sum";
  return concat("OK ", values->as<int64_t>()[0]);
}

void drive(const std::string& target, size_t max_in_flight, Seconds max_stream_age) {
  std::mutex printing;
  Client client(target, {.max_stream_age = max_stream_age});
  const std::unique_ptr<Stream> stream = client.stream(max_in_flight);

  int64_t number = 0;
  size_t elements = 0;
  double seconds = 0;
  while (std::cin >> number >> elements >> seconds) {
    const std::vector<int64_t> copies(elements, number);
    const Timeout timeout = seconds > 0 ? Timeout(Seconds(seconds)) : Timeout();
    stream->reduce_then(TensorView(copies), {}, timeout, [number, &printing](const Outcome<ReduceReply>& outcome) {
      std::string text = describe(outcome);
      std::ranges::replace(text, '\n', ' ');
      const std::lock_guard lock(printing);
      std::cout << number << ' ' << text << '\n' << std::flush;
    });
  }
}

}  // namespace
}  // namespace winnow

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() != 3) {
    std::cerr << "usage: stream-driver TARGET MAX_IN_FLIGHT MAX_STREAM_AGE_SECONDS\n";
    return 2;
  }
  std::cin.tie(nullptr);  // Or reading would flush std::cout while a callback writes to it.
  try {
    winnow::drive(arguments[0], std::stoul(arguments[1]), winnow::Seconds(std::stod(arguments[2])));
  } catch (const std::exception& error) {
    std::cerr << "stream-driver: " << error.what() << '\n';
    return 1;
  }
  return 0;
}
