#include "Access.h"

#include "Scalars.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace fusec::codegen {

Shape stridesOf(ArrayRef<Dim> shape) {
  Shape strides;
  for (auto [axis, extent] : llvm::enumerate(shape))
    strides.push_back(extent == 1 ? 0 : product(shape.drop_front(axis + 1)));
  return strides;
}

Access::Access(Emitter &e, Value address, Type tensor, Type stored)
    : e(&e), element(scalarType(getElementTypeOrSelf(tensor))),
      base(e.pointer(address, scalarType(stored))),
      strides(stridesOf(shapeOf(tensor))) {}

Access Access::viewed(ViewOp view) const {
  Access result = *this;
  result.fill = view.getFillAttr();
  Shape source = shapeOf(view.getSource());
  for (auto [axis, from, start, step, extent] :
       llvm::enumerate(view.getAxes(), view.getStarts(), view.getSteps(),
                       shapeOf(view.getResult()))) {
    int64_t moved = extent == 1 ? 0 : step;
    result.strides[axis] = strides[from] * moved;
    result.offset = result.offset + strides[from] * start;
    if (result.fill && !view.keepsAxis(int64_t(axis)))
      result.bounds.push_back({axis, start, moved, source[from]});
  }
  result.base = base + e->index(result.offset - offset);
  return result;
}

Access Access::unviewed(ViewOp view) const {
  Access result = *this;
  for (auto [stride, from, start] :
       llvm::zip(strides, view.getAxes(), view.getStarts())) {
    result.strides[from] = stride;
    result.offset = result.offset - start * stride;
  }
  result.base = base + e->index(result.offset - offset);
  return result;
}

Pointer Access::at(ArrayRef<Index> coordinates) const {
  Index distance;
  for (auto [coordinate, stride] : llvm::zip(coordinates, strides))
    if (!coordinate.is(0))
      distance = distance + coordinate * e->index(stride);
  return base + distance;
}

bool Access::alignsVectors(int64_t width) const {
  return strides.back() == 1 && isMultiple(offset, width) &&
         llvm::all_of(llvm::drop_end(strides),
                      [&](Dim stride) { return isMultiple(stride, width); });
}

Index Access::laneStride(const Position &position) const {
  return strides.empty() ? 0 : e->index(strides[position.laneAxis()]);
}

Pointer Access::locate(const Position &position) const {
  const auto &[coordinates, lanes, trailing] = position;
  Pointer first = at(coordinates);
  if (!lanes.isAligned || lanes.width == 1 || trailing || strides.back() != 1 ||
      !isMultiple(offset, lanes.width))
    return first;
  for (auto [coordinate, stride] :
       llvm::drop_end(llvm::zip(coordinates, strides)))
    if (!coordinate.is(0) && !isMultiple(stride, lanes.width))
      return first;
  return first.alignedTo(
      std::min(lanes.width * byteWidth(base.element), e->tensorAlignment));
}

Value Access::load(const Position &position) const {
  if (!bounds.empty())
    return loadPadded(position);
  Pointer from = locate(position);
  return convert(*e, e->load(from, position.lanes, laneStride(position)),
                 element);
}

Value Access::loadPadded(const Position &position) const {
  const auto &[coordinates, lanes, trailing] = position;
  size_t axis = position.laneAxis();
  const Bound *along = nullptr;
  auto exists = [&](const Bound &bound, Index coordinate) {
    Index at = e->index(bound.start) + coordinate * bound.step;
    Index above = 0 <= at;
    return above & (at < e->index(bound.extent));
  };
  Index inside = 1;
  for (const Bound &bound : bounds)
    if (bound.axis == axis)
      along = &bound;
    else
      inside = inside & exists(bound, coordinates[bound.axis]);

  Pointer from = at(coordinates);
  Value filled = e->constant(fill, lanes.width);
  if (lanes.width > 1 && strides[axis] == 1 && base.element == element) {
    Index first = 0, end = lanes.active;
    if (along) {
      first = 0 - e->index(along->start) - coordinates[axis];
      end = min(end, first + e->index(along->extent));
    }
    return e->loadBetween(from, lanes.width, first, end * inside, filled);
  }
  for (int64_t lane : llvm::seq(lanes.width)) {
    Index wanted = inside & (lane < lanes.active);
    if (along)
      wanted = wanted & exists(*along, coordinates[axis] + lane);
    Value scalar = e->choose(
        wanted,
        [&] {
          return convert(*e, e->load(from + lane * e->index(strides[axis])),
                         element);
        },
        e->constant(fill));
    filled = lanes.width == 1
                 ? scalar
                 : vector::InsertOp::create(*e, scalar, filled, lane);
  }
  return filled;
}

void Access::store(Value value, const Position &position) const {
  value = convert(*e, value, base.element);
  e->store(value, locate(position), position.lanes, laneStride(position));
}

bool Access::runsOn(size_t outer, size_t inner, Dim extent) const {
  return strides[outer] == strides[inner] * extent &&
         llvm::none_of(bounds, [&](const Bound &bound) {
           return bound.axis == outer || bound.axis == inner;
         });
}

} // namespace fusec::codegen
