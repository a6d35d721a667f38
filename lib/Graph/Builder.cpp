#include "fusec/Graph/Scalar.h"

namespace fusec {
namespace {

template <typename Range, typename Field>
auto column(const Range &rows, Field field) {
  return llvm::map_to_vector(rows, [&](const auto &row) { return row.*field; });
}

Shape padsOf(const Window &window) {
  Shape pads = column(window, &WindowAxis::before);
  pads.append(column(window, &WindowAxis::after));
  return pads;
}

Type windowedType(Value source, const Window &window, ArrayRef<Dim> extents,
                  Dim channels, Type element) {
  Shape shape = shapeOf(source);
  for (auto [index, axis] : llvm::enumerate(window))
    shape[index + 1] =
        extents.empty() ? axis.outputExtent(shape[index + 1]) : extents[index];
  shape.back() = channels;
  return tensorType(shape, element);
}

Type accumulatorOf(Value left, Value right) {
  Type wider = elementOf(
      byteWidth(elementOf(left)) < byteWidth(elementOf(right)) ? right : left);
  return wider.isInteger() && byteWidth(wider) < 4
             ? IntegerType::get(wider.getContext(), 32)
             : widen(wider);
}

} // namespace

Value GraphBuilder::constant(const HostTensor &value) {
  return ConstantOp::create(*this, value.type(), value.toAttribute());
}

Value GraphBuilder::map(ArrayRef<Dim> shape, Type element, ValueRange inputs,
                        MapBody body) {
  SmallVector<Value> raised;
  for (Value input : inputs)
    raised.push_back(raiseRank(input, int64_t(shape.size())));
  auto op = MapOp::create(*this, TypeRange{tensorType(shape, element)}, raised);
  InsertionGuard guard(*this);
  Block *block = createBlock(&op.getRegion());
  for (Value input : inputs)
    block->addArgument(scalarType(elementOf(input)), getLoc());
  YieldOp::create(*this, body(block->getArguments()));
  return op.getResult(0);
}

Value GraphBuilder::convert(Value source, Type element) {
  if (elementOf(source) == element)
    return source;
  // Narrowing what was only widened gives it back.
  if (auto op = source.getDefiningOp<MapOp>();
      op && op.getNumOperands() == 1 && llvm::hasNItems(op.getBody(), 2) &&
      op.getYielded()[0].getDefiningOp<arith::ExtFOp>() &&
      op.getOperand(0).getType() == tensorType(shapeOf(source), element))
    return op.getOperand(0);
  return map(shapeOf(source), element, source, [&](ValueRange x) {
    return Scalar(*this, x[0], elementOf(source)).to(element).value();
  });
}

SmallVector<ViewAxis> GraphBuilder::wholeAxes(Value source) {
  SmallVector<ViewAxis> axes;
  for (auto [axis, extent] : llvm::enumerate(shapeOf(source)))
    axes.push_back({int64_t(axis), extent});
  return axes;
}

SmallVector<ViewAxis> GraphBuilder::axesOf(ViewOp view) {
  SmallVector<ViewAxis> axes;
  for (auto [axis, extent, start, step] :
       llvm::zip(view.getAxes(), shapeOf(view.getResult()), view.getStarts(),
                 view.getSteps()))
    axes.push_back({axis, extent, start, step});
  return axes;
}

Value GraphBuilder::view(Value source, ArrayRef<ViewAxis> axes,
                         TypedAttr fill) {
  Shape from = shapeOf(source);
  auto isInside = [&](const ViewAxis &axis) {
    return llvm::all_of(
        ArrayRef{axis.start, axis.start + (axis.extent - 1) * axis.step},
        [&](Dim at) {
          return (axis.start == 0 && axis.step == 1 &&
                  axis.extent == from[axis.axis]) ||
                 (provablyAtMost(0, at) &&
                  provablyAtMost(at + 1, from[axis.axis]));
        });
  };
  if (fill && llvm::all_of(axes, isInside))
    fill = {};

  // Padding a slice must not uncover what the slice cut off.
  auto inner = source.getDefiningOp<ViewOp>();
  if (inner && (!fill || inner.isTranspose())) {
    SmallVector<ViewAxis> merged, first = axesOf(inner);
    for (const ViewAxis &axis : axes) {
      const ViewAxis &base = first[axis.axis];
      // A transpose may hold any step for an extent of 1.
      int64_t step = fill ? 1 : base.step;
      merged.push_back({base.axis, axis.extent, base.start + axis.start * step,
                        step * axis.step});
    }
    return view(inner.getSource(), merged, fill ? fill : inner.getFillAttr());
  }

  auto op = ViewOp::create(
      *this, tensorType(column(axes, &ViewAxis::extent), elementOf(source)),
      source, column(axes, &ViewAxis::axis), column(axes, &ViewAxis::start),
      column(axes, &ViewAxis::step), fill);
  if (!op.isTranspose() || !llvm::is_sorted(op.getAxes()))
    return op;
  op.erase();
  return source;
}

Value GraphBuilder::transpose(Value source, ArrayRef<int64_t> order) {
  Shape shape = shapeOf(source);
  return view(source, llvm::map_to_vector(order, [&](int64_t axis) {
                return ViewAxis{axis, shape[axis]};
              }));
}

Value GraphBuilder::broadcast(Value source, ArrayRef<Dim> shape) {
  source = raiseRank(source, int64_t(shape.size()));
  SmallVector<ViewAxis> axes = wholeAxes(source);
  for (auto [axis, extent] : llvm::zip(axes, shape))
    if (axis.extent != extent)
      axis = {axis.axis, extent, 0, 0};
  return view(source, axes);
}

Value GraphBuilder::reshape(Value source, ArrayRef<Dim> shape) {
  source = storageOf(source);
  Type type = tensorType(shape, elementOf(source));
  return type == source.getType() ? source
                                  : ReshapeOp::create(*this, type, source);
}

Value GraphBuilder::raiseRank(Value source, int64_t rank) {
  if (rankOf(source) == rank)
    return source;
  Shape shape = shapeOf(source);
  shape.insert(shape.begin(), rank - shape.size(), Dim(1));
  return reshape(source, shape);
}

Value GraphBuilder::concat(ValueRange inputs, int64_t axis) {
  if (inputs.size() == 1)
    return inputs[0];
  // A kernel has a loop nest and an argument for each input.
  constexpr size_t MostInputs = 64;
  if (inputs.size() > MostInputs) {
    SmallVector<Value> parts;
    for (size_t first = 0; first < inputs.size(); first += MostInputs)
      parts.push_back(
          concat(inputs.drop_front(first).take_front(MostInputs), axis));
    return concat(parts, axis);
  }
  Shape shape = shapeOf(inputs[0]);
  for (Value input : inputs.drop_front())
    shape[axis] = shape[axis] + shapeOf(input)[axis];
  return ConcatOp::create(*this, tensorType(shape, elementOf(inputs[0])),
                          inputs, axis);
}

Value GraphBuilder::gatherAt(Value source, ValueRange indices,
                             ArrayRef<int64_t> axes, IndexFacts facts) {
  Shape shape(rankOf(indices[0]), 1);
  for (Value index : indices)
    for (auto [extent, own] : llvm::zip(shape, shapeOf(index)))
      if (own != 1)
        extent = own;
  for (auto [axis, extent] : llvm::zip(axes, shapeOf(source)))
    if (axis != GatherOp::Indexed)
      shape[axis] = extent;
  return GatherOp::create(*this, tensorType(shape, elementOf(source)), source,
                          indices, axes, facts.inRange, facts.near);
}

Value GraphBuilder::gather(Value source, Value indices, int64_t axis,
                           IndexFacts facts) {
  Shape shape(rankOf(source) - 1, 1), picked = shapeOf(indices);
  shape.insert(shape.begin() + axis, picked.begin(), picked.end());
  auto axes = llvm::to_vector(llvm::seq(axis));
  axes.push_back(GatherOp::Indexed);
  llvm::append_range(axes,
                     llvm::seq(axis + rankOf(indices), std::ssize(shape)));
  return gatherAt(source, reshape(indices, shape), axes, facts);
}

Value GraphBuilder::scatter(std::optional<Combiner> combiner, Value source,
                            Value indices, Value updates, int64_t axis) {
  return ScatterOp::create(*this, source.getType(),
                           combiner ? CombinerAttr::get(getContext(), *combiner)
                                    : CombinerAttr(),
                           source, indices, updates, axis);
}

Value GraphBuilder::scan(Combiner combiner, Value source, int64_t axis) {
  return ScanOp::create(*this, source.getType(), combiner, source, axis);
}

Value GraphBuilder::sort(Value source, int64_t axis, Dim count,
                         bool descending) {
  Shape shape = shapeOf(source);
  shape[axis] = count;
  return SortOp::create(*this, tensorType(shape, getI64Type()), source, axis,
                        descending);
}

Value GraphBuilder::fourier(Value source, Dim count, Dim parts, bool inverse) {
  Shape shape = shapeOf(source);
  shape.end()[-2] = count;
  shape.back() = parts;
  return FourierOp::create(*this, tensorType(shape, elementOf(source)), source,
                           inverse);
}

Value GraphBuilder::reduce(Combiner combiner, Value source,
                           ArrayRef<int64_t> axes, int64_t block) {
  Shape shape = shapeOf(source);
  SmallVector<int64_t> sorted(axes);
  llvm::sort(sorted);
  for (int64_t axis : axes)
    shape[axis] = block && axis == sorted[0] ? ceilDiv(shape[axis], block) : 1;
  return ReduceOp::create(*this, tensorType(shape, elementOf(source)), combiner,
                          source, /*lengths=*/ValueRange(), sorted,
                          block ? getI64IntegerAttr(block) : nullptr,
                          /*accumulator=*/nullptr);
}

Value GraphBuilder::contract(Value lhs, Value rhs, Value zero) {
  Shape shape = shapeOf(lhs), other = shapeOf(rhs);
  for (auto [a, b] : llvm::drop_end(llvm::zip(shape, other), 2))
    if (a == 1)
      a = b;
  shape.back() = other.back();
  return ContractOp::create(*this, tensorType(shape, accumulatorOf(lhs, rhs)),
                            lhs, rhs, zero);
}

Value GraphBuilder::window(Combiner combiner, Value source,
                           const Window &window, ArrayRef<Dim> extents) {
  return WindowOp::create(
      *this,
      windowedType(source, window, extents, shapeOf(source).back(),
                   elementOf(source)),
      combiner, source, column(window, &WindowAxis::size),
      column(window, &WindowAxis::stride),
      column(window, &WindowAxis::dilation), padsOf(window));
}

Value GraphBuilder::conv(Value source, Value weights, const Window &window,
                         int64_t groups, ArrayRef<Dim> extents, Value zero) {
  return ConvOp::create(
      *this,
      windowedType(source, window, extents, shapeOf(weights).back(),
                   accumulatorOf(source, weights)),
      source, weights, zero, column(window, &WindowAxis::stride),
      column(window, &WindowAxis::dilation),
      column(window, &WindowAxis::spread), padsOf(window), groups);
}

Value GraphBuilder::correlate(Value source, Value factors, const Window &window,
                              int64_t groups) {
  Shape shape;
  for (const WindowAxis &axis : window)
    shape.push_back(axis.size);
  shape.append(
      {floorDiv(shapeOf(source).back(), groups), shapeOf(factors).back()});
  return CorrelateOp::create(
      *this, tensorType(shape, accumulatorOf(source, factors)), source, factors,
      column(window, &WindowAxis::stride),
      column(window, &WindowAxis::dilation), padsOf(window), groups);
}

} // namespace fusec
