// The speed and the exactness of each way to decide I/U > t.

#include "division.h"

#include <bit>
#include <cmath>
#include <random>

#include "harness.h"
#include "nms/overlap.h"

#if WINNOW_HAS_CUDA
#include "device_array.h"
#endif

namespace winnow::bench {
namespace {

constexpr size_t kTrials = size_t{1} << 22;

/// The hardest cases: the threshold is the pair's own IoU, or the float just below it.
struct HostTrials {
  std::vector<float> shared, joint, threshold, half_gap;
  std::vector<float> quotient = std::vector<float>(kTrials);
  std::vector<float> decision = std::vector<float>(kTrials);

  explicit HostTrials(uint64_t seed) {
    std::mt19937_64 random(seed);
    const auto power = [&random](float low, float high) {
      return std::exp2(std::uniform_real_distribution(low, high)(random));
    };
    for (size_t i = 0; i < kTrials; ++i) {
      joint.push_back(power(-40, 40));
      shared.push_back(joint[i] * power(-6, -0.01F));
      const float iou = shared[i] / joint[i];
      threshold.push_back(i % 2 == 0 ? iou : std::nextafter(iou, 0.0F));
      half_gap.push_back(suppression::criterion_of({}, threshold[i]).half_gap);
    }
  }

  void judge(Form form, benchmark::State& state) const {
    int most_ulps = 0;
    size_t wrong = 0;
    for (size_t i = 0; i < kTrials; ++i) {
      const float iou = shared[i] / joint[i];
      most_ulps = std::max(most_ulps, std::abs(std::bit_cast<int>(quotient[i]) - std::bit_cast<int>(iou)));
      wrong += (decision[i] != 0) != (iou > threshold[i]) ? 1 : 0;
    }
    if (has_quotient(form)) state.counters["max_ulps"] = most_ulps;
    state.counters["wrong_percent"] = 100.0 * static_cast<double>(wrong) / kTrials;
  }
};

void add_rows(Harness& harness, const std::string& device, const std::function<double(Form)>& repeat,
              const std::function<void(Form, HostTrials&)>& decide) {
  const auto fma_rate = std::make_shared<double>(0);
  for (const Form form : all<Form>()) {
    if (form == Form::kFastDivide && device == "cpu") continue;
    harness.add(concat("division/", to_string(form), "/", device), [=, &harness](benchmark::State& state) {
      double decisions = 0;
      const double seconds = harness.time(state, [&] { decisions = repeat(form); });
      state.counters["G/s"] = decisions / seconds * 1e-9;
      if (form == Form::kFma) return void(*fma_rate = decisions / seconds);
      if (*fma_rate > 0) state.counters["of_fma_rate"] = decisions / seconds / *fma_rate;
      HostTrials trials(harness.settings().seed);
      decide(form, trials);
      trials.judge(form, state);
    });
  }
}

}  // namespace

void add_cpu_division(Harness& harness) {
  add_rows(harness, "cpu", repeat_on_cpu, [](Form form, HostTrials& t) {
    decide_on_cpu(form, {kTrials, t.shared.data(), t.joint.data(), t.threshold.data(), t.half_gap.data(),
                         t.quotient.data(), t.decision.data()});
  });
}

#if WINNOW_HAS_CUDA
void add_gpu_division(Harness& harness) {
  const auto sink = std::make_shared<DeviceArray>(1, DType::kFloat32);
  add_rows(
      harness, "cuda", [sink](Form form) { return repeat_on_gpu(form, sink->as<float>()); },
      [](Form form, HostTrials& t) {
        const std::array on_device{DeviceArray(t.shared),   DeviceArray(t.joint),    DeviceArray(t.threshold),
                                   DeviceArray(t.half_gap), DeviceArray(t.quotient), DeviceArray(t.decision)};
        const auto column = [&on_device](size_t i) { return on_device[i].as<float>(); };
        decide_on_gpu(form, {kTrials, column(0), column(1), column(2), column(3), column(4), column(5)});
        t.quotient = on_device[4].download<float>(kTrials);
        t.decision = on_device[5].download<float>(kTrials);
      });
}
#endif

}  // namespace winnow::bench
