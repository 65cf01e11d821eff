#include "common/direct_uploads.h"

#include <algorithm>

#include "common/arena.h"

namespace winnow {
namespace {

/// On shorter stripes the copy engine is slower than on the whole input.
constexpr size_t kLeastStripeBytes = 4096;

uintptr_t as_number(const void* address) { return reinterpret_cast<uintptr_t>(address); }

/// CUDA cannot copy across two pieces of pinned memory, even if they touch.
bool lies_in_one(const PinnedRanges& pinned, uintptr_t begin, uintptr_t end) {
  const auto range = pinned.lower_bound(end);
  return range != pinned.end() && range->second <= begin;
}

}  // namespace

DirectUploads::DirectUploads(std::span<const ArrayView> inputs, const PinnedRanges& pinned,
                             std::span<const Stripes> stripes) {
  std::vector<ArrayView> candidates;
  for (const ArrayView& input : inputs) {
    const uintptr_t begin = as_number(input.data);
    if (input.size > 0 && lies_in_one(pinned, begin, begin + input.bytes())) candidates.push_back(input);
  }
  std::ranges::sort(candidates, {}, [](const ArrayView& input) { return as_number(input.data); });

  for (auto next = candidates.begin(); next != candidates.end();) {
    const auto* host = static_cast<const std::byte*>(next->data);
    const uintptr_t begin = as_number(host);
    uintptr_t end = begin;
    const auto first = next;
    for (; next != candidates.end(); ++next) {
      const uintptr_t at = as_number(next->data);
      const uintptr_t new_end = std::max(end, at + next->bytes());
      const bool stays_aligned = (at - begin) % size_of(next->dtype) == 0;
      if (at > end + kMostGapBytes || !stays_aligned || !lies_in_one(pinned, begin, new_end)) break;
      end = new_end;
    }
    if (end - begin < kLeastBytes) continue;
    uploads_.push_back({host, end - begin, device_bytes_});
    const auto own = std::ranges::find(stripes, first->data, &Stripes::input);
    if (next == first + 1 && own != stripes.end() && own->bytes >= kLeastStripeBytes && own->pitch <= INT32_MAX)
      uploads_.back().only = *own;
    device_bytes_ += Arena::room_for(end - begin);
  }
}

std::optional<size_t> DirectUploads::offset_of(const ArrayView& input) const {
  const uintptr_t at = as_number(input.data);
  const auto after =
      std::ranges::upper_bound(uploads_, at, {}, [](const Upload& each) { return as_number(each.host); });
  if (after == uploads_.begin()) return std::nullopt;
  const Upload& upload = *(after - 1);
  const size_t offset = at - as_number(upload.host);
  if (offset + input.bytes() > upload.bytes || offset % size_of(input.dtype) != 0) return std::nullopt;
  return upload.offset + offset;
}

}  // namespace winnow
