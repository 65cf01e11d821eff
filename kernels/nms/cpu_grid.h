#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "common/arena.h"
#include "nms/cpu_filing.h"

namespace winnow::suppression {

/// The boxes kept so far, in the buckets of grid.h. A bucket is a chain of pages, oldest boxes first. Page i starts
/// bucket i, so that a hash alone says what to prefetch.
class KeptGrid {
 public:
  static constexpr uint32_t kPageBoxes = 8;

  /// Unused places hold empty boxes beyond every valid one, which touch nothing.
  struct alignas(64) Page {
    std::array<float, kPageBoxes> x1, y1, x2, y2;
  };

  static size_t scratch_bytes(size_t boxes) {
    return Arena::room_for<Page>(most_pages(boxes)) + Arena::room_for<uint32_t>(most_pages(boxes) * kPageBoxes) +
           Arena::room_for<uint32_t>(most_pages(boxes)) + Arena::room_for<Bucket>(buckets_for(boxes));
  }

  KeptGrid(Arena& scratch, size_t boxes, const Filing& filing)
      : filing_(filing),
        bucket_count_(buckets_for(boxes)),
        page_count_(bucket_count_),
        pages_(scratch.take<Page>(most_pages(boxes))),
        numbers_(scratch.take<uint32_t>(most_pages(boxes) * kPageBoxes)),
        next_page_(scratch.take<uint32_t>(most_pages(boxes))),
        buckets_(scratch.take<Bucket>(bucket_count_)) {
    std::fill_n(buckets_, bucket_count_, Bucket{});
  }

  /// Call this ahead of `add`.
  WINNOW_SHARED void prefetch_homes(const Box& box, int64_t label) const {
    filing_.homes(box).for_each(label, [this](uint32_t hash) { return prefetch(bucket(hash)), true; });
  }

  WINNOW_SHARED void add(const Box& box, int64_t label, uint32_t number) {
    const Cells homes = filing_.homes(box);
    levels_ |= Levels{1} << homes.level();
    homes.for_each(label, [&](uint32_t hash) {
      const uint32_t index = bucket(hash);
      Bucket& chain = buckets_[index];
      const uint32_t place = chain.size++ % kPageBoxes;
      if (place == 0) {
        chain.last_page = chain.size == 1 ? index : next_page_[chain.last_page] = page_count_++;
        pages_[chain.last_page] = {};
        pages_[chain.last_page].x1.fill(kFar);
        pages_[chain.last_page].x2.fill(kFar);
      }
      Page& page = pages_[chain.last_page];
      page.x1[place] = box.x1;
      page.y1[place] = box.y1;
      page.x2[place] = box.x2;
      page.y2[place] = box.y2;
      numbers_[size_t{chain.last_page} * kPageBoxes + place] = number;
      return true;
    });
  }

  WINNOW_SHARED Neighbourhood near(const Box& box, float share) const { return filing_.near(box, share, levels_); }
  WINNOW_SHARED uint32_t bucket(uint32_t hash) const { return bucket_of(hash, bucket_count_); }
  WINNOW_SHARED uint32_t size(uint32_t bucket) const { return buckets_[bucket].size; }
  WINNOW_SHARED const Page& page(uint32_t index) const { return pages_[index]; }
  WINNOW_SHARED uint32_t next_page(uint32_t index) const { return next_page_[index]; }
  /// The `number` that `add` was given for the box at this place.
  WINNOW_SHARED uint32_t number(uint32_t page, uint32_t place) const {
    return numbers_[size_t{page} * kPageBoxes + place];
  }

  WINNOW_SHARED void prefetch(uint32_t bucket) const {
    __builtin_prefetch(&buckets_[bucket]);
    __builtin_prefetch(&pages_[bucket].x1);
    __builtin_prefetch(&pages_[bucket].x2);
  }

 private:
  static constexpr float kFar = 1e10F;

  struct Bucket {
    uint32_t size, last_page;
  };

  static uint32_t buckets_for(size_t boxes) { return static_cast<uint32_t>(boxes / 4 + 64); }
  static size_t most_pages(size_t boxes) { return buckets_for(boxes) + 4 * boxes / kPageBoxes; }

  Filing filing_;
  uint32_t bucket_count_;
  uint32_t page_count_;
  Page* pages_;
  uint32_t* numbers_;
  uint32_t* next_page_;
  Bucket* buckets_;
  Levels levels_ = 0;
};

}  // namespace winnow::suppression
