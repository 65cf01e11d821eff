#pragma once

// Calling a Winnow server. Inputs are copied before a call returns, so they need not outlive it, even an asynchronous
// one. Every failure is a winnow::Error with the server's words. All methods may be used from any thread.

#include <chrono>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "winnow/detect.h"
#include "winnow/error.h"
#include "winnow/nms.h"
#include "winnow/reduce.h"
#include "winnow/service.h"

namespace winnow {

using Timeout = std::optional<std::chrono::duration<double>>;

struct ClientOptions {
  Timeout timeout{};  ///< Of each call that does not give its own, retries included.

  /// Tries of a call that gets UNAVAILABLE or that the server drops, with back-off between them. At most 5.
  int max_attempts = 5;

  bool tls = false;           ///< Any of the next three turns it on too.
  std::string tls_ca_file{};  ///< Who must have signed the server's certificate; the system's authorities unless set.
  std::string tls_cert_file{};
  std::string tls_key_file{};
  std::string token_file{};  ///< Holds the bearer token.

  /// A Stream this old is opened anew when it next has no call unanswered, and so finds new replicas.
  std::chrono::duration<double> max_stream_age = std::chrono::minutes(1);

  /// The name in the servers' certificates, if it is not the target's first host. It turns TLS on too.
  std::string tls_server_name{};
};

struct NmsReply {
  std::vector<NmsResult> frames;
  Execution execution;
};

struct ReduceReply : ReduceResult {
  Execution execution;
};

struct DetectReply {
  std::vector<Detections> images;
  Execution execution;
};

/// Called once, on a thread of the library's. It must not throw, nor wait for another call.
template <class Reply>
using Callback = std::function<void(Outcome<Reply>)>;

/// The calls that a Client and a Stream both have.
class Caller {
 public:
  Caller() = default;
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;
  virtual ~Caller() = default;

  NmsResult nms(const NmsFrame& frame, const NmsOptions& options = {}, Timeout timeout = {});
  virtual NmsReply nms_frames(std::span<const NmsFrame> frames, const NmsOptions& options = {},
                              Timeout timeout = {}) = 0;
  std::future<NmsReply> nms_async(std::span<const NmsFrame> frames, const NmsOptions& options = {},
                                  Timeout timeout = {});
  virtual void nms_then(std::span<const NmsFrame> frames, const NmsOptions& options, Timeout timeout,
                        Callback<NmsReply> done) = 0;

  virtual ReduceReply reduce(const TensorView& input, const ReduceOptions& options, Timeout timeout = {}) = 0;
  std::future<ReduceReply> reduce_async(const TensorView& input, const ReduceOptions& options, Timeout timeout = {});
  virtual void reduce_then(const TensorView& input, const ReduceOptions& options, Timeout timeout,
                           Callback<ReduceReply> done) = 0;

  virtual DetectReply detect(const DetectInput& input, const DetectOptions& options, Timeout timeout = {}) = 0;
  std::future<DetectReply> detect_async(const DetectInput& input, const DetectOptions& options, Timeout timeout = {});
  virtual void detect_then(const DetectInput& input, const DetectOptions& options, Timeout timeout,
                           Callback<DetectReply> done) = 0;
};

class Connection;

/// Many calls over one gRPC stream to one server, which costs less a call. They finish in any order, and one that fails
/// leaves the rest alone. If the server goes away, unanswered calls are sent again, to another if there are several.
class Stream final : public Caller {
 public:
  Stream(std::shared_ptr<Connection> connection, size_t max_in_flight);
  /// Waits for every call's answer.
  ~Stream() override;

  NmsReply nms_frames(std::span<const NmsFrame> frames, const NmsOptions& options = {}, Timeout timeout = {}) override;
  ReduceReply reduce(const TensorView& input, const ReduceOptions& options, Timeout timeout = {}) override;
  DetectReply detect(const DetectInput& input, const DetectOptions& options, Timeout timeout = {}) override;

  /// These wait while `max_in_flight` calls are unanswered.
  void nms_then(std::span<const NmsFrame> frames, const NmsOptions& options, Timeout timeout,
                Callback<NmsReply> done) override;
  void reduce_then(const TensorView& input, const ReduceOptions& options, Timeout timeout,
                   Callback<ReduceReply> done) override;
  void detect_then(const DetectInput& input, const DetectOptions& options, Timeout timeout,
                   Callback<DetectReply> done) override;

  /// Ends every unanswered call, and every later one, with Code::kCancelled.
  void cancel();

 private:
  class Pipe;
  std::unique_ptr<Pipe> pipe_;
};

/// Has its own connections, which it makes when first used. Its destructor waits for its asynchronous calls.
class Client final : public Caller {
 public:
  /// `target` is HOST:PORT, several of those joined by commas, unix:PATH, or any other gRPC target. Calls go in turn to
  /// each address that it stands for. Only a single remote host is reached through the environment's HTTP proxy.
  explicit Client(const std::string& target = "127.0.0.1:50051", const ClientOptions& options = {});
  ~Client() override;

  NmsReply nms_frames(std::span<const NmsFrame> frames, const NmsOptions& options = {}, Timeout timeout = {}) override;
  void nms_then(std::span<const NmsFrame> frames, const NmsOptions& options, Timeout timeout,
                Callback<NmsReply> done) override;

  ReduceReply reduce(const TensorView& input, const ReduceOptions& options, Timeout timeout = {}) override;
  void reduce_then(const TensorView& input, const ReduceOptions& options, Timeout timeout,
                   Callback<ReduceReply> done) override;

  DetectReply detect(const DetectInput& input, const DetectOptions& options, Timeout timeout = {}) override;
  void detect_then(const DetectInput& input, const DetectOptions& options, Timeout timeout,
                   Callback<DetectReply> done) override;

  std::unique_ptr<Stream> stream(size_t max_in_flight = 32);

  ServerInfo info(Timeout timeout = {});

  /// Whether the server says that it is serving. Throws if none answers. `service` may be "liveness".
  bool health(Timeout timeout = {}, const std::string& service = "");

 private:
  class Pending;

  std::shared_ptr<Connection> connection_;
  std::unique_ptr<Pending> pending_;
};

}  // namespace winnow
