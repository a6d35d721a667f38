// Kernels of reductions, with their lanes along each row.
#include "../Common/Row.h"
#include "Emitters.h"

namespace fusec::codegen {

/// One sweep with the lanes along the innermost span. Each of the schedule's
/// vectors has sums of its own, so that they don't wait for each other.
static Values sweepAlong(RowwiseAttr schedule, const Kernel &kernel,
                         const Row &row) {
  Emitter &e = kernel.e;
  int64_t width = schedule.getLanes();
  Values initial = row.start(width);
  size_t count = initial.size();
  int64_t columns = count ? schedule.getVectors() : 1;
  for (int64_t column = 1; column < columns; ++column)
    initial.append(row.start(width));
  auto sumsOf = [&](const Values &all, int64_t column) {
    return Values(ArrayRef(all).slice(column * count, count));
  };

  Row::Span inner = row.spans().back();
  Index length = inner.end - inner.begin;
  Index groupsEnd = inner.end - length % (columns * width);
  Index rest = length % width, vectorsEnd = inner.end - rest;
  // If the rest is a shorter vector, it joins once the sums are that narrow.
  bool isRestLate = row.spans().size() == 1 && rest.isConstant() &&
                    llvm::isPowerOf2_64(rest.constant());
  Position base = row.base();
  base.trailing = base.coordinates.size() - 1 - inner.axis;
  auto sweepInner = [&](Position at, Values all) {
    auto cover = [&](Index begin, Index end, int64_t vectors, Lanes lanes) {
      at.lanes = lanes;
      all = e.loop(begin, end, vectors * width, all,
                   [&](Index first, Values next) {
                     for (int64_t column : llvm::seq(vectors)) {
                       at.coordinates[inner.axis] = first + column * width;
                       llvm::copy(row.add(at, sumsOf(next, column)),
                                  next.begin() + column * count);
                     }
                     return next;
                   });
    };
    cover(inner.begin, groupsEnd, columns, width);
    if (columns > 1)
      cover(groupsEnd, vectorsEnd, 1, width);
    if (isRestLate)
      return all;
    // A whole vector that overlaps the one before is faster than a partial one.
    if (length.isConstant() && length.constant() > width && !rest.is(0)) {
      at.coordinates[inner.axis] = inner.end - width;
      llvm::copy(row.add(at, sumsOf(all, 0), width - rest), all.begin());
    } else {
      cover(vectorsEnd, inner.end, 1, {width, rest});
    }
    return all;
  };
  Values all = row.fold(row.spans().drop_back(), base, initial, sweepInner);

  Values sums = sumsOf(all, 0);
  for (int64_t column = 1; column < columns; ++column)
    sums = row.merge(sums, sumsOf(all, column));
  if (isRestLate) {
    base.coordinates[inner.axis] = vectorsEnd;
    base.lanes = rest.constant();
    sums = row.add(base, row.collapse(sums, rest.constant()));
  }
  return row.collapse(sums);
}

template <>
Dim emit(RowwiseAttr schedule, const Kernel &kernel, const Task &task) {
  Dim scratch;
  sweepShare(kernel, task, kernel.domain, /*width=*/1, [&](const Position &at) {
    Row row(kernel, at);
    if (std::optional<int64_t> kept = schedule.getKept())
      scratch = row.keepTerms(*kept, task.scratch, schedule.getLanes());
    row.run([&] { return sweepAlong(schedule, kernel, row); });
  });
  return scratch;
}

} // namespace fusec::codegen
