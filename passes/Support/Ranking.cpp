#include "Ranking.h"

#include <map>

namespace fusec {

/// Each size counts by how much slower an offer is there than the best one, so
/// that small sizes matter as much as large ones.
std::vector<Candidate> Ranking::sorted() const {
  struct Sample {
    int64_t extent, batch;
    double weight;
  };
  // The side of an image is shorter than a sequence, and latency at batch 1
  // counts for much more than throughput.
  int64_t usual =
      isa_and_present<LocalOp>(anchor) && domain.size() > 3 ? 64 : 256;
  const Sample samples[] = {{usual, 1, 3},
                            {usual / 4, 1, 3},
                            {usual * 4, 1, 3},
                            {usual, Sizes::Long, 1}};
  bool varies = llvm::any_of(
      op->getOperands(), [](Value input) { return !isStatic(shapeOf(input)); });
  std::vector<double> scores(offers.size());
  for (auto [extent, batch, weight] :
       ArrayRef(samples).take_front(varies ? SIZE_MAX : 1)) {
    Sizes at(op, extent, batch);
    auto cycles = llvm::map_to_vector(offers, [&](const Candidate &offer) {
      return offer.cycles ? offer.cycles(at) : INFINITY;
    });
    double best = *llvm::min_element(cycles);
    for (auto [score, own] : llvm::zip(scores, cycles))
      score += weight * (own == best ? 1 : own / best);
  }
  std::multimap<double, Candidate> ranked;
  for (auto [score, offer] : llvm::zip(scores, offers))
    ranked.emplace(score, offer);
  auto candidates = llvm::make_second_range(ranked);
  return {candidates.begin(), candidates.end()};
}

ScheduleAttr Ranking::serveFewRows(const Candidate &chosen) const {
  // An image of a pixel or two is not worth more code.
  if (!chosen.packing || isStatic(matrices.rowAxes) ||
      (isa<LocalOp>(anchor) &&
       !isStatic(ArrayRef(matrices.rowAxes).drop_front())))
    return chosen.schedule;
  Sizes least(op, 1, 1);
  const Candidate *few = &chosen;
  for (const Candidate &offer : offers)
    if (offer.packing == chosen.packing &&
        offer.cycles(least) < few->cycles(least))
      few = &offer;
  int64_t limit = 0, tileRows = chosen.schedule.getKnobs().rows;
  for (int64_t count = 1; count < tileRows; ++count)
    if (Sizes at(op, count, count);
        at.rowsOf(matrices) < tileRows && few->cycles(at) < chosen.cycles(at))
      limit = at.rowsOf(matrices);
  if (!limit)
    return chosen.schedule;
  return SwitchAttr::get(context, DimsAttr::get(context, matrices.rows()),
                         limit, few->schedule, chosen.schedule);
}

int64_t GpuRanking::lanes() const {
  constexpr int64_t MostLanes = 8;
  int64_t bytes = Gpu::VectorBytes;
  for (Value output : op->getResults())
    bytes = std::min(bytes, byteWidth(elementOf(output)));
  return std::min(Gpu::VectorBytes / bytes, MostLanes);
}

} // namespace fusec
