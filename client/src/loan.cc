#include "loan.h"

#include <algorithm>
#include <cstring>

namespace winnow::remote {
namespace {

// Ordinary arrays go through scratch if together they have kLeastCopiedBytes, not counting those too small to gain.
constexpr size_t kLeastCopiedBytes = size_t{256} << 10;
constexpr size_t kLeastArrayBytes = size_t{2} << 10;
/// No server takes more than this by value, and so a larger guess at a result's size is not worth its memory.
constexpr size_t kMostResultBytes = size_t{2} << 30;

size_t aligned(size_t bytes) { return (bytes + 255) / 256 * 256; }

}  // namespace

void Loan::expect_input(const ArrayView& elements) {
  if (memory_ != nullptr && elements.bytes() >= kLeastArrayBytes && !memory_->region_holding(elements))
    input_bytes_ += aligned(elements.bytes());
}

void Loan::expect_result(size_t bytes) {
  if (bytes >= wire::kLeastSharedResultBytes && bytes <= kMostResultBytes) result_bytes_ += aligned(bytes);
}

void Loan::borrow_scratch() {
  if (memory_ == nullptr) return;
  if (input_bytes_ < kLeastCopiedBytes) input_bytes_ = 0;
  if (result_bytes_ > kMostResultBytes) result_bytes_ = 0;
  if (input_bytes_ + result_bytes_ > 0) scratch_ = memory_->borrow_scratch(input_bytes_ + result_bytes_, timeout_);
  if (scratch_) regions_.push_back(scratch_);
}

void Loan::refer(const Region& region, size_t offset, size_t length, v1::SharedBytes& out) {
  out.set_region(region.name());
  out.set_offset(offset);
  out.set_length(length);
}

bool Loan::place(const ArrayView& elements, v1::Tensor& out) {
  if (memory_ == nullptr) return false;
  const size_t bytes = elements.bytes();
  if (std::shared_ptr<Region> region = memory_->region_holding(elements)) {
    refer(*region, static_cast<const std::byte*>(elements.data) - region->bytes().data(), bytes, *out.mutable_shared());
    if (std::ranges::find(regions_, region) == regions_.end()) regions_.push_back(std::move(region));
  } else if (scratch_ && bytes >= kLeastArrayBytes && placed_bytes_ + bytes <= input_bytes_) {
    std::memcpy(scratch_->bytes().data() + placed_bytes_, elements.data, bytes);
    refer(*scratch_, placed_bytes_, bytes, *out.mutable_shared());
    placed_bytes_ += aligned(bytes);
  }
  return out.has_shared();
}

bool Loan::recover(const Error& error) {
  if (error.code() != Code::kNotFound || regions_.empty() || std::exchange(has_registered_again_, true)) return false;
  try {
    for (const std::shared_ptr<Region>& region : regions_) region->register_again(timeout_);
    return true;
  } catch (const Error& failure) {
    failure_to_register_ = failure;
    return false;
  }
}

wire::TensorReader Loan::reader() const {
  if (!scratch_) return wire::TensorReader();
  return wire::TensorReader([this](const v1::SharedBytes& reference) -> std::span<const std::byte> {
    const std::span<const std::byte> bytes = scratch_->bytes();
    if (reference.region() != scratch_->name() || reference.offset() > bytes.size() ||
        reference.length() > bytes.size() - reference.offset()) {
      throw invalid_argument("a tensor lies outside the call's shared memory");
    }
    return bytes.subspan(reference.offset(), reference.length());
  });
}

Error Loan::explain(const Error& error) const {
  if (error.code() != Code::kNotFound || !has_registered_again_) return error;
  return failure_to_register_.value_or(
      Error(error.code(), concat("the server does not have shared memory that is registered at ", memory_->path(),
                                 ", so that socket may belong to another server; shared_memory needs a target that is "
                                 "this one server alone (",
                                 error.what(), ")")));
}

void Loan::end() {
  regions_.clear();
  if (scratch_) memory_->return_scratch(std::exchange(scratch_, nullptr), unanswered_ == 0);
}

}  // namespace winnow::remote
