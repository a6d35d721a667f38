#include "Fourier.h"

#include <numbers>

namespace fusec::codegen {

static Value times(Emitter &e, Value a, Value b) {
  return arith::MulFOp::create(e, a, b);
}

static Complex conjugate(Emitter &e, Complex z) {
  return {z.real, arith::NegFOp::create(e, z.imaginary)};
}

Complex rootOfUnity(Emitter &e, Value power, Value order, bool inverse,
                    Type type) {
  // Whole quarter turns are taken off first, so that those are exact.
  auto whole = [&](int64_t value) {
    return e.constant(e.getI64IntegerAttr(value));
  };
  auto real = [&](Value integer) -> Value {
    return arith::SIToFPOp::create(e, e.getF64Type(), integer);
  };
  Value scaled = arith::ShLIOp::create(e, power, whole(2));
  Value quarters = arith::DivUIOp::create(e, scaled, order);
  Value rest = real(arith::RemUIOp::create(e, scaled, order));
  Value angle = times(e, arith::DivFOp::create(e, rest, real(order)),
                      e.constant(e.getF64FloatAttr(std::numbers::pi / 2)));
  Complex z{e.convert(math::CosOp::create(e, angle), type),
            e.convert(math::SinOp::create(e, angle), type)};
  auto turnIf = [&](int64_t bit, Complex turned) {
    Value isSet = arith::CmpIOp::create(
        e, arith::CmpIPredicate::ne,
        arith::AndIOp::create(e, quarters, whole(bit)), whole(0));
    z = {arith::SelectOp::create(e, isSet, turned.real, z.real),
         arith::SelectOp::create(e, isSet, turned.imaginary, z.imaginary)};
  };
  turnIf(1, {arith::NegFOp::create(e, z.imaginary), z.real});
  turnIf(2, {arith::NegFOp::create(e, z.real),
             arith::NegFOp::create(e, z.imaginary)});
  return inverse ? z : conjugate(e, z);
}

Complex multiply(Emitter &e, Complex a, Complex b) {
  Value both = arith::NegFOp::create(e, times(e, a.imaginary, b.imaginary));
  return {e.multiplyAdd(a.real, b.real, both),
          e.multiplyAdd(a.real, b.imaginary, times(e, a.imaginary, b.real))};
}

Complex tilt(Emitter &e, FourierOp op, Index k, Complex z) {
  if (!op.getTilts())
    return z;
  Value factor = e.constant(e.getFloatAttr(elementOf(op), FourierOp::Tilt),
                            widthOf(z.real));
  Index isReal = min(k, 2 * k ^ e.index(op.getLength())) < 1;
  return {
      z.real,
      e.choose(isReal, [&] { return times(e, z.real, factor); }, z.imaginary)};
}

Complex loadSample(const Kernel &kernel, Position at) {
  Emitter &e = kernel.e;
  Value source = kernel.anchor->getOperand(0);
  auto part = [&](int64_t number) {
    IRMapping values;
    at.coordinates.back() = number;
    return kernel.fetch(source, at, values);
  };
  Value real = part(0);
  return {real,
          e.choose(
              1 < e.index(shapeOf(source).back()), [&] { return part(1); },
              e.zero(elementOf(source), at.lanes.width))};
}

/// At least the size of the butterflies.
static Dim mostSizeFor(Dim length) {
  if (!length.isConstant())
    return 4 * length;
  int64_t n = length.constant();
  return llvm::isPowerOf2_64(n) ? n : int64_t(llvm::PowerOf2Ceil(2 * n - 1));
}

Dim FourierEmitter::scratchBytes(FourierOp op, Dim length, int64_t lanes) {
  constexpr int64_t Tables = 2;
  return roundUp(2 * mostSizeFor(length) * (Tables + lanes) *
                     byteWidth(elementOf(op)),
                 Cpu::CacheLineBytes);
}

Shape FourierEmitter::passesFor(FourierOp op) {
  Dim size = mostSizeFor(op.getLength());
  bool mayChirp = size != op.getLength();
  Shape passes(mayChirp ? 7 : 3, 1);
  for (int64_t half = 1; half <= INT32_MAX && !provablyAtMost(size, half);
       half *= 2)
    passes.append(mayChirp ? 3 : 1, min(max(size - half, 0), 1));
  return passes;
}

FourierEmitter::FourierEmitter(const Kernel &kernel, Pointer scratch,
                               ForEach each)
    : kernel(kernel), e(kernel.e), op(cast<FourierOp>(kernel.anchor)),
      type(elementOf(op)), forEach(std::move(each)),
      length(e.index(op.getLength())) {
  if (length.isConstant()) {
    size = e.index(mostSizeFor(op.getLength()));
    stages = llvm::Log2_64(size.constant());
    isChirped = length < size;
  } else {
    auto doublings = [&](Index least) {
      Value zeros = math::CountLeadingZerosOp::create(e, e.value(least - 1));
      return e.indexType().getIntOrFloatBitWidth() - e.index(zeros);
    };
    isChirped = length < (1 << doublings(length));
    stages = doublings(select(isChirped, 2 * length - 1, length));
    size = 1 << stages;
  }
  // The chirp is at most half the size.
  roots = {scratch.as(type)};
  chirp = {roots.first + size};
  response = {chirp.first + size};
  work = response.first + 2 * size;

  auto wide = [&](Index index) { return e.value(index, e.getI64Type()); };
  forEach(ceilDiv(size / 2, 2), [&](Index j) {
    Complex root = rootOfUnity(e, wide(j), wide(size), op.getInverse(), type);
    Complex turned = conjugate(e, {root.imaginary, root.real});
    e.when(2 < size, [&] {
      store(op.getInverse()
                ? Complex{arith::NegFOp::create(e, root.imaginary), root.real}
                : turned,
            roots, j + size / 4);
    });
    store(root, roots, j);
  });
  e.when(isChirped, [&] {
    Value zero = e.zero(type, 1);
    forEach(size, [&](Index j) { store({zero, zero}, response, j); });
    Value share =
        arith::DivFOp::create(e, e.constant(e.getOneAttr(type)),
                              arith::SIToFPOp::create(e, type, e.value(size)));
    forEach(length, [&](Index j) {
      Value order = wide(2 * length),
            square = arith::MulIOp::create(e, wide(j), wide(j));
      Complex c = rootOfUnity(e, arith::RemUIOp::create(e, square, order),
                              order, op.getInverse(), type);
      store(c, chirp, j);
      c = conjugate(e, {times(e, c.real, share), times(e, c.imaginary, share)});
      store(c, response, j);
      store(c, response, (size - j) % size);
    });
    runButterflies(response, /*backwards=*/false);
  });
}

void FourierEmitter::transform(Position signals) {
  int64_t lanes = signals.lanes.width;
  Array array{work, lanes};
  auto timesChirp = [&](Complex z, Index j) {
    auto chirped = [&] {
      Complex product = multiply(e, z, load(chirp, j, lanes));
      return Values{product.real, product.imaginary};
    };
    Values parts = e.choose(isChirped, chirped, {z.real, z.imaginary});
    return Complex{parts[0], parts[1]};
  };
  forEach(length, [&](Index j) {
    signals.coordinates.end()[-2] = j;
    store(timesChirp(loadSample(kernel, signals), j), array, j);
  });
  e.when(isChirped, [&] {
    Value zero = e.zero(type, lanes);
    forEach(size - length,
            [&](Index j) { store({zero, zero}, array, length + j); });
  });
  runButterflies(array, /*backwards=*/false);
  e.when(isChirped, [&] {
    forEach(size, [&](Index j) {
      store(multiply(e, load(array, j, lanes), load(response, j, lanes)), array,
            j);
    });
    runButterflies(array, /*backwards=*/true);
  });
  forEach(e.index(kernel.domain.end()[-2]), [&](Index k) {
    // In two steps, since there may be no stages.
    Index reversed = e.index(LLVM::BitReverseOp::create(e, e.value(k))) >> 1;
    reversed = reversed >> (e.indexType().getIntOrFloatBitWidth() - 1 - stages);
    Complex z =
        timesChirp(load(array, select(isChirped, k, reversed), lanes), k);
    z = tilt(e, op, k, z);
    signals.coordinates.end()[-2] = k;
    signals.coordinates.back() = 0;
    kernel.finish(signals, z.real);
    signals.coordinates.back() = 1;
    e.when(1 < e.index(kernel.domain.back()),
           [&] { kernel.finish(signals, z.imaginary); });
  });
}

void FourierEmitter::runButterflies(const Array &array, bool backwards) {
  e.loop(0, stages, [&](Index stage) {
    Index level = backwards ? stage : stages - 1 - stage, half = 1 << level;
    forEach(size / 2, [&](Index number) {
      Index j = number - (number >> level << level), low = 2 * number - j;
      Complex root = load(roots, j << (stages - 1 - level), array.lanes);
      Complex a = load(array, low, array.lanes),
              b = load(array, low + half, array.lanes);
      if (backwards)
        b = multiply(e, b, conjugate(e, root));
      store({e.add(a.real, b.real), e.add(a.imaginary, b.imaginary)}, array,
            low);
      b = {e.subtract(a.real, b.real), e.subtract(a.imaginary, b.imaginary)};
      store(backwards ? b : multiply(e, b, root), array, low + half);
    });
  });
}

Complex FourierEmitter::load(const Array &array, Index at, int64_t lanes) {
  Pointer first = array.first + at * (2 * array.lanes);
  Index stride = array.lanes == lanes ? 1 : 0;
  Value real = e.load(first, lanes, stride);
  return {real, e.load(first + array.lanes, lanes, stride)};
}

void FourierEmitter::store(Complex value, const Array &array, Index at) {
  Pointer first = array.first + at * (2 * array.lanes);
  e.store(value.real, first, array.lanes);
  e.store(value.imaginary, first + array.lanes, array.lanes);
}

} // namespace fusec::codegen
