#include "../Support/Ranking.h"
#include "../Support/Reductions.h"

namespace fusec {

/// The number of a reduction whose terms are costly, and are needed again.
static std::optional<int64_t> findCostlyTerms(CpuRanking &r) {
  auto first = cast<ReduceOp>(r.anchor);
  if (r.loopsOver(first.getRowShape()).size() != 1)
    return std::nullopt;
  auto callsFunction = [](Operation &op) {
    return isa<math::MathDialect>(op.getDialect()) && !isa<math::AbsFOp>(op);
  };
  DenseMap<Value, int> sweeps = r.countSweeps();
  for (auto [number, reduce] :
       llvm::enumerate(r.op.getBody().getOps<ReduceOp>())) {
    Value terms = reduce.getSource();
    auto map = terms.getDefiningOp<MapOp>();
    auto isLater = [&](Operation *user) {
      return isa<MapOp>(user) &&
             sweeps.at(user->getResult(0)) > sweeps.at(terms);
    };
    if (map && llvm::any_of(map.getBody(), callsFunction) &&
        llvm::any_of(terms.getUsers(), isLater))
      return number;
  }
  return std::nullopt;
}

template <> void propose<RowwiseAttr>(CpuRanking &r) {
  // A shorter row would leave most lanes idle.
  constexpr int64_t LeastLength = 5;
  auto reduce = r.op.getAnchorAs<ReduceOp>();
  int64_t length = reduce ? adjacentTerms(reduce) : 0;
  if (length < LeastLength)
    return;
  // Each running sum takes at least two steps.
  int64_t vectors =
      std::clamp<int64_t>(length / (2 * r.lanes()), 1, runningSums(r.op));
  r.offer({RowwiseAttr::get(r.context, lanesFor(length, r.lanes()), vectors,
                            findCostlyTerms(r)),
           nullptr, byRule});
}

} // namespace fusec
