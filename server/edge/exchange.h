#pragma once

#include <map>

#include "edge/tensor_block.h"
#include "operations/call.h"
#include "shared_memory/regions.h"
#include "wire/wire.h"

namespace winnow::server {

/// The protocol's side of one call: its request, the regions of shared memory that it names, and the room for its
/// results. Its Call owns it, so all of these outlive the work.
class Exchange : public std::enable_shared_from_this<Exchange> {
 public:
  Exchange(std::shared_ptr<const google::protobuf::Message> request, TensorBlock tensors, const Config& config,
           Metrics& metrics, const Regions& regions);
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;

  const google::protobuf::Message& request() const { return *request_; }
  const Limits& limits() const { return config_.limits; }

  /// What the Call is constructed with. Call this once, after `reader` has read every tensor.
  CallEnvironment environment();

  /// Makes `writer` put large tensors in the caller's shared memory. Throws if the reference is bad.
  void use_result_room(const v1::SharedBytes& room);

  wire::TensorReader reader;
  wire::TensorWriter writer;
  /// Asked before each write to shared memory, which a caller that has stopped waiting may be using again.
  std::function<std::optional<Error>()> why_unwanted = [] { return std::nullopt; };

 private:
  const Region& region_of(const v1::SharedBytes& reference);
  std::span<const std::byte> read_shared(const v1::SharedBytes& reference);
  bool write_shared(const ArrayView& elements, v1::Tensor& out);

  const std::shared_ptr<const google::protobuf::Message> request_;
  const TensorBlock tensors_;
  const Config& config_;
  Metrics& metrics_;
  const Regions& regions_;
  std::map<std::string_view, std::shared_ptr<const Region>> used_regions_;
  size_t shared_bytes_ = 0;
  size_t pinned_bytes_ = 0;
  const v1::SharedBytes* room_ = nullptr;
  size_t used_room_bytes_ = 0;
};

}  // namespace winnow::server
