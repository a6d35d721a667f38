#include "../Support/Ranking.h"

namespace fusec {

template <> void propose<ChannelwiseAttr>(CpuRanking &r) {
  if (!isa_and_present<CorrelateOp>(r.anchor) || !r.matrices.isDepthwise ||
      !elementOf(r.anchor->getResult(0)).isF32())
    return;
  // The two loads for each vector take a cycle, so this many hide the latency.
  auto vectors = int64_t(Instruction::named("fma")->latency);
  r.offer(
      {ChannelwiseAttr::get(r.context, r.lanes(), vectors), nullptr, byRule});
}

} // namespace fusec
