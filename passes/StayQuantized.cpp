#include "Support/ConstantFolder.h"
#include "Support/Conversion.h"
#include "fusec/Passes/Passes.h"

#include "mlir/IR/Matchers.h"

namespace fusec {

#define GEN_PASS_DEF_STAYQUANTIZEDPASS
#include "fusec/Passes/Passes.h.inc"

namespace {

/// The maximum is then minus infinity, which no integer stands for.
bool mayMeetOnlyPadding(const WindowAxis &axis) {
  return (axis.dilation > 1 && axis.isPadded()) ||
         provablyAtMost(axis.size, max(axis.before, axis.after));
}

/// Whether it makes no difference if `conversion` comes before `op` or after.
bool commutes(Operation *op, const Conversion &conversion) {
  if (auto pool = dyn_cast<WindowOp>(op))
    return pool.getCombiner() == Combiner::Max && conversion.isFixed() &&
           llvm::none_of(pool.getWindow(), mayMeetOnlyPadding);
  if (auto view = dyn_cast<ViewOp>(op); view && view.getFill())
    return matchPattern(view.getFillAttr(), m_PosZeroFloat()) &&
           conversion.isFixed();
  return isa<ViewOp, ReshapeOp, ConcatOp>(op) && conversion.isPerTensor();
}

/// What `op` gives for integer `sources`, in which `zero` stands for 0.
Value onIntegers(GraphBuilder &builder, Operation *op, ValueRange sources,
                 Value zero) {
  if (auto view = dyn_cast<ViewOp>(op))
    return builder.view(sources[0], GraphBuilder::axesOf(view),
                        view.getFill() ? uniformValueOf(zero) : nullptr);
  Operation *copy = builder.clone(*op);
  copy->removeAttr(RoundableAttrName);
  copy->setOperands(sources);
  Value result = copy->getResult(0);
  result.setType(tensorType(shapeOf(result), elementOf(sources[0])));
  return result;
}

/// Picks the scales and zero points along with the values. A table that is
/// quantized in blocks is a reshape of those, with its rows intact.
Value dequantizeAfter(GraphBuilder &builder, GatherOp op) {
  Value table = storageOf(op.getSource());
  std::optional<Conversion> conversion = dequantizing(table);
  std::optional<Shape> picks = op.getPlainIndexShape();
  int64_t along = op.getFirstIndexed();
  auto leading = [&](Value tensor) {
    Shape shape = shapeOf(tensor);
    return Shape(ArrayRef(shape).take_front(along + 1));
  };
  if (!conversion || !picks || leading(table) != leading(op.getSource()))
    return {};
  Value indices = builder.reshape(op.getIndices()[0], *picks);
  auto pick = [&](Value tensor) {
    return builder.gather(tensor, indices, along, IndexFacts::of(op));
  };
  Value values = pick(conversion->source);
  for (Value *parameter : {&conversion->scale, &conversion->zero}) {
    Shape shape = shapeOf(*parameter);
    auto *axis = shape.begin() + along;
    if (*axis != 1) {
      *parameter = pick(*parameter);
      continue;
    }
    shape.insert(shape.erase(axis), picks->size(), 1);
    *parameter = builder.reshape(*parameter, shape);
  }
  return builder.reshape(conversion->dequantize(builder, values), shapeOf(op));
}

/// The result of `op`, dequantized only afterwards. Null if it can't be.
Value dequantizeAfter(Operation *op) {
  GraphBuilder builder(op);
  if (auto gather = dyn_cast<GatherOp>(op))
    return dequantizeAfter(builder, gather);
  if (op->getNumOperands() != 1)
    return {};
  std::optional<Conversion> conversion = dequantizing(op->getOperand(0));
  if (!conversion || isConstant(conversion->source) ||
      !commutes(op, *conversion))
    return {};
  return conversion->dequantize(
      builder, onIntegers(builder, op, conversion->source, conversion->zero));
}

/// The integers that `conversion` gives for `value`, if there is a better way
/// to them than to quantize it. Null otherwise.
Value quantizeBefore(GraphBuilder &builder, Value value,
                     const Conversion &conversion) {
  if (std::optional<Conversion> earlier = dequantizing(value);
      earlier && earlier->isFixed() &&
      elementOf(earlier->zero) == elementOf(conversion.zero) &&
      uniformValueOf(earlier->zero) == uniformValueOf(conversion.zero) &&
      uniformValueOf(earlier->scale) == uniformValueOf(conversion.scale))
    return earlier->source;

  Operation *op = value.getDefiningOp();
  if (!op || !value.hasOneUse() || !commutes(op, conversion))
    return {};
  // Ahead of a slice, there would be more to quantize.
  if (auto view = dyn_cast<ViewOp>(op);
      view &&
      !llvm::all_of(GraphBuilder::axesOf(view), [&](const ViewAxis &axis) {
        return provablyAtMost(shapeOf(view.getSource())[axis.axis],
                              axis.extent);
      }))
    return {};
  SmallVector<Value> sources;
  for (Value operand : op->getOperands()) {
    Value source = quantizeBefore(builder, operand, conversion);
    sources.push_back(source ? source : conversion.quantize(builder, operand));
  }
  Location own = builder.getLoc();
  builder.setLoc(op->getLoc());
  Value result = onIntegers(builder, op, sources, conversion.zero);
  builder.setLoc(own);
  return result;
}

struct StayQuantized : impl::StayQuantizedPassBase<StayQuantized> {
  void runOnOperation() override {
    ConstantFolder folder(getOperation());
    for (Operation &op : llvm::make_early_inc_range(getOperation().front())) {
      GraphBuilder builder(&op);
      std::optional<Conversion> conversion = Conversion::of<QuantizeOp>(&op);
      Value better =
          conversion && conversion->isFixed()
              ? quantizeBefore(builder, conversion->source, *conversion)
              : dequantizeAfter(&op);
      if (!better)
        continue;
      inheritRounding(better, op.getResult(0));
      op.getResult(0).replaceAllUsesWith(better);
      folder.eraseIfDead(&op);
    }
  }
};

} // namespace
} // namespace fusec
