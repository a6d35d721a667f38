// Kernels whose threads or warps each compute one vector of the result.
#include "../Common/Row.h"
#include "Emitters.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace fusec::codegen {
namespace {

constexpr int64_t BlockThreads = 256;

/// Visits the `number`-th vector of `shape`, if it has that many, and returns
/// how many it has. Neighbouring numbers are neighbours in memory.
Dim visitVector(const Kernel &kernel, ArrayRef<Dim> shape, int64_t lanes,
                Index number, Visitor visit) {
  Emitter &e = kernel.e;
  SmallVector<Loop> loops = loopsOver(kernel, shape);
  if (loops.empty() || loops.back().axis != shape.size() - 1 ||
      loops.back().axis == kernel.blockedAxis())
    lanes = 1;
  while (lanes > 1 && !isMultiple(loops.back().extent, lanes))
    lanes /= 2;
  Shape extents =
      llvm::map_to_vector<4>(loops, [](Loop l) { return l.extent; });
  if (!extents.empty())
    extents.back() = floorDiv(extents.back(), lanes);

  e.when(number < e.index(product(extents)), [&] {
    Position at{Indices(shape.size()), lanes};
    at.lanes.isAligned = true;
    for (auto [loop, counter] :
         llvm::zip(loops, delinearize(number, e.indices(extents))))
      at.coordinates[loop.axis] = counter;
    if (lanes > 1)
      at.coordinates.back() = at.coordinates.back() * lanes;
    visit(at);
  });
  return product(extents);
}

Index numberOf(const Thread &self) {
  return self.block * BlockThreads + self.thread;
}

Grid gridFor(Dim threads) {
  return {ceilDiv(threads, BlockThreads), BlockThreads};
}

/// The `value` of the thread whose lane differs from this one's by `distance`.
Value exchange(Emitter &e, Value value, int64_t distance) {
  unsigned bits = value.getType().getIntOrFloatBitWidth();
  Type whole = e.getI64Type(), exact = e.getIntegerType(bits);
  Value own = e.createOrFold<arith::BitcastOp>(exact, value);
  if (bits < 64)
    own = arith::ExtUIOp::create(e, whole, own);
  Value other = e.zero(whole, 1);
  for (unsigned first = 0; first < bits; first += 32) {
    Value shift = e.constant(e.getI64IntegerAttr(first));
    Value word = arith::TruncIOp::create(e, e.getI32Type(),
                                         arith::ShRUIOp::create(e, own, shift));
    Values operands{e.value(-1), e.value(distance), e.value(Gpu::WarpSize - 1)};
    word =
        NVVM::ShflOp::create(e, e.getI32Type(), operands[0], word, operands[1],
                             operands[2], NVVM::ShflKind::bfly, nullptr);
    word = arith::ExtUIOp::create(e, whole, word);
    other =
        arith::OrIOp::create(e, other, arith::ShLIOp::create(e, word, shift));
  }
  if (bits < 64)
    other = arith::TruncIOp::create(e, exact, other);
  return e.createOrFold<arith::BitcastOp>(value.getType(), other);
}

/// One sweep, in which the threads of a warp take turns at the row's vectors.
/// All of them get the totals.
Values sweepWarp(const Kernel &kernel, const Row &row, Index lane) {
  Emitter &e = kernel.e;
  int64_t width = kernel.schedule.getLanes();
  ArrayRef<Row::Span> spans = row.spans();
  Indices extents;
  Index vectors = 1;
  for (const Row::Span &span : spans) {
    extents.push_back((span.end - span.begin) /
                      (&span == &spans.back() ? width : 1));
    vectors = vectors * extents.back();
  }
  Values sums = row.collapse(
      e.loop(lane, vectors, Gpu::WarpSize, row.start(width),
             [&](Index number, const Values &carried) {
               Position at{row.base().coordinates, width,
                           kernel.domain.size() - 1 - spans.back().axis};
               at.lanes.isAligned = true;
               Indices steps = delinearize(number, extents);
               steps.back() = steps.back() * width;
               for (auto [span, step] : llvm::zip(spans, steps))
                 at.coordinates[span.axis] = span.begin + step;
               return row.add(at, carried);
             }));
  for (int64_t distance = Gpu::WarpSize / 2; distance > 0; distance /= 2)
    sums = row.merge(sums, llvm::map_to_vector(sums, [&](Value sum) {
                       return exchange(e, sum, distance);
                     }));
  return sums;
}

} // namespace

Grid emitThreads(const Kernel &kernel, const Thread &self) {
  if (isa_and_present<ReduceOp>(kernel.anchor))
    return gridFor(visitVector(
        kernel, kernel.domain, kernel.schedule ? kernel.schedule.getRows() : 1,
        numberOf(self), [&](const Position &at) { Row(kernel, at).run(); }));
  int64_t lanes = kernel.schedule ? kernel.schedule.getLanes() : 1;
  Dim threads;
  emitEachElement(kernel, [&](ArrayRef<Dim> shape, Visitor visit) {
    threads =
        max(threads, visitVector(kernel, shape, lanes, numberOf(self), visit));
  });
  return gridFor(threads);
}

Access partialSums(const Kernel &kernel, const Thread &self, Index split) {
  Emitter &e = kernel.e;
  Pointer first = self.scratch + split * e.index(product(kernel.domain));
  return {e, first.address, tensorType(kernel.domain, e.getF32Type()),
          e.getF32Type()};
}

Grid emitSumOfSplits(const Kernel &kernel, const Thread &self) {
  Emitter &e = kernel.e;
  Dim splits = splitsOf(kernel.op);
  Dim threads = visitVector(
      kernel, kernel.domain, kernel.schedule.getLanes(), numberOf(self),
      [&](const Position &at) {
        Values sum = e.loop(
            0, e.index(splits), 1, {e.zero(e.getF32Type(), at.lanes.width)},
            [&](Index split, const Values &sums) {
              Value part = partialSums(kernel, self, split).load(at);
              return Values{arith::AddFOp::create(e, sums[0], part)};
            });
        kernel.finish(at, sum[0]);
      });
  return gridFor(threads * min(splits - 1, 1));
}

Grid emitWarpReduction(const Kernel &kernel, const Thread &self) {
  Index warp =
      self.block * (BlockThreads / Gpu::WarpSize) + self.thread / Gpu::WarpSize;
  Index lane = self.thread % Gpu::WarpSize;
  Dim rows =
      visitVector(kernel, kernel.domain, 1, warp, [&](const Position &at) {
        Row row(kernel, at);
        row.run([&] { return sweepWarp(kernel, row, lane); }, lane < 1);
      });
  return gridFor(rows * Gpu::WarpSize);
}

} // namespace fusec::codegen
