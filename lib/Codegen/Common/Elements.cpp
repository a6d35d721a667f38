// The generic lowering of each anchor: one element of its result.
#include "Fourier.h"
#include "Row.h"

#include "fusec/Graph/Dispatch.h"

namespace fusec::codegen {
namespace {

class ElementEmitter {
public:
  ElementEmitter(const Kernel &kernel, Operation *anchor,
                 const Position &position, std::optional<Turns> turns)
      : kernel(kernel), e(kernel.e), anchor(anchor), turns(turns),
        at(position.coordinates), lanes(position.lanes),
        element(elementOf(anchor->getResult(0))),
        source(shapeOf(anchor->getOperand(0))) {}

  Value emit(FourierOp op) {
    Value length = e.value(e.index(op.getLength()), e.getI64Type());
    Value k = e.value(at.end()[-2], e.getI64Type());
    return fold(
        op.getLength(), start(Combiner::Add), [&](const Indices &j, Value sum) {
          Position sample{at};
          sample.coordinates.end()[-2] = j[0];
          Value power = arith::MulIOp::create(e, e.value(j[0], k.getType()), k);
          Complex root =
              rootOfUnity(e, power, length, op.getInverse(), element);
          Complex term = tilt(e, op, at.end()[-2],
                              multiply(e, loadSample(kernel, sample), root));
          return e.add(sum, arith::SelectOp::create(e, e.condition(at.back()),
                                                    term.imaginary, term.real));
        });
  }

  Value emit(WindowOp op) {
    return foldTaps(op.getWindow(), /*depth=*/1, start(op.getCombiner()),
                    [&](const Indices &, const Indices &from, Value sum) {
                      return combine(e, op.getCombiner(), element, sum,
                                     load(0, from));
                    });
  }

  Value emit(ConvOp op) {
    Shape weights = shapeOf(op.getWeights());
    Dim depth = weights.end()[-2];
    Index group =
        at.back() / (weights.back().constant() / int64_t(op.getGroups()));
    return foldTaps(op.getWindow(), depth, start(Combiner::Add),
                    [&](Indices tap, Indices from, Value sum) {
                      from.back() = group * depth.constant() + tap.back();
                      tap.push_back(at.back());
                      Value x = load(0, from);
                      return e.multiplyAdd(x, load(1, tap), sum);
                    });
  }

  Value emit(CorrelateOp op) {
    Shape pixels = shapeOf(op.getFactors());
    int64_t outputs = pixels.pop_back_val().constant();
    auto groups = int64_t(op.getGroups());
    Index channel =
        at.back() / (outputs / groups) * (source.back().constant() / groups) +
        at.end()[-2];
    return fold(pixels, start(Combiner::Add), [&](Indices pixel, Value sum) {
      Indices from{pixel[0]};
      Index meets = 1;
      for (auto [a, axis] : llvm::enumerate(op.getWindow())) {
        Index place = e.tapAt(axis, pixel[a + 1], at[a]);
        for (Index test : {0 <= place, place < e.index(source[a + 1])})
          meets = meets & test;
        from.push_back(place);
      }
      from.push_back(channel);
      pixel.push_back(at.back());
      return e.choose(
          meets,
          [&] {
            Value x = load(0, from);
            return e.multiplyAdd(x, load(1, pixel), sum);
          },
          sum);
    });
  }

  Value emit(ContractOp) {
    return fold(source.back(), start(Combiner::Add),
                [&](const Indices &k, Value sum) {
                  Indices lhs = at, rhs = at;
                  lhs.back() = rhs.end()[-2] = k[0];
                  Value x = e.splat(load(0, lhs, {}), lanes.width);
                  return e.multiplyAdd(x, load(1, rhs), sum);
                });
  }

  Value emit(ScaledContractOp op) {
    return fold(
        source.back(), start(Combiner::Add), [&](const Indices &k, Value sum) {
          Indices lhs = at, block{k[0] / int64_t(op.getBlock()), at.back()};
          lhs.back() = k[0];
          Value x = e.splat(load(0, lhs, {}), lanes.width),
                steps = load(1, {k[0], at.back()});
          steps = e.subtract(steps, load(3, block));
          return e.multiplyAdd(
              x, arith::MulFOp::create(e, steps, load(2, block)), sum);
        });
  }

private:
  using Step = function_ref<Value(const Indices &, Value)>;

  /// Carries `sum` through every position of `extents`, or those of its
  /// `turns`.
  Value fold(ArrayRef<Dim> extents, Value sum, Step step,
             const Indices &outer = {}) {
    if (extents.empty())
      return step(outer, sum);
    if (turns)
      return e.loop(turns->first, e.index(product(extents)), turns->step, {sum},
                    [&](Index k, const Values &sums) {
                      return Values{
                          step(delinearize(k, e.indices(extents)), sums[0])};
                    })[0];
    return e.loop(
        0, e.index(extents[0]), 1, {sum}, [&](Index k, const Values &sums) {
          Indices inner = outer;
          inner.push_back(k);
          return Values{fold(extents.drop_front(), sums[0], step, inner)};
        })[0];
  }

