#include "edge/exchange.h"

#include <cstring>

namespace winnow::server {
namespace {

constexpr size_t kResultAlignment = 64;
/// A large result is written in pieces of this size, so that the writing ends soon after a deadline.
constexpr size_t kResultPieceBytes = size_t{1} << 20;

}  // namespace

Exchange::Exchange(std::shared_ptr<const google::protobuf::Message> request, TensorBlock tensors, const Config& config,
                   Metrics& metrics, const Regions& regions)
    : reader([this](const v1::SharedBytes& reference) { return read_shared(reference); },
             [this](const std::string& data) { return tensors_.bytes_of(data); }),
      request_(std::move(request)),
      tensors_(std::move(tensors)),
      config_(config),
      metrics_(metrics),
      regions_(regions) {}

CallEnvironment Exchange::environment() {
  const size_t own_bytes = tensors_.request_bytes() ? *tensors_.request_bytes() : request_->ByteSizeLong();
  metrics_.count_input(own_bytes, shared_bytes_);
  const bool is_pinned = 2 * pinned_bytes_ > own_bytes + shared_bytes_;
  return {config_,
          metrics_,
          {shared_from_this(), own_bytes, shared_bytes_, is_pinned, room_ != nullptr ? room_->length() : 0}};
}

/// Throws unless the reference lies within a region. No message gives a region's name, which is a secret.
const Region& Exchange::region_of(const v1::SharedBytes& reference) {
  wire::refuse_unknown_fields(reference);
  std::shared_ptr<const Region>& region = used_regions_[reference.region()];
  if (!region) region = regions_.find(reference.region());
  const size_t size = region->bytes().size();
  if (reference.offset() > size || reference.length() > size - reference.offset()) {
    throw invalid_argument(reference.length(), " bytes at offset ", reference.offset(), " are beyond the region's ",
                           size, " bytes");
  }
  return *region;
}

std::span<const std::byte> Exchange::read_shared(const v1::SharedBytes& reference) {
  const Region& region = region_of(reference);
  shared_bytes_ += reference.length();
  if (region.is_pinned()) pinned_bytes_ += reference.length();
  return region.bytes().subspan(reference.offset(), reference.length());
}

void Exchange::use_result_room(const v1::SharedBytes& room) {
  try {
    region_of(room);
  } catch (const Error& error) {
    throw error.within("result_room");
  }
  room_ = &room;
  writer.place = [this](const ArrayView& elements, v1::Tensor& out) { return write_shared(elements, out); };
}

bool Exchange::write_shared(const ArrayView& elements, v1::Tensor& out) {
  const size_t bytes = elements.bytes();
  const size_t offset =
      (room_->offset() + used_room_bytes_ + kResultAlignment - 1) / kResultAlignment * kResultAlignment;
  if (bytes < wire::kLeastSharedResultBytes || offset + bytes > room_->offset() + room_->length()) return false;
  used_room_bytes_ = offset + bytes - room_->offset();

  std::byte* place = region_of(*room_).bytes().data() + offset;
  for (size_t done = 0; done < bytes; done += kResultPieceBytes) {
    if (const std::optional<Error> error = why_unwanted()) throw Error(*error);
    std::memcpy(place + done, static_cast<const std::byte*>(elements.data) + done,
                std::min(bytes - done, kResultPieceBytes));
  }
  v1::SharedBytes& reference = *out.mutable_shared();
  reference.set_region(room_->region());
  reference.set_offset(offset);
  reference.set_length(bytes);
  return true;
}

}  // namespace winnow::server
