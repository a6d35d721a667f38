#include "Access.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace fusec::codegen {

Access::Access(Emitter &e, const Strided &layout, Value first)
    : Strided(layout), e(&e), base(e.pointer(first, stored) + e.index(offset)) {
}

Index Access::distance(ArrayRef<Index> coordinates) const {
  Index sum;
  for (auto [coordinate, stride] : llvm::zip(coordinates, strides))
    if (!coordinate.is(0))
      sum = sum + coordinate * e->index(stride);
  return sum;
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
  return bounds.empty() ? loadInside(position) : loadPadded(position);
}

Value Access::loadInside(const Position &position) const {
  if (pixels)
    return decode(position);
  Pointer from = locate(position);
  return e->loadAs(element, from, position.lanes, laneStride(position));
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
          Indices one = coordinates;
          one[axis] = one[axis] + lane;
          return loadInside({one, {}});
        },
        e->constant(fill));
    filled = lanes.width == 1
                 ? scalar
                 : vector::InsertOp::create(*e, scalar, filled, lane);
  }
  return filled;
}

void Access::store(Value value, const Position &position) const {
  if (pixels)
    return encode(value, position);
  value = e->convert(value, base.element);
  e->store(value, locate(position), position.lanes, laneStride(position));
}

} // namespace fusec::codegen
