#include "encoder.h"

#include <algorithm>
#include <deque>
#include <memory>
#include <mutex>

namespace winnow::remote {
namespace {

// Below these sizes, copying an array twice is faster than taking its message apart.
constexpr size_t kLeastRequestBytes = size_t{64} << 10;
constexpr size_t kLeastDeferredBytes = size_t{2} << 10;

/// Protobuf cannot read 2 GiB. The margin is for a stream's envelope.
constexpr size_t kMostRequestBytes = (size_t{1} << 31) - 1024;

constexpr size_t kPageBytes = 4096;

/// The kernel copies a request to the start of a page, just behind its headers. On AMD's CPUs that copy is ten times
/// slower if its source begins a few bytes earlier in a page, as a large block from malloc does.
uint8_t* next_middle_of_page(const uint8_t* address) {
  return const_cast<uint8_t*>(address) + (kPageBytes / 2 - reinterpret_cast<uintptr_t>(address)) % kPageBytes;
}

/// Touching fresh pages costs more than a copy, so the buffers of large requests serve call after call.
class Buffers {
 public:
  grpc::Slice lend(size_t bytes) {
    std::unique_ptr<grpc::Slice> buffer = take(bytes + kPageBytes);
    uint8_t* data = next_middle_of_page(buffer->begin());
    const auto on_sent = [](void* sent) { all().keep(std::unique_ptr<grpc::Slice>(static_cast<grpc::Slice*>(sent))); };
    return {data, bytes, on_sent, buffer.release()};
  }

  /// Never destroyed, since gRPC may let go of a request during exit.
  static Buffers& all() {
    static auto* const kAll = new Buffers();
    return *kAll;
  }

 private:
  static constexpr size_t kMostKeptBytes = size_t{64} << 20;

  /// The latest spare that fits, since it is the likeliest to be in a cache. Far larger ones stay for larger requests.
  std::unique_ptr<grpc::Slice> take(size_t bytes) {
    const std::lock_guard lock(mutex_);
    const auto fits = [&](const auto& spare) { return spare->size() >= bytes && spare->size() / 4 <= bytes; };
    const auto found = std::ranges::find_if(spares_, fits);
    if (found == spares_.end()) return std::make_unique<grpc::Slice>(bytes);
    std::unique_ptr<grpc::Slice> buffer = std::move(*found);
    spares_.erase(found);
    kept_bytes_ -= buffer->size();
    return buffer;
  }

  void keep(std::unique_ptr<grpc::Slice> buffer) {
    if (buffer->size() > kMostKeptBytes) return;
    std::vector<std::unique_ptr<grpc::Slice>> evicted;  // Freed after the lock is released.
    const std::lock_guard lock(mutex_);
    kept_bytes_ += buffer->size();
    spares_.push_front(std::move(buffer));
    for (; kept_bytes_ > kMostKeptBytes; spares_.pop_back())
      kept_bytes_ -= evicted.emplace_back(std::move(spares_.back()))->size();
  }

  std::mutex mutex_;
  std::deque<std::unique_ptr<grpc::Slice>> spares_;
  size_t kept_bytes_ = 0;
};

}  // namespace

bool Encoder::defer(const ArrayView& elements, const v1::Tensor& tensor) {
  array_bytes_ += elements.bytes();
  if (array_bytes_ < kLeastRequestBytes || elements.bytes() < kLeastDeferredBytes) return false;
  deferred_[&tensor] = elements;
  return true;
}

grpc::Slice Encoder::encode(google::protobuf::Message& request) {
  const size_t bytes = deferred_.empty() ? request.ByteSizeLong() : add_pieces(request);
  if (bytes >= kMostRequestBytes) {
    throw Error(Code::kResourceExhausted,
                concat("a request of ", bytes, " bytes is beyond any server's --max-message-bytes"));
  }
  grpc::Slice encoded = bytes < kLeastRequestBytes ? grpc::Slice(bytes) : Buffers::all().lend(bytes);
  auto* next = const_cast<uint8_t*>(encoded.begin());
  if (deferred_.empty()) request.SerializeWithCachedSizesToArray(next);
  for (const auto& [fields, data] : pieces_) {
    next = std::copy_n(reinterpret_cast<const uint8_t*>(fields.data()), fields.size(), next);
    next = std::copy_n(static_cast<const uint8_t*>(data.data), data.bytes(), next);
  }
  return encoded;
}

/// Fields may come in any order. So the inner messages go first, and are taken out, and protobuf writes what is left.
size_t Encoder::add_pieces(google::protobuf::Message& message) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  size_t bytes = 0;
  for (const google::protobuf::FieldDescriptor* field : fields) {
    if (field->message_type() == nullptr) continue;
    for (int i = 0; i < (field->is_repeated() ? reflection.FieldSize(message, field) : 1); ++i) {
      const size_t header = pieces_.size();
      pieces_.emplace_back();
      const size_t inner_bytes =
          add_pieces(field->is_repeated() ? *reflection.MutableRepeatedMessage(&message, field, i)
                                          : *reflection.MutableMessage(&message, field));
      pieces_[header].fields = wire::field_header(field->number(), inner_bytes);
      bytes += pieces_[header].fields.size() + inner_bytes;
    }
    reflection.ClearField(&message, field);
  }

  Piece& rest = pieces_.emplace_back(Piece{message.SerializeAsString()});
  if (const auto found = deferred_.find(&message); found != deferred_.end()) {
    rest.data = found->second;
    rest.fields += wire::field_header(v1::Tensor::kDataFieldNumber, rest.data.bytes());
  }
  return bytes + rest.fields.size() + rest.data.bytes();
}

}  // namespace winnow::remote
