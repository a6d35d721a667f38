#include "ScaledWeights.h"

namespace fusec::codegen {

/// Field `half` of `bytes`, which were widened to `i32` with their sign or not.
static Value nibbleOf(Emitter &e, Value bytes, int64_t half, bool isUnsigned) {
  auto number = [&](int32_t value) {
    return e.constant(e.getI32IntegerAttr(value), widthOf(bytes));
  };
  if (half == 1)
    return arith::ShRSIOp::create(e, bytes, number(4));
  if (isUnsigned)
    return arith::AndIOp::create(e, bytes, number(15));
  Value top = arith::ShLIOp::create(e, bytes, number(28));
  return arith::ShRSIOp::create(e, top, number(28));
}

Values foldWeightRows(const Kernel &kernel, const Tiler &tiler,
                      const Block &block, const Values &carried,
                      WeightStep step) {
  Emitter &e = kernel.e;
  auto op = cast<ScaledContractOp>(kernel.anchor);
  PackingAttr packing = kernel.op.getPacking();
  int64_t depth = op.getTerms().constant(), length = int64_t(op.getBlock()),
          together = packing.getNibbles() ? 2 : 1,
          lanes = tiler.lanesOf(block, 0).width;
  Type real = e.getF32Type();

  return e.loop(0, depth, length, carried, [&](Index top, const Values &outer) {
    // (w - zero) * scale = w * scale + offset
    Values scales, offsets;
    for (int64_t column : llvm::seq(tiler.columnsOf(block))) {
      auto load = [&](unsigned operand) {
        const Access &input = kernel.operand(operand);
        return e.loadAs(real,
                        input.at({top / length, block.first + column * lanes}),
                        tiler.lanesOf(block, column), e.index(input.stride(1)));
      };
      scales.push_back(load(2));
      offsets.push_back(arith::MulFOp::create(
          e, arith::NegFOp::create(e, load(3)), scales.back()));
    }
    Index count = depth % length ? min(depth - top, length) : length;
    return e.loop(0, count / together, 1, outer, [&](Index k, Values inner) {
      Pointer row = block.weights + (top / together + k) * packing.getWidth();
      for (int64_t half : llvm::seq(together)) {
        Values weights;
        for (auto [column, scale, offset] : llvm::enumerate(scales, offsets)) {
          Value whole =
              e.loadAs(e.getI32Type(), row + int64_t(column) * lanes, lanes);
          if (together > 1)
            whole = nibbleOf(e, whole, half, row.element.isUnsignedInteger());
          weights.push_back(
              e.multiplyAdd(arith::SIToFPOp::create(e, scale.getType(), whole),
                            scale, offset));
        }
        inner = step(top + k * together + half, weights, inner);
      }
      return inner;
    });
  });
}

} // namespace fusec::codegen
