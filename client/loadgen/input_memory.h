#pragma once

#include <algorithm>
#include <cstring>
#include <vector>

#include "winnow/client.h"

namespace winnow::loadgen {

/// Holds the inputs in shared memory, as a pipeline does that has its detector write there.
class InputMemory {
 public:
  InputMemory(const std::string& target, const ClientOptions& options) : client_(target, options) {}

  /// Points `elements` at a copy of them, which lasts as long as this does.
  void copy_in(ArrayView& elements) {
    constexpr size_t kLeastArrayBytes = size_t{16} << 20;
    constexpr size_t kAlignment = 256;
    if (elements.size == 0) return;
    if (arrays_.empty() || used_ + elements.bytes() > arrays_.back().size()) {
      arrays_.push_back(client_.shared_array<std::byte>(std::max(elements.bytes(), kLeastArrayBytes)));
      used_ = 0;
    }
    elements.data = std::memcpy(arrays_.back().data() + used_, elements.data, elements.bytes());
    used_ += (elements.bytes() + kAlignment - 1) / kAlignment * kAlignment;
  }

 private:
  Client client_;
  std::vector<SharedArray<std::byte>> arrays_;
  size_t used_ = 0;  ///< The bytes in use of the last array.
};

}  // namespace winnow::loadgen
