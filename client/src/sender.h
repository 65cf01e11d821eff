#pragma once

#include "as_future.h"
#include "encoder.h"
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

  /// The writer of the request's tensors. Call this once, after telling the loan what to expect.
  wire::TensorWriter writer() {
    loan_->borrow_scratch();
    return {[this](const ArrayView& elements, v1::Tensor& out) {
      return loan_->place(elements, out) || encoder_.defer(elements, out);
    }};
  }

  template <class Request, class Response, class Reply>
  void send(Request& request, Reply (*read)(const Response&, wire::TensorReader&), Callback<Reply> done) {
    static const Method kMethod = find_method(Request::default_instance(), Response::default_instance());
    if constexpr (requires { request.result_room(); }) loan_->offer_result_room(request);
    grpc::Slice encoded;
    try {
      encoded = encoder_.encode(request);
    } catch (const Error& error) {
      return done(error);
    }
    auto finish = [loan = loan_, read, done = std::move(done)](const Outcome<const Message*>& response) {
      Outcome<Reply> outcome = response.ok() ? reply_of(static_cast<const Response&>(*response.value()), read, *loan)
                                             : loan->explain(response.error());
      loan->end();  // So that a call which `done` makes finds the scratch free.
      done(std::move(outcome));
    };
    transport_.send({&kMethod, std::move(encoded), timeout_, loan_, std::move(finish)}, caller_waits_);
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
  Encoder encoder_;
};

}  // namespace winnow::remote
