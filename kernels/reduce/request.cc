#include "reduce/request.h"

#include <new>

#include "common/order.h"

namespace winnow {
namespace {

size_t axis_of(const Shape& shape, int64_t axis) {
  const auto rank = static_cast<int64_t>(shape.size());
  if (axis < -rank || axis >= rank)
    throw invalid_option("axis", " ", axis, " is out of range for shape ", to_string(shape));
  return static_cast<size_t>(axis < 0 ? axis + rank : axis);
}

int64_t length_of(const TensorView& input, const ReduceOptions& options) {
  return options.axis ? input.shape[axis_of(input.shape, *options.axis)] : static_cast<int64_t>(input.elements.size);
}

std::optional<DType> values_dtype(ReduceOp op, DType input) {
  switch (op) {
    case ReduceOp::kArgMin:
    case ReduceOp::kArgMax: return std::nullopt;
    case ReduceOp::kMin:
    case ReduceOp::kMax:
    case ReduceOp::kTopK: return input;
    default:
      if (op == ReduceOp::kSum && is_integer(input)) return DType::kInt64;
      return reduction::work_for(input) == reduction::Work::kFloat ? DType::kFloat32 : DType::kFloat64;
  }
}

void check_length(int64_t length, const ReduceOptions& options) {
  const ReduceOp op = options.op;
  if (length > kMaxReduceLength) {
    throw Error(Code::kResourceExhausted,
                concat(length, " elements are more than the ", kMaxReduceLength, " that reduce to one"));
  }
  if (op == ReduceOp::kTopK) {
    if (!options.k) throw invalid_argument("topk needs k").about("k");
    if (*options.k < 0 || *options.k > length)
      throw invalid_option("k", " is ", *options.k, ", but the axis has ", length, " elements");
  } else if (options.k) {
    throw invalid_option("k", " is for topk, not for ", to_string(op));
  } else if (length == 0 && op != ReduceOp::kSum && op != ReduceOp::kLogSumExp && op != ReduceOp::kSoftmax) {
    throw invalid_argument("the ", to_string(op), " of an empty axis is undefined");
  }
}

}  // namespace

ReduceLayout layout_of(const TensorView& input, const ReduceOptions& options) {
  const ReduceOp op = checked(options.op, "op");
  const DType dtype = checked(input.elements.dtype, "dtype");
  check(input);
  check_length(length_of(input, options), options);

  ReduceLayout layout{options.axis || op == ReduceOp::kSoftmax ? input.shape : Shape(), values_dtype(op, dtype),
                      op == ReduceOp::kArgMin || op == ReduceOp::kArgMax || op == ReduceOp::kTopK};
  if (op == ReduceOp::kSoftmax) return layout;
  auto axis = layout.shape.begin();
  if (options.axis) axis = layout.shape.erase(axis + static_cast<ptrdiff_t>(axis_of(input.shape, *options.axis)));
  if (options.k) layout.shape.insert(axis, *options.k);
  return layout;
}

namespace reduction {
namespace {

void add_fold(std::vector<Step>& steps, const Job& job, Kind kind, const TakeScratch& take) {
  constexpr size_t kLargestPartial = 16;
  Step step{};
  step.job = job;
  step.kind = kind;
  step.length = job.length;
  do {
    step.parts = greater(divide_up(step.length, step.is_along() ? step.segment() : kStrand), 1U);
    step.target = step.parts > 1 ? take(job.lines() * step.parts * kLargestPartial) : nullptr;
    steps.push_back(step);
    step.source = step.target;
    step.length = step.parts;
  } while (step.length > 1);
}

}  // namespace

Job job_of(const TensorView& input, const ReduceOptions& options) {
  Job job{};
  job.input = input.elements.data;
  job.dtype = input.elements.dtype;
  job.op = options.op;
  job.k = static_cast<uint32_t>(options.k.value_or(0));
  job.length = static_cast<uint32_t>(length_of(input, options));
  job.outer = job.inner = 1;
  if (options.axis) {
    const size_t axis = axis_of(input.shape, *options.axis);
    for (size_t i = 0; i < axis; ++i) job.outer *= input.shape[i];
    for (size_t i = axis + 1; i < input.shape.size(); ++i) job.inner *= input.shape[i];
  }
  return job;
}

ReduceResult allocate(const ReduceLayout& layout) {
  try {
    ReduceResult result;
    if (layout.values) result.values = {*layout.values, layout.shape, std::vector<std::byte>(layout.values_bytes())};
    if (layout.has_indices)
      result.indices = {DType::kInt64, layout.shape, std::vector<std::byte>(layout.indices_bytes())};
    return result;
  } catch (const std::bad_alloc&) {
    throw Error(Code::kResourceExhausted, concat("out of memory for an answer of shape ", to_string(layout.shape)));
  }
}

Error overflow_error() { return invalid_argument("the sum overflows int64; send the numbers as float64"); }

std::vector<Step> fold_steps(Job job, const TakeScratch& take) {
  std::vector<Step> steps;
  if (job.lines() == 0 || (job.op == ReduceOp::kSoftmax && job.length == 0)) return steps;
  if (job.op != ReduceOp::kSoftmax && job.op != ReduceOp::kLogSumExp) {
    add_fold(steps, job, job.op == ReduceOp::kSum || job.op == ReduceOp::kMean ? Kind::kSum : Kind::kExtreme, take);
    return steps;
  }
  job.maxima = static_cast<double*>(take(job.lines() * sizeof(double)));
  if (job.op == ReduceOp::kSoftmax) job.exp_sums = static_cast<double*>(take(job.lines() * sizeof(double)));
  add_fold(steps, job, Kind::kExtreme, take);
  add_fold(steps, job, Kind::kExpSum, take);
  if (job.op == ReduceOp::kSoftmax) {
    steps.push_back(steps.front());
    steps.back().kind = Kind::kNormalize;
  }
  return steps;
}

}  // namespace reduction
}  // namespace winnow
