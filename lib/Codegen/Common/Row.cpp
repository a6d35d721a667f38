#include "Row.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace fusec::codegen {

Row::Row(const Kernel &kernel, const Position &position)
    : kernel(kernel), e(kernel.e), position(position), origin(position),
      needs(kernel.countSweeps()), sweeps(kernel.countAllSweeps()) {
  auto first = cast<ReduceOp>(kernel.anchor);
  Shape terms = first.getRowShape();
  for (auto [axis, extent, outermost, stride] : kernel.loopsOver(terms))
    loops.push_back({axis, 0, e.index(extent)});
  if (std::optional<size_t> cut = kernel.blockedAxis();
      cut && terms[*cut] != 1) {
    // The outermost span starts at that axis, and may run on into later ones.
    Span &span = loops.front();
    Index length =
        e.index(int64_t(first.getBlock().value_or(1)) *
                product(ArrayRef(terms).slice(*cut + 1, span.axis - *cut)));
    span.begin = std::exchange(origin.coordinates[*cut], 0) * length;
    span.end = min(span.end, span.begin + length);
  }

  shorten(first);
  beginSweep();
}

void Row::shorten(ReduceOp reduce) {
  // Without a gather, axes may run on into each other.
  if (!kernel.op.getGather() ||
      !llvm::hasSingleElement(reduce->getBlock()->getOps<ReduceOp>()) ||
      !llvm::all_of(kernel.results(), [&](Value x) { return isReduced(x); }))
    return;
  // Neighbouring rows go through the same loops.
  SmallVector<Loop> outer = kernel.loopsOver(kernel.domain);
  for (auto [axis, length] : llvm::zip(reduce.getAxes(), reduce.getLengths()))
    for (Span &span : loops)
      if (int64_t(span.axis) == axis &&
          (outer.empty() || shapeOf(length)[outer.back().axis] == 1))
        span.end = clamp(
            e.index(kernel.input(length).load({position.coordinates, {}})), 0,
            span.end);
}

Dim Row::keepTerms(int64_t number, Pointer memory, int64_t width) {
  ReduceOp reduce =
      *std::next(kernel.anchor->getBlock()->getOps<ReduceOp>().begin(), number);
  kept = reduce.getSource();
  keptTerms = memory.as(elementOf(kept));
  return roundUp(reduce.getTerms(), width) * byteWidth(elementOf(kept));
}

void Row::beginSweep() {
  reductions.clear();
  for (Operation &op : *kernel.anchor->getBlock()) {
    if (auto reduce = dyn_cast<ReduceOp>(op);
        reduce && needs.at(reduce) == current + 1)
      reductions.push_back(reduce);
    if (auto map = dyn_cast<MapOp>(op); map && isReduced(map.getResult(0)) &&
                                        needs.at(map.getResult(0)) == current)
      kernel.fetch(map.getResult(0), position, known);
  }
}

void Row::run(function_ref<Values()> sweep, Index stores) {
  while (current < sweeps) {
    Values totals = sweep();
    for (auto [reduce, total] : llvm::zip(reductions, totals))
      known.map(reduce.getResult(),
                e.convert(total, scalarType(elementOf(reduce))));
    ++current;
    beginSweep();
  }
  e.when(stores, [&] {
    for (Value result : kernel.results())
      if (isReduced(result))
        kernel.store(result, known.lookup(result), position);
  });
}

void Row::run() {
  run([&] {
    return fold(
        loops, origin, start(position.lanes.width),
        [&](const Position &at, const Values &sums) { return add(at, sums); });
  });
}

Values Row::start(int64_t width) const {
  Values sums;
  for (ReduceOp reduce : reductions)
    sums.push_back(
        identity(e, reduce.getCombiner(), reduce.getTotalType(), width));
  return sums;
}

void Row::recall(const Position &at, IRMapping &terms) const {
  for (Operation &op : *kernel.anchor->getBlock())
    for (Value tensor : op.getResults())
      if (Value value = known.lookupOrNull(tensor);
          value && isComputation(&op) && isReduced(tensor))
        terms.map(tensor, widthOf(value) == at.lanes.width
                              ? value
                              : e.splat(value, at.lanes.width));
  if (kept && needs.at(kept) < current)
    terms.map(kept, e.load(keptTerms + at.coordinates[loops[0].axis],
                           at.lanes.width));
}

Values Row::add(const Position &at, const Values &sums, Index repeated,
                IRMapping terms) const {
  int64_t width = at.lanes.width;
  recall(at, terms);
  Values values;
  for (ReduceOp reduce : reductions)
    values.push_back(e.convert(kernel.fetch(reduce.getSource(), at, terms),
                               sumType(reduce)));
  if (kept && needs.at(kept) == current)
    e.store(terms.lookup(kept), keptTerms + at.coordinates[loops[0].axis],
            width);
  for (Value result : kernel.results())
    if (!isReduced(result) && needs.at(result) == current)
      kernel.store(result, kernel.fetch(result, at, terms), at);

  if (width > position.lanes.width &&
      !(repeated.is(0) && at.lanes.active.is(width))) {
    Value exists = e.laneMask(width, repeated, at.lanes.active);
    Values neutrals = start(width);
    for (auto [value, neutral] : llvm::zip(values, neutrals))
      value = arith::SelectOp::create(e, exists, value, neutral);
  }
  return merge(sums, values);
}

Values Row::merge(ArrayRef<Value> first, ArrayRef<Value> second) const {
  Values sums;
  for (auto [index, reduce] : llvm::enumerate(reductions))
    sums.push_back(reduceStep(e, ReduceOp(reduce).getCombiner(),
                              elementOf(reduce->getResult(0)), first[index],
                              second[index]));
  return sums;
}

Values Row::collapse(Values sums, int64_t width) const {
  for (int64_t half = sums.empty() ? 0 : widthOf(sums[0]) / 2; half >= width;
       half /= 2) {
    auto from = [&](int64_t first) {
      return llvm::map_to_vector(sums, [&](Value sum) -> Value {
        if (half == 1)
          return e.lane(sum, first);
        return vector::ShuffleOp::create(
            e, sum, sum, llvm::to_vector(llvm::seq(first, first + half)));
      });
    };
    auto low = from(0), high = from(half);
    sums = merge(low, high);
  }
  return sums;
}

Values Row::fold(ArrayRef<Span> spans, Position at, const Values &sums,
                 Step step) const {
  if (spans.empty())
    return step(at, sums);
  return e.loop(spans[0].begin, spans[0].end, 1, sums,
                [&](Index term, const Values &carried) {
                  at.coordinates[spans[0].axis] = term;
                  return fold(spans.drop_front(), at, carried, step);
                });
}

} // namespace fusec::codegen
