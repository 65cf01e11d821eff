#include "loadgen/requests.h"

#include "winnow/kernels/detect.h"
#include "winnow/kernels/nms.h"
#include "winnow/kernels/reduce.h"

namespace winnow::loadgen {
namespace {

/// `judge` turns a reply into an Answer.
template <class Reply, class Call, class Start, class Judge>
Request make_request(Call call, Start start, Judge judge) {
  const auto shared_judge = std::make_shared<const Judge>(std::move(judge));
  return {[call, shared_judge](Caller& caller) { return (*shared_judge)(call(caller)); },
          [start, shared_judge](Caller& caller, Timeout timeout, Callback<Answer> done) {
            start(caller, timeout, [&judge = *shared_judge, done = std::move(done)](const Outcome<Reply>& reply) {
              done(reply.ok() ? Outcome<Answer>(judge(reply.value())) : reply.error());
            });
          }};
}

}  // namespace

std::vector<Request> nms_requests(std::vector<KnownFrame> frames, const NmsOptions& nms_options,
                                  const TrafficOptions& options) {
  CpuContext context;
  for (auto& [owner, frame, expected] : frames) {
    expected = nms(context, frame, nms_options);
    if (!options.memory) continue;
    options.memory->copy_in(frame.boxes);
    options.memory->copy_in(frame.scores);
    if (frame.classes) options.memory->copy_in(*frame.classes);
  }
  const auto pool = std::make_shared<const std::vector<KnownFrame>>(std::move(frames));

  std::vector<Request> requests;
  for (size_t first = 0; first < pool->size(); ++first) {
    std::vector<NmsFrame> sent;
    for (size_t i = 0; i < options.frames_per_call; ++i) sent.push_back((*pool)[(first + i) % pool->size()].frame);
    requests.push_back(make_request<NmsReply>(
        [sent, nms_options](Caller& caller) { return caller.nms_frames(sent, nms_options); },
        [sent, nms_options](Caller& caller, Timeout timeout, Callback<NmsReply> done) {
          caller.nms_then(sent, nms_options, timeout, std::move(done));
        },
        [pool, first, count = sent.size(), check = options.check](const NmsReply& reply) {
          Answer answer{reply.frames.size() == count, reply.frames.size(), 0, reply.execution};
          for (size_t i = 0; i < reply.frames.size(); ++i) {
            answer.right &= !check || reply.frames[i] == (*pool)[(first + i) % pool->size()].expected;
            answer.kept_boxes += reply.frames[i].indices.size();
          }
          return answer;
        }));
  }
  return requests;
}

Request reduce_request(workloads::Reduction reduction, const TrafficOptions& options) {
  CpuContext context;
  const auto sent = std::make_shared<const workloads::Reduction>(std::move(reduction));
  TensorView input = sent->input;
  if (options.memory) options.memory->copy_in(input.elements);
  return make_request<ReduceReply>(
      [sent, input](Caller& caller) { return caller.reduce(input, sent->options); },
      [sent, input](Caller& caller, Timeout timeout, Callback<ReduceReply> done) {
        caller.reduce_then(input, sent->options, timeout, std::move(done));
      },
      [expected = reduce(context, input, sent->options), check = options.check](const ReduceReply& reply) {
        return Answer{!check || expected == reply, 0, 0, reply.execution};
      });
}

Request detect_request(std::shared_ptr<const void> owner, DetectInput input, const DetectOptions& detect_options,
                       const TrafficOptions& options) {
  CpuContext context;
  if (options.memory)
    for_each_tensor(input, [&options](TensorView& tensor) { options.memory->copy_in(tensor.elements); });
  return make_request<DetectReply>(
      [input, detect_options](Caller& caller) { return caller.detect(input, detect_options); },
      [input, detect_options](Caller& caller, Timeout timeout, Callback<DetectReply> done) {
        caller.detect_then(input, detect_options, timeout, std::move(done));
      },
      [owner = std::move(owner), expected = detect(context, {&input, &detect_options}),
       check = options.check](const DetectReply& reply) {
        Answer answer{!check || reply.images == expected, reply.images.size(), 0, reply.execution};
        for (const Detections& found : reply.images) answer.kept_boxes += found.size();
        return answer;
      });
}

}  // namespace winnow::loadgen
