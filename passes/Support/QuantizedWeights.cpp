#include "QuantizedWeights.h"

#include "ConstantFolder.h"
#include "Reshapes.h"

namespace fusec {

/// The parameter of `view`'s result, from that of its source. Null if the view
/// cuts across blocks.
static Value follow(GraphBuilder &builder, ViewOp view, Value parameter,
                    int64_t block) {
  Shape own = shapeOf(parameter), whole = shapeOf(view.getSource());
  SmallVector<ViewAxis> axes = GraphBuilder::axesOf(view);
  for (ViewAxis &axis : axes) {
    Dim count = own[axis.axis];
    if (count == whole[axis.axis] && count != 1)
      continue;
    if (count != 1 && (axis.start != 0 || axis.step != 1))
      return {};
    axis = {axis.axis, count == 1 ? 1 : ceilDiv(axis.extent, block)};
  }
  return builder.view(parameter, axes);
}

/// The same for a reshape. Where that joins an axis along which the parameter
/// varies to one along which it doesn't, it makes blocks, and sets `block`.
static Value follow(GraphBuilder &builder, ReshapeOp reshape, Value parameter,
                    int64_t &block) {
  Shape own = shapeOf(parameter), from = shapeOf(reshape.getSource()),
        to = shapeOf(reshape), result(to.size(), 1);
  for (const AxisGroup &group : groupAxes(from, to)) {
    auto varies = [&](int64_t axis) { return own[axis] != 1; };
    if (llvm::none_of(group.from, varies))
      continue;
    if (group.to.size() == 1 &&
        llvm::none_of(llvm::drop_begin(group.from), varies)) {
      int64_t outer = group.from[0];
      result[group.to[0]] = own[outer];
      if (group.from.size() == 1)
        continue;
      int64_t joined = to[group.to[0]].constant() / from[outer].constant();
      if (own[outer] != from[outer] || (block != 1 && block != joined))
        return {};
      block = joined;
      continue;
    }
    for (int64_t axis : group.from) {
      if (varies(axis) && own[axis] != from[axis])
        return {};
      own[axis] = from[axis];
    }
    for (int64_t axis : group.to)
      result[axis] = to[axis];
  }
  if (product(own) != product(result))
    return {};
  return builder.reshape(builder.broadcast(parameter, own), result);
}

std::optional<QuantizedWeights> traceWeights(GraphBuilder &builder,
                                             Value weights) {
  Operation *op = weights.getDefiningOp();
  if (!op || !isStatic(shapeOf(weights)))
    return std::nullopt;
  if (std::optional<Conversion> conversion = dequantizing(weights)) {
    if (!llvm::all_of(op->getOperands(), isConstant))
      return std::nullopt;
    return QuantizedWeights{*conversion};
  }
  // A product in half precision may be more precise than the model says.
  if (auto map = dyn_cast<MapOp>(op);
      map && Conversion::isJust<arith::TruncFOp>(map) &&
      shapeOf(map.getOperand(0)) == shapeOf(weights))
    return traceWeights(builder, map.getOperand(0));

  auto view = dyn_cast<ViewOp>(op);
  if (view ? view.getFill() || !isStatic(view.getStarts())
           : !isa<ReshapeOp>(op))
    return std::nullopt;
  std::optional<QuantizedWeights> found =
      traceWeights(builder, op->getOperand(0));
  if (!found)
    return std::nullopt;
  for (Value *parameter : {&found->scale, &found->zero}) {
    *parameter =
        view ? follow(builder, view, *parameter, found->block)
             : follow(builder, cast<ReshapeOp>(op), *parameter, found->block);
    if (!*parameter)
      return std::nullopt;
  }
  found->source = view ? builder.view(found->source, GraphBuilder::axesOf(view))
                       : builder.reshape(found->source, shapeOf(weights));
  return found;
}

} // namespace fusec
