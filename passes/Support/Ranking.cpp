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

ScheduleAttr Ranking::switchAt(Dim size, int64_t limit, ScheduleAttr few,
                               ScheduleAttr many) const {
  auto [low, high] = Ranges(op).of(size);
  if (high <= double(limit) || few == many)
    return few;
  return low > double(limit)
             ? many
             : SwitchAttr::get(context, DimsAttr::get(context, size), limit,
                               few, many);
}

ScheduleAttr CpuRanking::serveFewRows(const Candidate &chosen) const {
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

SplitAttr GpuRanking::split(int64_t fill, Dim most) const {
  return SplitAttr::get(
      context, fill,
      DimsAttr::get(context, Ranges(op).of(most).high < 2 ? 1 : most));
}

/// Over a ladder of sizes, it finds the stretches and their offers that lose
/// least beside the best offer at each size.
void GpuRanking::offerSwitchByRows() {
  constexpr int64_t Longest = 4096;
  constexpr size_t MostSides = 3;
  // Each side is more code for the driver to compile.
  constexpr double LossPerSide = 0.2;
  // Most runs are of one frame.
  constexpr double FirstBatchWeight = 4;
  SmallVector<int64_t> rows;
  std::vector<SmallVector<double>> losses;
  for (int64_t size = 1; size <= Longest; size *= 2) {
    // An image is never a few pixels, and a batch seldom thousands of them.
    bool isImage = isa<LocalOp>(anchor) && domain.size() > 3;
    bool hasFixedSize = isStatic(ArrayRef(matrices.rowAxes).drop_front());
    Sizes at(op, isImage ? std::max<int64_t>(size / 2, 8) : size,
             hasFixedSize ? std::min(size, Sizes::Long) : 1);
    int64_t count = at.of({at.of(matrices.productAxes), at.rowsOf(matrices)});
    if (llvm::is_contained(rows, count))
      continue;
    rows.push_back(count);
    auto &row = losses.emplace_back();
    for (const Candidate &offer : offers)
      row.push_back(offer.cycles ? offer.cycles(at) : INFINITY);
    for (double best = *llvm::min_element(row); double &loss : row)
      loss *= (hasFixedSize && size == 1 ? FirstBatchWeight : 1) / best;
  }
  if (rows.size() == 1)
    return;

  // The best switch for the sizes from `first` on, and what it loses.
  auto plan = [&](auto &self, size_t first,
                  size_t sides) -> std::pair<double, ScheduleAttr> {
    std::pair<double, ScheduleAttr> best{INFINITY, nullptr};
    SmallVector<double> sums(offers.size());
    for (size_t last : llvm::seq(first, rows.size())) {
      for (auto [sum, loss] : llvm::zip(sums, losses[last]))
        sum += loss;
      auto *least = llvm::min_element(sums);
      std::pair own{*least, offers[least - sums.begin()].schedule};
      if (last + 1 < rows.size()) {
        if (sides == 1)
          continue;
        auto [loss, rest] = self(self, last + 1, sides - 1);
        own = {own.first + loss + LossPerSide,
               switchAt(matrices.count() * matrices.rows(),
                        (rows[last] + rows[last + 1] - 1) / 2, own.second,
                        rest)};
      }
      if (own.first < best.first)
        best = own;
    }
    return best;
  };
  offer({plan(plan, 0, MostSides).second, offers.back().packing, byRule});
}

int64_t GpuRanking::lanes() const {
  constexpr int64_t MostLanes = 8;
  int64_t bytes = Gpu::VectorBytes;
  for (Value output : op->getResults())
    bytes = std::min(bytes, byteWidth(elementOf(output)));
  return std::min(Gpu::VectorBytes / bytes, MostLanes);
}

} // namespace fusec
