#include "wire/wire.h"

namespace winnow::wire {

FuseResult from_wire(const v1::FuseResponse& response, TensorReader& reader) {
  FuseResult out{reader.numbers<float>(response.boxes()), reader.numbers<float>(response.scores()),
                 reader.numbers<int64_t>(response.classes()), reader.numbers<int64_t>(response.clusters()),
                 response.dropped()};
  for (const v1::Warning& warning : response.warnings()) read_known_fields(warning, out.warnings.emplace_back());
  return out;
}

void to_wire(const FuseResult& result, const TensorWriter& writer, v1::FuseResponse& out) {
  writer.write_matrix(result.boxes, result.scores.size(), 4, *out.mutable_boxes());
  writer.write(TensorView(result.scores), *out.mutable_scores());
  writer.write(TensorView(result.classes), *out.mutable_classes());
  writer.write_whole_numbers(result.clusters, *out.mutable_clusters());
  out.set_dropped(static_cast<uint32_t>(result.dropped));
  for (const Warning& warning : result.warnings) write_fields(warning, *out.add_warnings());
}

}  // namespace winnow::wire
