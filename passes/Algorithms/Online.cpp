#include "../Support/Ranking.h"

namespace fusec {

template <> void propose<OnlineAttr>(CpuRanking &r) {
  // The sums take three quarters of the registers.
  constexpr int64_t Rows = 6, RegistersPerColumn = 8;
  // Their scores stay in the first-level cache.
  constexpr int64_t Keys = 16 * Rows;
  // So few would fill less than a quarter of a vector.
  int64_t few = std::max<int64_t>(r.lanes() / 4 - 1, 1);
  if (r.op.getAnchorAs<AttendOp>())
    r.offer({OnlineAttr::get(r.context, r.lanes(), Rows,
                             std::max<int64_t>(
                                 r.cpu.vectorRegisters / RegistersPerColumn, 1),
                             Keys, few),
             nullptr, byRule});
}

} // namespace fusec
