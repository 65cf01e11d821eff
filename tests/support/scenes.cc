#include "support/scenes.h"

#include <cmath>
#include <limits>

namespace winnow::testing {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

template <class Side>
Scene scattered(Random& random, size_t rows, float span, Side side) {
  Scene scene;
  while (scene.size() < rows) {
    const float x = random.between(-span, span);
    const float y = random.between(-span, span);
    const auto [width, height] = side();
    scene.add(x - width / 2, y - height / 2, x + width / 2, y + height / 2, random.between(-1, 1));
  }
  return scene;
}

Scene small_integers(Random& random, size_t rows) {
  const auto up_to = [&random](int64_t count) { return static_cast<float>(random.below(count)); };
  const auto span = static_cast<int64_t>(4 + std::sqrt(rows) / 2);
  Scene scene;
  while (scene.size() < rows) {
    const float x = up_to(span) - 8;
    const float y = up_to(span) - 8;
    const float width = up_to(9);
    const float height = up_to(9);
    scene.add(x, y, x + width, y + height, random.pick({-1.0F, -0.0F, 0.0F, 0.5F, 1.0F, kInfinity, -kInfinity}));
  }
  return scene;
}

Scene transformed(Scene scene, float scale, float shift) {
  for (float& coordinate : scene.boxes) coordinate = coordinate * scale + shift;
  return scene;
}

Scene stretched(Scene scene, int64_t axis, float scale) {
  for (size_t i = axis; i < scene.boxes.size(); i += 2) scene.boxes[i] *= scale;
  return scene;
}

Scene any_boxes(Random& random, size_t rows) {
  const auto power = [&random](float low, float high) { return std::exp2(random.between(low, high)); };
  switch (random.below(10)) {
    case 0: return small_integers(random, rows);
    case 1: return scattered(random, rows, 1, [&] { return std::pair{random.between(0, 2), random.between(0, 2)}; });
    case 2:
      return scattered(random, rows, 100, [&] {
        const float side = power(-3, 12);
        return std::pair{side, side * power(-0.5F, 0.5F)};
      });
    case 3: return scattered(random, rows, 50, [&] { return std::pair{power(-2, 10), power(-2, 10)}; });
    case 4: return transformed(clusters(random, rows), std::exp2(std::round(random.between(-85, -40))), 0);
    case 5: return transformed(clusters(random, rows), 1, random.pick({-1e8F, 3e6F, 1e8F}));
    case 6: return clusters(random, rows, 200);
    case 7: {
      const int64_t axis = random.below(2);
      const float scale = power(-50, 16);
      return stretched(clusters(random, rows), axis, scale);
    }
    default: return clusters(random, rows);
  }
}

void spoil(Random& random, Scene& scene, size_t numbers) {
  for (size_t row = 0; row < scene.size(); ++row) {
    if (random.one_in(40)) scene.scores[row] = random.pick({kNan, -kNan});
    if (!random.one_in(20)) continue;
    float& coordinate = scene.boxes[numbers * row + random.below(static_cast<int64_t>(numbers))];
    coordinate = random.pick({kNan, kInfinity, -kInfinity, 2e9F, -3e38F, -coordinate, coordinate - 100});
  }
}

float any_iou_threshold(Random& random) {
  return random.pick(
      {0.0F, 1e-30F, 1e-3F, 0.25F, 1.0F / 3, 0.5F, 0.5F, 0.7F, 0.88F, 0.99F, 1.0F, random.between(0, 1)});
}

}  // namespace

Scene clusters(Random& random, size_t rows, size_t per_object) {
  const size_t objects = rows / per_object + 1;
  const float span = 30 * std::sqrt(static_cast<float>(objects));
  const Scene centres = scattered(random, objects, span, [&] {
    return std::pair{random.between(10, 80), random.between(10, 80)};
  });
  Scene scene;
  while (scene.size() < rows) {
    const float* box = &centres.boxes[4 * random.below(static_cast<int64_t>(objects))];
    for (int i = 0; i < 4; ++i)
      scene.boxes.push_back(box[i] + (box[2 + i % 2] - box[i % 2]) * random.between(-0.2F, 0.2F));
    scene.scores.push_back(random.between(0, 1));
  }
  return scene;
}

Scene chain(size_t rows) {
  Scene scene;
  for (size_t row = 0; row < rows; ++row) {
    const auto x = static_cast<float>(2 * row);
    scene.add(x, 0, x + 8, 8, -x);
  }
  return scene;
}

Scene any_scene(Random& random, size_t rows) {
  Scene scene = any_boxes(random, rows);
  if (random.one_in(2)) {
    const auto count = random.pick<int64_t>({2, 5, 1000});
    const auto step = random.pick<int64_t>({1, -7, int64_t{1} << 32});  // The last differ in their high halves only.
    for (size_t row = 0; row < rows; ++row) scene.classes.push_back(random.below(count) * step);
  }
  return scene;
}

void rewrite(Random& random, Scene& scene, BoxFormat format) {
  std::vector<float> boxes;
  for (size_t row = 0; row < scene.size(); ++row) {
    float* v = &scene.boxes[4 * row];
    if (format == BoxFormat::kYxyx) {
      std::swap(v[0], v[1]);
      std::swap(v[2], v[3]);
    }
    for (int axis = 0; axis < 2 && format != BoxFormat::kXyxy && format != BoxFormat::kYxyx; ++axis) {
      v[2 + axis] -= v[axis];
      if (format != BoxFormat::kXywh) v[axis] += v[2 + axis] / 2;
    }
    boxes.insert(boxes.end(), v, v + 4);
    if (format == BoxFormat::kCxcywha)
      boxes.push_back(random.pick({0.0F, random.between(0.3F, 0.6F), random.between(-7, 7)}));
  }
  scene.boxes = boxes;
}

void cut_into_tiles(Random& random, Scene& scene) {
  for (auto left = static_cast<int64_t>(scene.size()); left > 0 || scene.tiles.empty(); left -= scene.tiles.back().rows)
    scene.tiles.push_back({random.below(left + 1), random.between(-50, 50), random.between(-50, 50)});
}

NmsOptions any_options(Random& random, Scene& scene, bool rotated) {
  const auto rows = static_cast<int64_t>(scene.size());
  NmsOptions options{.iou_threshold = any_iou_threshold(random), .return_keeper = random.one_in(2)};
  if (random.one_in(4)) options.score_threshold = random.pick({-kInfinity, 0.0F, 0.5F, random.between(-1, 1)});
  if (random.one_in(4)) options.max_candidates = random.below(rows + 2);
  if (random.one_in(4)) options.max_per_class = random.below(random.pick<int64_t>({3, rows / 4 + 1}));
  if (random.one_in(4)) options.max_output = random.below(rows / 2 + 2);
  if (random.one_in(3)) {
    for (const int64_t label : {int64_t{1}, int64_t{-7}, int64_t{0}, int64_t{1} << 32}) {
      ClassThresholds& own = options.per_class.emplace_back(ClassThresholds{label});
      if (random.one_in(2)) own.iou_threshold = any_iou_threshold(random);
      if (random.one_in(2)) own.score_threshold = random.between(-1, 1);
    }
  }
  options.box_format = rotated ? BoxFormat::kCxcywha : static_cast<BoxFormat>(random.below(4));
  rewrite(random, scene, options.box_format);
  options.invalid = static_cast<InvalidRows>(random.below(3));
  if (options.invalid != InvalidRows::kReject) spoil(random, scene, numbers_per_box(options.box_format));
  return options;
}

}  // namespace winnow::testing
