#include "Sort.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace fusec::codegen {

using Test = arith::CmpIPredicate;

static Index lengthOf(const Kernel &kernel, Value tensor) {
  return kernel.e.index(shapeOf(tensor)[cast<SortOp>(kernel.anchor).getAxis()]);
}

LineSorter::LineSorter(const Kernel &kernel, const Position &line,
                       int64_t lanes)
    : length(lengthOf(kernel, kernel.anchor->getOperand(0))),
      count(lengthOf(kernel, kernel.anchor->getResult(0))), kernel(kernel),
      e(kernel.e), op(cast<SortOp>(kernel.anchor)), line(line), lanes(lanes) {}

void LineSorter::sortInPlace() {
  elementOf(op.getSource()).isInteger(1) ? listFlags() : sortByHeap();
}

Value LineSorter::keyAt(Index i, Lanes active) const {
  Type element = elementOf(op.getSource());
  Value key = e.convert(kernel.operand(0).load(at(i, active)),
                        widen(scalarType(element)));
  unsigned bits = widen(element).getIntOrFloatBitWidth();
  Type integer = e.getIntegerType(bits);
  auto number = [&](const APInt &value) {
    return e.constant(e.getIntegerAttr(integer, value), active.width);
  };
  Value ones = number(APInt::getAllOnes(bits)),
        sign = number(APInt::getSignMask(bits));
  if (element.isFloat()) {
    // Adding zero makes both zeros one. Negative numbers count backwards.
    Value real = e.add(key, e.zero(widen(element), active.width));
    key = arith::BitcastOp::create(e, ones.getType(), real);
    Value flips = arith::OrIOp::create(
        e, arith::ShRSIOp::create(e, key, number(APInt(bits, bits - 1))), sign);
    key = arith::SelectOp::create(
        e, arith::CmpFOp::create(e, arith::CmpFPredicate::UNO, real, real),
        ones, arith::XOrIOp::create(e, key, flips));
  } else if (!element.isUnsignedInteger() && bits > 1) {
    key = arith::XOrIOp::create(e, key, sign);
  }
  return op.getDescending() ? Value(arith::XOrIOp::create(e, key, ones)) : key;
}

/// There are two keys, so two passes list their positions in order.
void LineSorter::listFlags() {
  e.loop(0, 2, 1, {e.value(0)}, [&](Index pass, const Values &listed) {
    auto isWanted = [&](Value keys) -> Value {
      return arith::CmpIOp::create(e, Test::eq, keys,
                                   e.splat(e.condition(pass), widthOf(keys)));
    };
    auto append = [&](Index position, Index slot) {
      e.when(slot < count, [&] { hold(slot, position); });
      return slot + 1;
    };
    Index first = select(e.index(listed[0]) < count, 0, length);
    return Values{
        e.value(forEachPassing(first, e.index(listed[0]), isWanted, append))};
  });
}

/// The heap holds the best positions so far, with the worst of them at its
/// root.
void LineSorter::sortByHeap() {
  e.loop(0, count, [&](Index i) {
    Index slot = count - 1 - i;
    sink(slot, slot, count);
  });
  auto beatsRoot = [&](Value keys) -> Value {
    return arith::CmpIOp::create(e, Test::ult, keys,
                                 e.splat(keyAt(held(0)), widthOf(keys)));
  };
  forEachPassing(count, 0, beatsRoot, [&](Index position, Index unused) {
    e.when(precedes(position, held(0)), [&] { sink(position, 0, count); });
    return unused;
  });
  e.loop(1, count, [&](Index i) {
    Index last = count - i, displaced = held(last);
    hold(last, held(0));
    sink(displaced, 0, last);
  });
}

Index LineSorter::forEachPassing(Index first, Index state,
                                 function_ref<Value(Value)> test,
                                 function_ref<Index(Index, Index)> visit) {
  auto sweep = [&](Index begin, Index end, int64_t width) {
    Type word = e.getIntegerType(std::max<int64_t>(width, 32));
    auto look = [&](Index start, const Values &before) {
      Value mask = LLVM::BitcastOp::create(e, e.getIntegerType(width),
                                           test(keyAt(start, width)));
      mask = e.extend(mask, word, /*isUnsigned=*/true);
      Index passing =
          e.index(width > 1 ? math::CtPopOp::create(e, mask) : mask);
      return Values{e.loop(
          0, passing, 1, {before[0], mask}, [&](Index, const Values &now) {
            Index lane =
                width > 1
                    ? e.index(math::CountTrailingZerosOp::create(e, now[1]))
                    : 0;
            Value below = e.subtract(now[1], e.constant(e.getOneAttr(word)));
            return Values{e.value(visit(start + lane, e.index(now[0]))),
                          arith::AndIOp::create(e, now[1], below)};
          })[0]};
    };
    state = e.index(e.loop(begin, end, width, {e.value(state)}, look)[0]);
  };
  Index whole = length - (length - first) % lanes;
  sweep(first, whole, lanes);
  if (lanes > 1)
    sweep(whole, length, 1);
  return state;
}

void LineSorter::sink(Index position, Index slot, Index size) {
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

Index LineSorter::untilUnchanged(Index start, function_ref<Index(Index)> step) {
  auto loop = scf::WhileOp::create(
      e, e.indexType(), e.value(start),
      [&](OpBuilder &, Location, ValueRange current) {
        Value next = e.value(step(e.index(current[0])));
        Value moved = arith::CmpIOp::create(e, Test::ne, next, current[0]);
        scf::ConditionOp::create(e, moved, next);
      },
      [&](OpBuilder &, Location, ValueRange next) {
        scf::YieldOp::create(e, next);
      });
  return e.index(loop.getResult(0));
}

Index LineSorter::precedes(Index i, Index j) {
  Value a = keyAt(i), b = keyAt(j);
  auto holds = [&](Test test) {
    return e.holds(arith::CmpIOp::create(e, test, a, b));
  };
  Index before = holds(Test::ult), equal = holds(Test::eq);
  return before + (equal & (i < j));
}

Index LineSorter::held(Index slot) const {
  return e.index(kernel.result().load(at(slot)));
}

void LineSorter::hold(Index slot, Index position) const {
  kernel.result().store(e.value(position, e.getI64Type()), at(slot));
}

Position LineSorter::at(Index i, Lanes active) const {
  Position position{line.coordinates, active,
                    line.coordinates.size() - 1 - op.getAxis()};
  position.coordinates[op.getAxis()] = i;
  return position;
}

} // namespace fusec::codegen
