#pragma once

// Calling a Winnow server. Inputs are copied before a call returns, so they need not outlive it, even an asynchronous
// one; only a SharedArray is read where it lies. Every failure is a winnow::Error with the server's words. All methods
// may be used from any thread.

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
#include "winnow/fuse.h"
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

  /// A Stream whose RPC is this old sends its next call on a new one, and so finds new replicas.
  std::chrono::duration<double> max_stream_age = std::chrono::minutes(1);

  /// The name in the servers' certificates, if it is not the target's first host. It turns TLS on too.
  std::string tls_server_name{};

  /// The path that the server was given as --shared-memory-listen. Large inputs and results then go through shared
  /// memory. The target must be that one server.
  std::string shared_memory{};

  /// Whether Detect leaves out the anchors that cannot matter, which never changes its answer. Unset, it does where
  /// that pays.
  std::optional<bool> sift{};
};

/// Elements in shared memory, which a call sends by reference, whole or in part. They must not change until the call
/// has ended. Copies of this share the elements, and any Client with the same `shared_memory` can send them.
template <class T>
class SharedArray : public std::span<T> {
 public:
  SharedArray() = default;

 private:
  friend class Client;
  SharedArray(std::shared_ptr<void> memory, size_t count)
      : std::span<T>(static_cast<T*>(memory.get()), count), memory_(std::move(memory)) {}

  std::shared_ptr<void> memory_;
};

struct NmsReply {
  std::vector<NmsResult> frames;
  Execution execution;
};

struct ReduceReply : ReduceResult {
  Execution execution;
};

struct FuseReply : FuseResult {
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
class Transport;

/// The Caller that both are: it makes the requests and reads the replies, and leaves sending them to a Transport.
class RemoteCaller : public Caller {
 public:
  ~RemoteCaller() override;

  NmsReply nms_frames(std::span<const NmsFrame> frames, const NmsOptions& options = {}, Timeout timeout = {}) final;
  void nms_then(std::span<const NmsFrame> frames, const NmsOptions& options, Timeout timeout,
                Callback<NmsReply> done) final;

  ReduceReply reduce(const TensorView& input, const ReduceOptions& options, Timeout timeout = {}) final;
  void reduce_then(const TensorView& input, const ReduceOptions& options, Timeout timeout,
                   Callback<ReduceReply> done) final;

  DetectReply detect(const DetectInput& input, const DetectOptions& options, Timeout timeout = {}) final;
  void detect_then(const DetectInput& input, const DetectOptions& options, Timeout timeout,
                   Callback<DetectReply> done) final;

  /// Of one image, with a frame for each model.
  FuseReply fuse(std::span<const NmsFrame> models, const FuseOptions& options = {}, Timeout timeout = {});
  std::future<FuseReply> fuse_async(std::span<const NmsFrame> models, const FuseOptions& options = {},
                                    Timeout timeout = {});
  void fuse_then(std::span<const NmsFrame> models, const FuseOptions& options, Timeout timeout,
                 Callback<FuseReply> done);

 protected:
  explicit RemoteCaller(std::unique_ptr<Transport> transport);

  Transport& transport() { return *transport_; }

 private:
  std::unique_ptr<Transport> transport_;
};

/// Many calls over one gRPC stream to one server, which costs less a call. They finish in any order, and one that fails
/// leaves the rest alone. If the server goes away, unanswered calls are sent again, to another if there are several.
/// A call waits while `max_in_flight` others are unanswered, and the destructor waits for every call's answer.
class Stream final : public RemoteCaller {
 public:
  Stream(std::shared_ptr<Connection> connection, size_t max_in_flight);

  /// Ends every unanswered call, and every later one, with Code::kCancelled.
  void cancel();
};

/// Has its own connections, which it makes when first used. Its destructor waits for its asynchronous calls.
class Client final : public RemoteCaller {
 public:
  /// `target` is HOST:PORT, several of those joined by commas, unix:PATH, or any other gRPC target. Calls go in turn to
  /// each address that it stands for. Only a single remote host is reached through the environment's HTTP proxy.
  explicit Client(const std::string& target = "127.0.0.1:50051", const ClientOptions& options = {});

  std::unique_ptr<Stream> stream(size_t max_in_flight = 32);

  /// `count` zeros. It needs `ClientOptions::shared_memory`. Making one takes milliseconds, so keep it and fill it
  /// anew.
  template <class T>
  SharedArray<T> shared_array(size_t count) {
    return {allocate_shared(count, sizeof(T)), count};
  }

  ServerInfo info(Timeout timeout = {});

  /// Whether the server says that it is serving. Throws if none answers. `service` may be "liveness".
  bool health(Timeout timeout = {}, const std::string& service = "");

 private:
  std::shared_ptr<void> allocate_shared(size_t count, size_t element_bytes);
};

}  // namespace winnow
