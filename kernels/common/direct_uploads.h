#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "winnow/array.h"

namespace winnow {

/// The first address of each piece of pinned memory, by the address just past it.
using PinnedRanges = std::map<uintptr_t, uintptr_t>;

/// All that kernels will read of one input: from its byte `first` on, so many `bytes` in every `pitch`.
struct Stripes {
  const void* input;
  size_t first, bytes, pitch;
};

/// Which inputs of a batch go to the GPU from where they lie, with no staging copy. Neighbours in pinned memory, such
/// as the frames of one tensor, share an upload. It reads no input.
class DirectUploads {
 public:
  /// Below this size, queueing an upload takes longer than staging its arrays.
  static constexpr size_t kLeastBytes = size_t{64} << 10;
  /// An upload takes along this much padding between two arrays.
  static constexpr size_t kMostGapBytes = 256;

  struct Upload {
    const std::byte* host;
    size_t bytes;
    size_t offset;                  ///< In the device's memory for them all.
    std::optional<Stripes> only{};  ///< The rest of the device's copy may be left as it is.
  };

  DirectUploads(std::span<const ArrayView> inputs, const PinnedRanges& pinned, std::span<const Stripes> stripes = {});

  std::span<const Upload> uploads() const { return uploads_; }
  size_t device_bytes() const { return device_bytes_; }

  /// Where an input will be in the device's memory for them all, or nothing if it must be staged.
  std::optional<size_t> offset_of(const ArrayView& input) const;

 private:
  std::vector<Upload> uploads_;  ///< In the order of their addresses.
  size_t device_bytes_ = 0;
};

}  // namespace winnow
