#pragma once

#include <span>
#include <vector>

#include "shared_memory.h"
#include "wire/tensor.h"

namespace winnow::remote {

/// The shared memory that one call uses: the regions of its shared arrays, and scratch for other arrays and results.
/// What finds no place in it goes by value.
class Loan {
 public:
  /// If `memory` is null, every array goes by value.
  explicit Loan(SharedMemory* memory = nullptr, Timeout timeout = {}) : memory_(memory), timeout_(timeout) {}
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan() { end(); }

  // Making the request, in this order.

  void expect_input(const ArrayView& elements);
  /// Counts one tensor of the reply, which will have at most about this many bytes.
  void expect_result(size_t bytes);
  /// Borrows scratch for the expected inputs and results, if they are large enough to gain by it.
  void borrow_scratch();
  /// Gives whether the elements have a place in shared memory, to which `out` then refers.
  bool place(const ArrayView& elements, v1::Tensor& out);
  template <class Request>
  void offer_result_room(Request& request) const {
    if (scratch_ && result_bytes_ > 0)
      refer(*scratch_, input_bytes_, scratch_->bytes().size() - input_bytes_, *request.mutable_result_room());
  }

  // Sending the request. The server may still use the scratch of an attempt that it never answered, so such scratch is
  // never lent again.

  void begin_attempt() { ++unanswered_; }
  void note_answer() { --unanswered_; }
  /// If the error says that the server lacks a region, registers the regions again, once for each call. Returns whether
  /// the request should be sent again.
  bool recover(const Error& error);

  // Ending the call.

  wire::TensorReader reader() const;
  /// Adds the likely cause to an error about a region that stayed unknown to the server. Returns any other error as it
  /// is.
  Error explain(const Error& error) const;
  void end();

 private:
  static void refer(const Region& region, size_t offset, size_t length, v1::SharedBytes& out);

  SharedMemory* const memory_;
  const Timeout timeout_;
  std::vector<std::shared_ptr<Region>> regions_;  ///< Holding them keeps them registered until the call ends.
  std::shared_ptr<Region> scratch_;
  size_t input_bytes_ = 0;  ///< The scratch holds the inputs first, and then the results.
  size_t result_bytes_ = 0;
  size_t placed_bytes_ = 0;
  int unanswered_ = 0;
  bool has_registered_again_ = false;
  std::optional<Error> failure_to_register_;
};

}  // namespace winnow::remote
