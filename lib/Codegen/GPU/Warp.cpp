// Reductions with a warp for each row.
#include "../Common/Row.h"
#include "Emitters.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace fusec::codegen {
namespace {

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
Values sweepWarp(const Kernel &kernel, const Row &row, Index lane,
                 int64_t width) {
  Emitter &e = kernel.e;
  ArrayRef<Row::Span> spans = row.spans();
  Indices extents;
  Index vectors = 1;
  for (const Row::Span &span : spans) {
    extents.push_back(
        ceilDiv(span.end - span.begin, &span == &spans.back() ? width : 1));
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

template <> void emit(WarpAttr schedule, Launches &launches) {
  launches.add([&](const Kernel &kernel, const Thread &self) -> Grid {
    int64_t warps = schedule.getThreads() / Gpu::WarpSize;
    Index warp = self.block * warps + self.thread / Gpu::WarpSize;
    Index lane = self.thread % Gpu::WarpSize;
    Dim rows =
        visitVector(kernel, kernel.domain, 1, warp, [&](const Position &at) {
          Row row(kernel, at);
          row.run(
              [&] { return sweepWarp(kernel, row, lane, schedule.getLanes()); },
              lane < 1);
        });
    return {ceilDiv(rows, warps), schedule.getThreads()};
  });
}

} // namespace fusec::codegen
