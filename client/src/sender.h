#pragma once

#include "as_future.h"
#include "transport.h"

namespace winnow::remote {

/// Turns one call's typed request into a Call, and its response into a reply.
class Sender {
 public:
  Sender(Transport& transport, Timeout timeout, bool caller_waits)
      : transport_(transport),
        timeout_(transport.connection()->effective(timeout)),
        caller_waits_(caller_waits),
        loan_(std::make_shared<Loan>(transport.connection()->shared_memory(), timeout_)) {}

  Connection& connection() const { return *transport_.connection(); }
  Loan& loan() const { return *loan_; }

  template <class Request, class Response, class Reply>
  void send(const Request& request, Reply (*read)(const Response&, wire::TensorReader&), Callback<Reply> done) const {
    static const Method kMethod = find_method(Request::default_instance(), Response::default_instance());
    // Protobuf cannot write 2 GiB, and some versions of gRPC abort when it fails to.
    const size_t bytes = request.ByteSizeLong();
    if (bytes >= (size_t{1} << 31) - 1024) {
      return done(Error(Code::kResourceExhausted,
                        concat("a request of ", bytes, " bytes is beyond any server's --max-message-bytes")));
    }
    const grpc::Slice serialized(bytes);
    request.SerializeWithCachedSizesToArray(const_cast<uint8_t*>(serialized.begin()));
    auto finish = [loan = loan_, read, done = std::move(done)](const Outcome<const Message*>& response) {
      Outcome<Reply> outcome = response.ok() ? reply_of(static_cast<const Response&>(*response.value()), read, *loan)
                                             : loan->explain(response.error());
      loan->end();  // So that a call which `done` makes finds the scratch free.
      done(std::move(outcome));
    };
    transport_.send({&kMethod, serialized, timeout_, loan_, std::move(finish)}, caller_waits_);
  }

 private:
  template <class Response, class Reply>
  static Outcome<Reply> reply_of(const Response& response, Reply (*read)(const Response&, wire::TensorReader&),
                                 const Loan& loan) {
    try {
      wire::TensorReader reader = loan.reader();
      return read(response, reader);
    } catch (const Error& error) {
      return Error(Code::kInternal, concat("the server's reply is not valid: ", error.what()));
    }
  }

  Transport& transport_;
  const Timeout timeout_;
  const bool caller_waits_;
  const std::shared_ptr<Loan> loan_;
};

}  // namespace winnow::remote
