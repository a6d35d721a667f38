// The elements of a gather.
#include "Kernel.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace fusec::codegen {
namespace {

class GatherEmitter {
public:
  GatherEmitter(const Kernel &kernel, GatherOp op)
      : kernel(kernel), e(kernel.e), op(op),
        source(kernel.input(op.getSource())), extents(shapeOf(op.getSource())),
        element(scalarType(elementOf(op))) {}

  Value emit(const Position &at, Values indices) {
    auto [width, active, isAligned] = at.lanes;
    auto varies = [&](Value tensor) {
      return shapeOf(tensor)[at.laneAxis()] != 1;
    };
    if (width == 1 || llvm::none_of(op.getIndices(), varies))
      return loadTogether(at, laneOf(indices, 0));

    if (!active.is(width))
      for (Value &index : indices)
        index = arith::SelectOp::create(e, e.laneMask(width, 0, active), index,
                                        e.splat(e.lane(index, 0), width));
    if (e.cpu && !source.pixels && !isPacked())
      return loadScattered(at, indices);
    Values lanes;
    for (int64_t lane : llvm::seq(width)) {
      Position one{at.coordinates};
      Index &coordinate = one.coordinates[at.laneAxis()];
      coordinate = coordinate + min(lane, active - 1);
      lanes.push_back(loadTogether(one, laneOf(indices, lane)));
    }
    return e.vectorOf(lanes);
  }

private:
  bool isPacked() { return bool(op.getSource().getDefiningOp<UnpackOp>()); }

  Values laneOf(const Values &vectors, int64_t lane) {
    return llvm::map_to_vector<12>(
        vectors, [&](Value vector) { return e.lane(vector, lane); });
  }

  /// For lanes that all have these `indices`.
  Value loadTogether(const Position &at, ArrayRef<Value> indices) {
    Position from;
    Index valid = 1;
    for (auto [a, axis, extent] : llvm::enumerate(op.getAxes(), extents)) {
      Index &coordinate = from.coordinates.emplace_back();
      if (axis == GatherOp::Indexed) {
        coordinate = e.index(indices.consume_front());
        if (!op.getInRange())
          valid = valid & kernel.resolve(coordinate, e.index(extent));
        continue;
      }
      coordinate = at.coordinates[axis];
      if (size_t(axis) == at.laneAxis()) {
        from.lanes = at.lanes;
        from.trailing = extents.size() - 1 - a;
      }
    }
    Value value = e.choose(
        valid,
        [&] { return isPacked() ? loadPacked(from) : source.load(from); },
        e.zero(element, from.lanes.width));
    return from.lanes.width == 1 ? e.splat(value, at.lanes.width) : value;
  }

  /// The table's rows are the columns of packed weights.
  Value loadPacked(const Position &from) {
    int64_t width = kernel.op.getPacking().getWidth();
    Index row = from.coordinates[0];
    Indices place(source.strides.size() - 3);
    place.append({row / width, from.coordinates[1], row % width});
    return e.loadAs(element, source.at(place), from.lanes, width);
  }

  Value loadScattered(const Position &at, ArrayRef<Value> indices) {
    int64_t width = at.lanes.width;
    auto all = [&](Index index) { return e.splat(e.value(index), width); };
    Indices corner;
    Value offsets = all(0);
    Index hasElements = 1;
    for (auto [axis, extent, stride] :
         llvm::zip(op.getAxes(), extents, source.strides)) {
      Value steps;
      corner.push_back(axis == GatherOp::Indexed ? 0 : at.coordinates[axis]);
      if (axis == GatherOp::Indexed) {
        steps = indices.consume_front();
        if (!op.getInRange()) {
          steps = resolve(steps, all(e.index(extent)));
          hasElements = hasElements & (0 < e.index(extent));
        }
      } else if (size_t(axis) == at.laneAxis()) {
        steps = arith::MinSIOp::create(e, e.iota(e.indexType(), width),
                                       all(at.lanes.active - 1));
      }
      if (steps)
        offsets = e.multiplyAdd(steps, all(e.index(stride)), offsets);
    }
    auto load = [&] {
      // Padding and framing leave most neighbours together.
      Value first = e.lane(offsets, 0);
      Index areApart = any(arith::CmpIOp::create(
          e, arith::CmpIPredicate::ne, offsets,
          e.add(e.splat(first, width), e.iota(e.indexType(), width))));
      Pointer from = source.at(corner);
      Value together = e.choose(
          areApart < 1, [&] { return e.load(from + e.index(first), width); },
          e.zero(from.element, width));
      return e.convert(
          e.choose(
              areApart, [&] { return e.gather(from, offsets); }, together),
          element);
    };
    return e.choose(hasElements, load, e.zero(element, width));
  }

  Index any(Value mask) {
    Value found =
        vector::ReductionOp::create(e, vector::CombiningKind::OR, mask);
    return e.index(e.extend(found, e.indexType(), /*isUnsigned=*/true));
  }

  /// As Kernel::resolve, with 0 for the lanes that are out of range.
  Value resolve(Value indices, Value extents) {
    using Test = arith::CmpIPredicate;
    Value zero = e.zero(e.indexType(), widthOf(indices));
    indices = arith::SelectOp::create(
        e, arith::CmpIOp::create(e, Test::slt, indices, zero),
        e.add(indices, extents), indices);
    Value isOutside = arith::CmpIOp::create(e, Test::uge, indices, extents);
    kernel.failIf(any(isOutside));
    return arith::SelectOp::create(e, isOutside, zero, indices);
  }

  const Kernel &kernel;
  Emitter &e;
  GatherOp op;
  const Access &source;
  Shape extents;
  Type element;
};

} // namespace

Value emitGather(const Kernel &kernel, GatherOp op, const Position &position,
                 const Values &indices) {
  return GatherEmitter(kernel, op).emit(position, indices);
}

} // namespace fusec::codegen
