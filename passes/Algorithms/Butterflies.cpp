#include "../Support/Ranking.h"

namespace fusec {

template <> void propose<ButterfliesAttr>(CpuRanking &r) {
  // A vector's butterfly takes little longer than a scalar's, while its signals
  // stay in cache.
  constexpr int64_t LeastSignals = 3, MostLength = 4096;
  if (auto op = r.op.getAnchorAs<FourierOp>())
    r.offer({ButterfliesAttr::get(r.context,
                                  r.cpu.vectorBytes / byteWidth(elementOf(op)),
                                  LeastSignals, MostLength),
             nullptr, byRule});
}

} // namespace fusec
