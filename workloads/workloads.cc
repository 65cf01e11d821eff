#include "workloads/workloads.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numbers>
#include <random>

namespace winnow::workloads {
namespace {

struct Row {
  std::array<double, 4> box;
  double score;
  int32_t label = 0;
  double angle = 0;
};

class Random {
 public:
  explicit Random(uint64_t seed) : engine(seed) {}

  double uniform(double low = 0, double high = 1) { return std::uniform_real_distribution(low, high)(engine); }
  double normal(double deviation) { return normal_(engine) * deviation; }

  std::mt19937_64 engine;

 private:
  std::normal_distribution<double> normal_;
};

/// Two random corners in the unit square. If `sparse`, three boxes in four have no area.
Row two_corners(Random& random, bool sparse) {
  const std::array v{random.uniform(), random.uniform(), random.uniform(), random.uniform()};
  return {{std::min(v[0], v[2]), std::min(v[1], v[3]), sparse ? v[2] : std::max(v[0], v[2]),
           sparse ? v[3] : std::max(v[1], v[3])},
          random.uniform()};
}

/// Zipf's law with exponent 1.5, whose whole tail goes to the last class.
int32_t uneven_class(Random& random, int32_t classes) {
  double left = random.uniform(0, 2.612375348685488);
  int32_t label = 0;
  while (label + 1 < classes && (left -= std::pow(label + 1, -1.5)) > 0) ++label;
  return label;
}

std::vector<Row> clusters(Random& random, size_t count, size_t per_object, double canvas, double smallest,
                          double largest, int32_t classes) {
  std::vector<Row> objects(std::max<size_t>(1, count / per_object));  // As centre and size.
  for (Row& object : objects) {
    const double size = std::exp(random.uniform(std::log(smallest), std::log(largest)));
    object = {{random.uniform(0, canvas), random.uniform(0, canvas), size * random.uniform(0.7, 1.4),
               size * random.uniform(0.7, 1.4)},
              random.uniform(0.3, 0.98),
              uneven_class(random, classes)};
  }
  std::vector<Row> rows(count);
  for (Row& row : rows) {
    const Row& object = objects[random.engine() % objects.size()];
    const std::array jitter{random.normal(0.07), random.normal(0.07), random.normal(0.07), random.normal(0.07)};
    for (size_t axis = 0; axis < 2; ++axis) {
      const double centre = object.box[axis] + jitter[axis] * object.box[2 + axis];
      const double side = object.box[2 + axis] * std::exp(jitter[2 + axis]);
      row.box[axis] = centre - side / 2;
      row.box[2 + axis] = centre + side / 2;
    }
    row.score = object.score * std::exp(-3 * std::hypot(std::hypot(jitter[0], jitter[1]), jitter[2], jitter[3]));
    row.label = object.label;
    row.angle = object.score * 1e3 + jitter[2] - jitter[3];  // Any angle for an object, without drawing another number.
  }
  return rows;
}

std::optional<std::vector<Row>> make_rows(const std::string& kind, size_t count, Random& random) {
  if (kind == "detector" || kind == "rotated") return clusters(random, count, 20, 1280, 16, 300, 80);
  if (kind == "aerial") return clusters(random, count, 5, 40 * std::sqrt(count), 12, 60, 1);
  if (kind != "sparse" && kind != "uniform" && kind != "chain" && kind != "pile") return std::nullopt;
  std::vector<Row> rows;
  while (rows.size() < count) {
    const auto i = static_cast<double>(rows.size());
    if (kind == "chain") {
      rows.push_back({{2 * i, 0, 2 * i + 8, 8}, 1 - 0.99 * i / static_cast<double>(count)});
    } else if (kind == "pile") {
      rows.push_back({{100 + random.normal(2), 100 + random.normal(2), 300 + random.normal(2), 300 + random.normal(2)},
                      random.uniform()});
    } else {
      rows.push_back(two_corners(random, kind == "sparse"));
    }
  }
  return rows;
}

std::array<double, 4> centre_and_size(const Row& row) {
  const auto [x1, y1, x2, y2] = row.box;
  return {(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1};
}

/// The positive extents after the dash, as in "64x1000". Empty if that is not what is there.
Shape extents_in(const std::string& name) {
  Shape shape;
  const char* end = name.data() + name.size();
  for (const char* at = std::find(name.data(), end, '-'); at != end;) {
    const auto [stop, problem] = std::from_chars(at + 1, end, shape.emplace_back());
    if (problem != std::errc() || shape.back() < 1 || (stop != end && *stop != 'x')) return {};
    at = stop;
  }
  return shape;
}

/// Each prototype is a wave, so that masks are blobs of about the size of their boxes.
Head segment_head(int64_t objects, Random& random) {
  constexpr int64_t kAnchors = 8400;
  constexpr int64_t kClasses = 80;
  constexpr int64_t kPrototypes = 32;
  constexpr int64_t kSide = 160;
  const auto zeros = [](const Shape& shape) {
    return Tensor{DType::kFloat32, shape, std::vector<std::byte>(element_count(shape) * sizeof(float))};
  };
  Head head{zeros({1, 4 + kClasses + kPrototypes, kAnchors}),
            {.layout = Layout::kYolov8, .network_size = ImageSize{640, 640}},
            zeros({1, kPrototypes, kSide, kSide}),
            {{1920, 1080}}};
  auto* cell = reinterpret_cast<float*>(head.prototypes->data.data());
  for (int64_t i = 0; i < kPrototypes; ++i) {
    const std::array wave{random.normal(0.15), random.normal(0.15), random.uniform(0, 7)};
    for (double y = 0; y < kSide; ++y) {
      for (double x = 0; x < kSide; ++x) *cell++ = static_cast<float>(std::sin(wave[0] * x + wave[1] * y + wave[2]));
    }
  }
  for (int64_t object = 0; object < std::min(objects, kAnchors); ++object) {
    float* anchor =
        reinterpret_cast<float*>(head.tensor.data.data()) + object * (kAnchors / std::min(objects, kAnchors));
    const std::array box{random.uniform(70, 570), random.uniform(210, 430), random.uniform(20, 140),
                         random.uniform(20, 140)};
    for (int64_t i = 0; i < 4; ++i) anchor[i * kAnchors] = static_cast<float>(box[i]);
    anchor[(4 + object % kClasses) * kAnchors] = static_cast<float>(random.uniform(0.3, 0.98));
    for (int64_t i = 0; i < kPrototypes; ++i)
      anchor[(4 + kClasses + i) * kAnchors] = static_cast<float>(random.normal(1));
  }
  return head;
}

}  // namespace

const std::vector<std::string>& named_scenes() {
  static const std::vector<std::string> kNamed{"sparse-1024",   "sparse-2048",    "sparse-4096",  "sparse-8192",
                                               "uniform-1024",  "uniform-8192",   "detector-300", "detector-1000",
                                               "detector-8400", "detector-30000", "chain-8192",   "pile-8192",
                                               "aerial-100000", "aerial-1000000"};
  return kNamed;
}

std::optional<Scene> make_scene(const std::string& name, uint64_t seed) {
  const Shape count = extents_in(name);
  Random random(seed);
  std::optional<std::vector<Row>> rows =
      count.size() == 1 ? make_rows(name.substr(0, name.find('-')), count[0], random) : std::nullopt;
  if (!rows) return std::nullopt;
  std::shuffle(rows->begin(), rows->end(), random.engine);
  Scene scene;
  if (name.starts_with("rotated-")) scene.format = BoxFormat::kCxcywha;
  for (const Row& row : *rows) {
    const bool rotated = scene.format == BoxFormat::kCxcywha;
    for (const double number : rotated ? centre_and_size(row) : row.box)
      scene.boxes.push_back(static_cast<float>(number));
    if (rotated) scene.boxes.push_back(static_cast<float>(std::fmod(row.angle, std::numbers::pi)));
    scene.scores.push_back(static_cast<float>(row.score));
    scene.classes.push_back(row.label);
  }
  return scene;
}

std::optional<Head> make_head(const std::string& name, uint64_t seed) {
  constexpr int64_t kChannels = 84;
  const Shape extents = extents_in(name);
  Random random(seed);
  if (name.starts_with("segment-") && extents.size() == 1) return segment_head(extents[0], random);
  if (!name.starts_with("yolov8-") || extents.empty() || extents.size() > 2) return std::nullopt;
  const int64_t anchors = extents.back();
  const Shape shape{extents.size() == 2 ? extents[0] : 1, kChannels, anchors};
  Head head{{DType::kFloat32, shape, std::vector<std::byte>(element_count(shape) * sizeof(float))}, {Layout::kYolov8}};
  for (int64_t image = 0; image < shape[0]; ++image) {
    float* channels = reinterpret_cast<float*>(head.tensor.data.data()) + image * kChannels * anchors;
    // Background everywhere, whose boxes nothing looks at unless the threshold is very low.
    for (int64_t i = 0; i < kChannels * anchors; ++i)
      channels[i] = static_cast<float>(i < 4 * anchors ? random.uniform(8, 640) : random.uniform(0, 1e-3));
    for (const Row& row : clusters(random, anchors / 28, 20, 640, 16, 300, 80)) {
      float* anchor = channels + random.engine() % anchors;
      for (int64_t i = 0; i < 4; ++i) anchor[i * anchors] = static_cast<float>(centre_and_size(row)[i]);
      anchor[(4 + row.label) * anchors] = static_cast<float>(row.score);
    }
  }
  return head;
}

Tensor normal_tensor(const Shape& shape, uint64_t seed) {
  Tensor tensor{DType::kFloat32, shape, std::vector<std::byte>(element_count(shape) * sizeof(float))};
  Random random(seed);
  std::generate_n(reinterpret_cast<float*>(tensor.data.data()), element_count(shape),
                  [&] { return static_cast<float>(random.normal(1)); });
  return tensor;
}

std::optional<Reduction> make_reduction(const std::string& name, uint64_t seed) {
  const Shape shape = extents_in(name);
  for (const ReduceOp op : all<ReduceOp>()) {
    if (shape.empty() || to_string(op) != name.substr(0, name.find('-'))) continue;
    return Reduction{
        normal_tensor(shape, seed),
        {op, -1, op == ReduceOp::kTopK ? std::optional(std::min<int64_t>(5, shape.back())) : std::nullopt}};
  }
  return std::nullopt;
}

}  // namespace winnow::workloads