  /// Carries `initial` through `step(tap, source position, sum)` for each tap
  /// that meets an element of the source. A tap ends with one of `depth`
  /// channels.
  Value foldTaps(const Window &window, Dim depth, Value initial,
                 function_ref<Value(Indices, Indices, Value)> step) {
    Shape sizes;
    for (const WindowAxis &axis : window)
      sizes.push_back(axis.size);
    // A GPU would wait for each tap's loads in turn. So it takes a small window
    // with no loop or branch, and reads some other element for the padding.
    constexpr int64_t SmallWindow = 25;
    int64_t taps = product(sizes).constant();
    bool isStraight =
        !e.cpu && !turns && taps <= SmallWindow && keepsChannelsApart(anchor);
    // Otherwise one test of the edges serves all of a tap's channels.
    bool hasChannels = turns || isStraight;
    if (hasChannels)
      sizes.push_back(depth);
    auto addTap = [&](const Indices &tap, Value sum) -> Value {
      Indices from = at;
      Index meets = 1;
      for (auto [a, axis] : llvm::enumerate(window)) {
        Index spread = e.tapAt(axis, at[a + 1], tap[a]);
        from[a + 1] = max(spread, 0) / axis.spread;
        if (isStraight && axis.spread == 1 && !axis.isPadded())
          continue;
        for (Index test : {0 <= spread, max(spread, 0) % axis.spread < 1,
                           from[a + 1] < e.index(source[a + 1])})
          meets = meets & test;
        if (isStraight)
          from[a + 1] = min(from[a + 1], e.index(source[a + 1] - 1));
      }
      auto add = [&](const Indices &whole, Value sum) {
        return step(whole, from, sum);
      };
      auto addChannels = [&] {
        return hasChannels ? add(tap, sum) : fold(depth, sum, add, tap);
      };
      if (!isStraight)
        return e.choose(meets, addChannels, sum);
      Value added = addChannels();
      return arith::SelectOp::create(e, e.condition(meets), added, sum);
    };
    auto addAll = [&] {
      Value sum = initial;
      for (int64_t tap : llvm::seq(taps))
        sum = addTap(delinearize(tap, e.indices(sizes)), sum);
      return sum;
    };
    return isStraight ? e.choose(0 < e.index(product(source)), addAll, initial)
                      : fold(sizes, initial, addTap);
  }

  Value start(Combiner combiner) {
    return identity(e, combiner, element, lanes.width);
  }

  Value load(unsigned operand, const Indices &from) {
    return load(operand, from, lanes);
  }
  Value load(unsigned operand, const Indices &from, Lanes active) {
    const Access &input = kernel.input(anchor->getOperand(operand));
    Position position{from, active};
    if (input.pixels)
      return e.convert(input.load(position), kernel.sumType());
    Pointer first = input.locate(position);
    Index stride = input.laneStride(position);
    if (operand == 0 && isa<ProductOp>(anchor))
      return loadFactors(e, kernel.sumType(), first, kernel.zeroPoint(), active,
                         stride);
    return e.loadAs(kernel.sumType(), first, active, stride);
  }

  const Kernel &kernel;
  Emitter &e;
  Operation *anchor;
  std::optional<Turns> turns;
  const Indices &at;
  Lanes lanes;
  Type element;
  Shape source;
};

} // namespace

void emitEachElement(const Kernel &kernel,
                     function_ref<void(ArrayRef<Dim>, Visitor)> sweep) {
  if (isa_and_present<ReduceOp>(kernel.anchor))
    return sweep(kernel.domain,
                 [&](const Position &at) { Row(kernel, at).run(); });
  if (auto serial = dyn_cast_if_present<SerialOp>(kernel.anchor)) {
    Shape lines = kernel.domain;
    lines[serial.getAxis()] = 1;
    return sweep(lines, [&](const Position &at) {
      emitLine(kernel, serial.getAxis(), at);
    });
  }
  auto concat = dyn_cast_if_present<ConcatOp>(kernel.anchor);
  if (!concat)
    return sweep(kernel.domain, [&](const Position &at) {
      kernel.finish(at, kernel.anchor ? emitElement(kernel, kernel.anchor, at)
                                      : Value());
    });
  Emitter &e = kernel.e;
  Dim start;
  for (OpOperand &input : concat->getOpOperands()) {
    Shape shape = shapeOf(input.get());
    e.when(0 < e.index(shape[concat.getAxis()]), [&] {
      sweep(shape, [&](Position at) {
        Value value = kernel.operand(input.getOperandNumber()).load(at);
        Index &along = at.coordinates[concat.getAxis()];
        along = along + e.index(start);
        at.lanes.isAligned &= concat.getAxis() + 1 < shape.size() ||
                              isMultiple(start, at.lanes.width);
        kernel.finish(at, value);
      });
    });
    start = start + shape[concat.getAxis()];
  }
}

/// Only a query without a visible key has a `sum` of 0.
Value emitAverage(Emitter &e, AttendOp op, Value total, Value sum) {
  using Test = arith::CmpFPredicate;
  Value zero = e.zero(e.getF32Type(), widthOf(sum)),
        one = e.constant(e.getF32FloatAttr(1), widthOf(sum));
  Value mean =
      arith::MulFOp::create(e, total, arith::DivFOp::create(e, one, sum));
  if (op.getClearsNan() || op.getClearsHidden())
    mean = arith::SelectOp::create(
        e,
        arith::CmpFOp::create(e, op.getClearsNan() ? Test::UEQ : Test::OEQ, sum,
                              zero),
        zero, mean);
  Index hasKeys = 0 < e.index(shapeOf(op.getScores()).back());
  return arith::SelectOp::create(e, e.condition(hasKeys), mean, zero);
}

Value emitElement(const Kernel &kernel, Operation *anchor,
                  const Position &position, std::optional<Turns> turns) {
  ElementEmitter emitter(kernel, anchor, position, turns);
  Value element;
  AllOps::dispatch(anchor, [&](auto op) -> decltype(void(emitter.emit(op))) {
    element = emitter.emit(op);
  });
  return element;
}

} // namespace fusec::codegen
