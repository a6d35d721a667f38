// The generic lowering of scatter, scan and sort: one line of the result.
#include "Kernel.h"

#include "fusec/Graph/Dispatch.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace fusec::codegen {
namespace {

class LineEmitter {
public:
  LineEmitter(const Kernel &kernel, size_t axis, const Position &line)
      : kernel(kernel), e(kernel.e), axis(axis), line(line),
        source(kernel.operand(0)), result(kernel.result()),
        element(elementOf(kernel.anchor->getOperand(0))),
        length(lengthOf(kernel.anchor->getOperand(0))) {}

  void emit(ScatterOp op) {
    if (!kernel.op.getUpdates())
      e.loop(0, length,
             [&](Index i) { result.store(source.load(at(i)), at(i)); });
    e.loop(0, lengthOf(op.getUpdates()), [&](Index i) {
      Index index = e.index(kernel.operand(1).load({at(i).coordinates, {}}));
      Index valid = kernel.resolve(index, length);
      e.when(valid, [&] {
        Value value = kernel.operand(2).load(at(i));
        if (std::optional<Combiner> combiner = op.getCombiner()) {
          Value old = load(result, index);
          value = reduceStep(e, *combiner, element, old, widened(value));
        }
        result.store(value, at(index));
      });
    });
  }

  void emit(ScanOp op) {
    e.loop(0, length, 1,
           {identity(e, op.getCombiner(), element, line.lanes.width)},
           [&](Index i, const Values &sums) {
             Value sum = reduceStep(e, op.getCombiner(), element, sums[0],
                                    load(source, i));
             result.store(sum, at(i));
             return Values{sum};
           });
  }

  /// Heapsort, which needs no memory but the result. The heap holds the best
  /// positions so far, with the worst of them at its root.
  void emit(SortOp op) {
    descending = op.getDescending();
    Index count = lengthOf(op.getResult());
    e.loop(0, count, [&](Index i) {
      Index slot = count - 1 - i;
      sink(slot, slot, count);
    });
    e.loop(count, length, [&](Index position) {
      e.when(precedes(position, held(0)), [&] { sink(position, 0, count); });
    });
    e.loop(1, count, [&](Index i) {
      Index last = count - i, displaced = held(last);
      hold(last, held(0));
      sink(displaced, 0, last);
    });
  }

private:
  /// Puts `position` at or below `slot` in a heap of `size`.
  void sink(Index position, Index slot, Index size) {
    Index place = untilUnchanged(slot, [&](Index parent) {
      Value stays = e.value(parent);
      return e.index(e.choose(
          parent < size / 2,
          [&] {
            Index left = parent * 2 + 1, right = min(left + 1, size - 1);
            Index first = held(left);
            Index child = select(precedes(first, held(right)), right, left);
            Index worst = held(child);
            hold(parent, worst);
            return e.value(select(precedes(position, worst), child, parent));
          },
          stays));
    });
    hold(place, position);
  }

  Index untilUnchanged(Index start, function_ref<Index(Index)> step) {
    auto loop = scf::WhileOp::create(
        e, e.indexType(), e.value(start),
        [&](OpBuilder &, Location, ValueRange current) {
          Value next = e.value(step(e.index(current[0])));
          Value moved = arith::CmpIOp::create(e, arith::CmpIPredicate::ne, next,
                                              current[0]);
          scf::ConditionOp::create(e, moved, next);
        },
        [&](OpBuilder &, Location, ValueRange next) {
          scf::YieldOp::create(e, next);
        });
    return e.index(loop.getResult(0));
  }

  /// Whether position `i` of the source sorts before position `j`.
  Index precedes(Index i, Index j) {
    Value a = load(source, descending ? j : i);
    Value b = load(source, descending ? i : j);
    Index before = less(a, b), after = less(b, a);
    Index earlier = i < j;
    return max(before, earlier & (after < 1));
  }

  Index less(Value a, Value b) {
    Value test;
    if (isa<FloatType>(element)) {
      Value below = arith::CmpFOp::create(e, arith::CmpFPredicate::ULT, a, b);
      test = arith::AndIOp::create(
          e, below, arith::CmpFOp::create(e, arith::CmpFPredicate::ORD, a, a));
    } else {
      bool isUnsigned = element.isUnsignedInteger() || element.isInteger(1);
      test = arith::CmpIOp::create(
          e, isUnsigned ? arith::CmpIPredicate::ult : arith::CmpIPredicate::slt,
          a, b);
    }
    return e.index(arith::ExtUIOp::create(e, e.indexType(), test));
  }

  Index held(Index slot) { return e.index(result.load(at(slot))); }
  void hold(Index slot, Index position) {
    result.store(e.value(position, e.getI64Type()), at(slot));
  }

  Position at(Index i) const {
    Position position = line;
    position.coordinates[axis] = i;
    return position;
  }
  Index lengthOf(Value tensor) { return e.index(shapeOf(tensor)[axis]); }
  Value widened(Value value) {
    return e.convert(value, widen(scalarType(element)));
  }
  Value load(const Access &tensor, Index i) {
    return widened(tensor.load(at(i)));
  }

  const Kernel &kernel;
  Emitter &e;
  size_t axis;
  const Position &line;
  const Access &source, &result;
  Type element;
  Index length;
  bool descending = false;
};

} // namespace

void emitLine(const Kernel &kernel, size_t axis, const Position &line) {
  LineEmitter emitter(kernel, axis, line);
  AllOps::dispatch(kernel.anchor, [&](auto op) -> decltype(emitter.emit(op)) {
    emitter.emit(op);
  });
}

} // namespace fusec::codegen
