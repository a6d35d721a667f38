// Random numbers. Each is a hash of its position under a key, so it is the same
// whichever thread or device computes it.
#include "Extents.h"
#include "Reductions.h"

#include <bit>
#include <numbers>

namespace fusec::importer {
namespace {

Scalar shiftLeft(Scalar x, int bits) { return x.apply<arith::ShLIOp>(bits); }
Scalar shiftRight(Scalar x, int bits) { return x.apply<arith::ShRUIOp>(bits); }

/// 64 bits, in halves that fit the lanes of any processor.
struct Bits {
  /// From an i64.
  static Bits of(Scalar wide) {
    Type half = IntegerType::get(wide.type().getContext(), 32);
    return {wide.to(half), shiftRight(wide, 32).to(half)};
  }
  Scalar wide() const {
    Type type = IntegerType::get(low.type().getContext(), 64);
    return shiftLeft(high.to(type), 32) | (low.to(type) & UINT32_MAX);
  }

  Scalar low, high;
};

/// Threefry-2x32-20, from Salmon et al., "Parallel random numbers: as easy as
/// 1, 2, 3" (2011). It needs no multiplication.
Bits threefry(Bits key, Bits counter) {
  constexpr int Rotations[] = {13, 15, 26, 6, 17, 29, 16, 24}, Rounds = 20;
  Scalar keys[] = {key.low, key.high, key.low ^ key.high ^ 0x1BD11BDA};
  Scalar a = counter.low + keys[0], b = counter.high + keys[1];
  for (int round = 1; round <= Rounds; ++round) {
    int turn = Rotations[(round - 1) % 8];
    a = a + b;
    b = (shiftLeft(b, turn) | shiftRight(b, 32 - turn)) ^ a;
    if (int injection = round / 4; round % 4 == 0) {
      a = a + keys[injection % 3];
      b = b + (keys[(injection + 1) % 3] + injection);
    }
  }
  return {a, b};
}

/// An i64 scalar that differs for each node, run, and iteration of a loop.
Value keyOf(Node &n) {
  auto seed = n.call.type == "Dropout"
                  ? uint32_t(n.integer("seed", 0))
                  : std::bit_cast<uint32_t>(float(n.real("seed", 0)));
  // No other node has the same outputs.
  Slot identity = *llvm::max_element(n.call.outputs);
  Shape stream = randomStream(n);
  return n.generate({}, [&] {
    Bits key = Bits::of(n.extent(identity << 32 | seed));
    for (Dim part : stream)
      key = threefry(key, Bits::of(n.extent(part)));
    return key.wide();
  });
}

/// A tensor of what `draw` makes of each element's bits.
Value random(Node &n, ArrayRef<Dim> shape, function_ref<Scalar(Bits)> draw) {
  return n.generate(shape, keyOf(n), [&](ArrayRef<Scalar> key) {
    Scalar position = n.extent(0);
    for (auto [axis, extent] : llvm::enumerate(shape))
      position = position * n.extent(extent) + n.index(int64_t(axis));
    return draw(threefry(Bits::of(key[0]), Bits::of(position)));
  });
}

/// The first `count` bits of an integer, as a number from 0 to below 1.
Scalar fraction(Scalar word, int count, Type real) {
  int width = int(word.type().getIntOrFloatBitWidth());
  return shiftRight(word, width - count).to(real) * std::ldexp(1.0, -count);
}

/// Takes only the bits that `element` holds, so that none rounds up to 1.
Scalar uniform(Bits bits, Type element) {
  int count = int(cast<FloatType>(element).getFPMantissaWidth());
  return fraction(element.isF64() ? bits.wide() : bits.high, count,
                  widen(element));
}

/// By Box and Muller's formula.
Scalar normal(Bits bits, Type real) {
  Scalar radius = sqrt(-2 * log(fraction(bits.high, 31, real) + 0x1p-32));
  return radius * cos(fraction(bits.low, 31, real) * (2 * std::numbers::pi));
}

/// The shape and the type come from the attributes, or else from the input.
template <Scalar (*Draw)(Node &, Bits, Type)> Results distribution(Node &n) {
  Value like = n["input"];
  Type element = n.type("dtype", like ? elementOf(like) : n.getF32Type());
  if (!element.isFloat())
    fail("its result is {}, but must be of float type", element);
  Shape shape = like ? shapeOf(like) : n.dims("shape");
  checkSize(shape, element);
  return random(n, shape,
                [&](Bits bits) { return Draw(n, bits, element).to(element); });
}

Scalar drawUniform(Node &n, Bits bits, Type element) {
  double low = n.real("low", 0), high = n.real("high", 1);
  return uniform(bits, element) * (high - low) + low;
}

Scalar drawNormal(Node &n, Bits bits, Type element) {
  return normal(bits, widen(element)) * n.real("scale", 1) + n.real("mean", 0);
}

/// From 0 to below 1, in the type of `x` or in f32.
Value uniformLike(Node &n, Value x) {
  return random(n, shapeOf(x),
                [&](Bits bits) { return uniform(bits, widen(elementOf(x))); });
}

Results bernoulli(Node &n) {
  Value chances = n["input"];
  Type element = n.type("dtype", elementOf(chances));
  return n.apply({uniformLike(n, chances), chances}, [&](Scalar u, Scalar p) {
    return (u < p.widened()).to(element);
  });
}

/// A sample is the number of classes whose running total it has passed.
Results multinomial(Node &n) {
  n.requireRank("input", 2, 2);
  Type real = n.getF64Type(), element = n.type("dtype", n.getI32Type());
  if (element != n.getI32Type() && element != n.getI64Type())
    fail("dtype is {}, but must be int32 or int64", element);
  Value logits = n.convert(n["input"], real);
  Dim batch = shapeOf(logits)[0], classes = shapeOf(logits)[1];
  n.requireAtMost(1, classes, "input {} has no classes", logits);
  Value weights = n.apply({logits, maxOf(n, logits, 1)},
                          [](Scalar x, Scalar peak) { return exp(x - peak); });
  Value totals = withUnitAxis(n, n.scan(Combiner::Add, weights, 1), 1);
  Shape shape = {batch, positiveInteger(n, "sample_size", 1)};
  Value draws =
      random(n, shape, [&](Bits bits) { return uniform(bits, real); });
  Value passed = n.apply({withUnitAxis(n, draws, 2), totals,
                          sliceAlong(n, totals, 2, classes - 1, 1)},
                         [&](Scalar u, Scalar total, Scalar all) {
                           return (total <= u * all).to(element);
                         });
  return n.reshape(sumOf(n, passed, 2), shape);
}

Results dropout(Node &n) {
  n.ignore({"is_test", "seed", "ratio"});
  Value data = n["data"];
  Type real = widen(elementOf(data));
  Value ratio = n.scalar(0, real);
  if (n["training_mode"] &&
      knownValue(n, scalarInput(n, "training_mode")) != Dim(0))
    ratio = n.apply(
        {scalarInput(n, "training_mode"),
         n["ratio"] ? scalarInput(n, "ratio") : n.scalar(0.5, real)},
        [&](Scalar trains, Scalar r) { return select(trains, r.to(real), 0); });
  if (HostTensor known = n.constantOf(ratio)) {
    double value = known.values<double>()[0];
    Type mask = n.opset() < 10 ? elementOf(data) : n.getI1Type();
    if (value == 0)
      return {data, filled(n, shapeOf(data), 1, mask)};
    if (!(value > 0 && value < 1))
      fail("its ratio must be from 0 to below 1");
  }
  Value kept = n.apply({uniformLike(n, data), ratio}, std::greater_equal());
  return {n.apply({data, kept, ratio},
                  [](Scalar x, Scalar keep, Scalar r) {
                    return select(keep, x.widened() / (1 - r), 0).to(x.type());
                  }),
          kept};
}

constexpr Operator Table[] = {
    {"Bernoulli", "float input", bernoulli},
    {"Dropout", "float data, float ratio?, bool training_mode?", dropout},
    {"Multinomial", "float input", multinomial},
    {"RandomNormal", "", distribution<drawNormal>},
    {"RandomNormalLike", "any input", distribution<drawNormal>},
    {"RandomUniform", "", distribution<drawUniform>},
    {"RandomUniformLike", "any input", distribution<drawUniform>},
};

} // namespace

ArrayRef<Operator> randomOperators() { return Table; }

} // namespace fusec::importer
