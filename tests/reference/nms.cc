#include "reference/nms.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

namespace winnow::testing {
namespace {

using Numbers = std::array<float, 5>;

struct Entry {
  int64_t row;
  Numbers box;  ///< xyxy or cxcywha.
  float score;
  int64_t label;
  float iou_threshold;
  std::optional<float> floor;
};

Numbers read_box(const Scene& scene, size_t row, BoxFormat format) {
  Numbers v{};
  std::copy_n(&scene.boxes[row * numbers_per_box(format)], numbers_per_box(format), v.begin());
  if (format == BoxFormat::kYxyx) v = {v[1], v[0], v[3], v[2]};
  auto before = static_cast<int64_t>(row);
  for (const Tile& tile : scene.tiles) {
    const int moved = format == BoxFormat::kXyxy || format == BoxFormat::kYxyx ? 4 : 2;
    for (int i = 0; i < moved && before >= 0 && before < tile.rows; ++i)
      v[i] += static_cast<float>(i % 2 == 0 ? tile.x : tile.y);
    before -= tile.rows;
  }
  if (format == BoxFormat::kXywh) return {v[0], v[1], v[0] + v[2], v[1] + v[3]};
  if (format == BoxFormat::kCxcywh) return {v[0] - v[2] / 2, v[1] - v[3] / 2, v[0] + v[2] / 2, v[1] + v[3] / 2};
  return v;
}

Numbers in_format(const Numbers& v, BoxFormat format) {
  if (format == BoxFormat::kYxyx) return {v[1], v[0], v[3], v[2]};
  if (format == BoxFormat::kXywh) return {v[0], v[1], v[2] - v[0], v[3] - v[1]};
  if (format == BoxFormat::kCxcywh) return {(v[0] + v[2]) / 2, (v[1] + v[3]) / 2, v[2] - v[0], v[3] - v[1]};
  return v;
}

/// Repairs the box if it may.
bool is_valid(Entry& entry, const NmsOptions& options) {
  bool valid = !std::isnan(entry.score);
  for (int axis = 0; axis < 2; ++axis) {
    float& high = entry.box[2 + axis];
    const bool rotated = options.box_format == BoxFormat::kCxcywha;
    if (high >= (rotated ? 0 : entry.box[axis])) continue;
    valid &= options.invalid == InvalidRows::kRepair;
    rotated ? void(high = -high) : std::swap(entry.box[axis], high);
  }
  return valid && std::all_of(entry.box.begin(), entry.box.end(), [](float v) { return std::abs(v) <= 1e9F; });
}

std::vector<Entry> candidates(const Scene& scene, const NmsOptions& options, int64_t& dropped) {
  std::vector<Entry> entries;
  for (size_t row = 0; row < scene.size(); ++row) {
    Entry entry{static_cast<int64_t>(row), read_box(scene, row, options.box_format),
                scene.scores[row],         scene.classes.empty() ? 0 : scene.classes[row],
                options.iou_threshold,     options.score_threshold};
    if (!is_valid(entry, options)) {
      if (options.invalid == InvalidRows::kReject) throw invalid_argument("row ", row, ":");
      ++dropped;
      continue;
    }
    if (is_soft(options.method) && !entry.floor) entry.floor = 0.001F;
    for (const ClassThresholds& own : options.per_class) {
      if (own.class_id == entry.label && own.score_threshold) entry.floor = own.score_threshold;
      if (own.class_id == entry.label && own.iou_threshold) entry.iou_threshold = *own.iou_threshold;
    }
    if (entry.floor && entry.score <= *entry.floor) continue;
    if (options.method == NmsMethod::kMergeWeighted && (entry.score <= 0 || std::isinf(entry.score)))
      throw invalid_argument("row ", row, ":");
    entries.push_back(entry);
  }
  return entries;
}

float overlap(const Entry& a, const Entry& b, const NmsOptions& options) {
  if (a.label != b.label) return 0;
  return (options.box_format == BoxFormat::kCxcywha ? reference_rotated_iou : reference_iou)(a.box.data(), b.box.data(),
                                                                                             options.metric);
}

/// Each starts with the box that was kept.
using Groups = std::vector<std::vector<Entry>>;

Groups suppress(const std::vector<Entry>& entries, const NmsOptions& options) {
  Groups groups;
  for (const Entry& entry : entries) {
    const auto better = std::find_if(groups.begin(), groups.end(), [&](const std::vector<Entry>& group) {
      return overlap(group[0], entry, options) > entry.iou_threshold;
    });
    (better == groups.end() ? groups.emplace_back() : *better).push_back(entry);
  }
  return groups;
}

/// Floods from the best box that is in no group yet.
Groups connect(std::vector<Entry> rest, const NmsOptions& options) {
  Groups groups;
  while (!rest.empty()) {
    std::vector<Entry>& group = groups.emplace_back(1, rest.front());
    rest.erase(rest.begin());
    for (size_t next = 0; next < group.size(); ++next) {
      const auto linked = std::stable_partition(rest.begin(), rest.end(), [&](const Entry& entry) {
        return !(overlap(group[next], entry, options) > entry.iou_threshold);
      });
      group.insert(group.end(), linked, rest.end());
      rest.erase(linked, rest.end());
    }
  }
  return groups;
}

Groups soften(std::vector<Entry> rest, const NmsOptions& options) {
  Groups taken;
  while (!rest.empty()) {
    const Entry best = *std::max_element(rest.begin(), rest.end(), [](const Entry& a, const Entry& b) {
      return a.score != b.score ? a.score < b.score : a.row > b.row;
    });
    taken.push_back({best});
    for (Entry& entry : rest) {
      const float u = overlap(best, entry, options);
      if (options.method == NmsMethod::kSoftGaussian) entry.score *= std::exp(-(u * u) / options.sigma);
      if (options.method == NmsMethod::kSoftLinear && u > entry.iou_threshold) entry.score *= 1 - u;
    }
    std::erase_if(rest, [&](const Entry& entry) { return entry.row == best.row || !(entry.score > entry.floor); });
  }
  return taken;
}

Numbers merged(const std::vector<Entry>& group, NmsMethod method) {
  Numbers box = group[0].box;
  for (int i = 0; i < 4 && is_merging(method); ++i) {
    long double moment = 0;
    long double weight = 0;
    for (const Entry& member : group) {
      box[i] = i < 2 ? std::min(box[i], member.box[i]) : std::max(box[i], member.box[i]);
      moment += 1.0L * member.score * member.box[i];
      weight += member.score;
    }
    if (method == NmsMethod::kMergeWeighted) box[i] = static_cast<float>(moment / weight);
  }
  return box;
}

}  // namespace

NmsResult reference_nms(const Scene& scene, const NmsOptions& options) {
  NmsResult result;
  std::vector<Entry> entries = candidates(scene, options, result.dropped);
  std::stable_sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) { return a.score > b.score; });
  if (options.max_candidates && std::ssize(entries) > *options.max_candidates) {
    entries.resize(*options.max_candidates);
    result.truncated = true;
  }

  if (options.return_keeper) result.keeper.assign(scene.size(), -1);
  if (options.return_overlap) result.overlap.assign(scene.size(), 0);
  std::map<int64_t, int64_t> seen;
  const Groups groups = is_soft(options.method)                        ? soften(entries, options)
                        : options.method == NmsMethod::kMergeConnected ? connect(entries, options)
                                                                       : suppress(entries, options);
  for (const std::vector<Entry>& group : groups) {
    const Entry& kept = group[0];
    if ((options.max_per_class && seen[kept.label]++ >= *options.max_per_class) ||
        (options.max_output && std::ssize(result.indices) >= *options.max_output)) {
      result.truncated = true;
      continue;
    }
    result.indices.push_back(kept.row);
    for (const Entry& member : group) {
      if (options.return_keeper) result.keeper[member.row] = kept.row;
      if (options.return_overlap && member.row != kept.row) result.overlap[member.row] = overlap(kept, member, options);
    }
    if (options.method == NmsMethod::kGreedy && scene.tiles.empty()) continue;
    const Numbers box = in_format(merged(group, options.method), options.box_format);
    result.boxes.insert(result.boxes.end(), box.begin(), box.begin() + numbers_per_box(options.box_format));
    result.scores.push_back(kept.score);
  }
  return result;
}

}  // namespace winnow::testing
