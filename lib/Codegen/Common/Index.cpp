// Integer and address arithmetic.
#include "Emitter.h"

#include "fusec/Graph/Real.h"

namespace fusec::codegen {

template <typename Op> Index Index::apply(Index a, Index b, int64_t folded) {
  Emitter *e = a.emitter ? a.emitter : b.emitter;
  if (!e)
    return folded;
  Value lhs = e->value(a), rhs = e->value(b);
  return e->index(Op::create(*e, lhs, rhs));
}

Index operator+(Index a, Index b) {
  if (a.is(0) || b.is(0))
    return a.is(0) ? b : a;
  return Index::apply<arith::AddIOp>(a, b, a.number + b.number);
}

Index operator-(Index a, Index b) {
  if (b.isConstant())
    return a + -b.number;
  return Index::apply<arith::SubIOp>(a, b, 0);
}

Index operator*(Index a, Index b) {
  if (a.is(0) || b.is(1))
    return a;
  if (b.is(0) || a.is(1))
    return b;
  return Index::apply<arith::MulIOp>(a, b, a.number * b.number);
}

Index operator/(Index a, Index b) {
  if (a.is(0) || b.is(1))
    return a;
  return Index::apply<arith::DivUIOp>(a, b, b.number ? a.number / b.number : 0);
}

Index operator%(Index a, Index b) {
  if (a.is(0) || b.is(1))
    return 0;
  return Index::apply<arith::RemUIOp>(a, b, b.number ? a.number % b.number : 0);
}

Index operator<<(Index a, Index count) {
  return Index::apply<arith::ShLIOp>(a, count, a.number << count.number);
}

Index operator>>(Index a, Index count) {
  return Index::apply<arith::ShRUIOp>(
      a, count, int64_t(uint64_t(a.number) >> count.number));
}

Index min(Index a, Index b) {
  return Index::apply<arith::MinSIOp>(a, b, std::min(a.number, b.number));
}

Index max(Index a, Index b) {
  return Index::apply<arith::MaxSIOp>(a, b, std::max(a.number, b.number));
}

Index operator&(Index a, Index b) {
  if (a.isConstant() || b.isConstant())
    return a * b;
  return Index::apply<arith::AndIOp>(a, b, 0);
}

Index operator^(Index a, Index b) {
  return Index::apply<arith::XOrIOp>(a, b, a.number ^ b.number);
}

Index operator<(Index a, Index b) {
  Emitter *e = a.emitter ? a.emitter : b.emitter;
  if (!e)
    return a.number < b.number;
  Value lhs = e->value(a), rhs = e->value(b);
  return e->holds(
      arith::CmpIOp::create(*e, arith::CmpIPredicate::slt, lhs, rhs));
}

Index select(Index condition, Index a, Index b) {
  if (condition.isConstant())
    return condition.number ? a : b;
  if (a.isConstant() && b.is(a.number))
    return a;
  Emitter &e = *condition.emitter;
  Values operands{e.condition(condition), e.value(a), e.value(b)};
  return e.index(
      arith::SelectOp::create(e, operands[0], operands[1], operands[2]));
}

Index linearize(ArrayRef<Index> coordinates, ArrayRef<Index> extents) {
  Index position;
  for (auto [coordinate, extent] : llvm::zip(coordinates, extents))
    position = position * extent + coordinate;
  return position;
}

Indices delinearize(Index position, ArrayRef<Index> extents) {
  Indices coordinates(extents.size());
  // The outermost axis that is wider than 1 needs no remainder.
  size_t first = 0;
  while (first < extents.size() && extents[first].is(1))
    ++first;
  for (size_t axis = extents.size(); axis-- > first + 1;) {
    coordinates[axis] = position % extents[axis];
    position = position / extents[axis];
  }
  if (first < extents.size())
    coordinates[first] = position;
  return coordinates;
}

Pointer Pointer::operator+(Index elements) const {
  if (elements.is(0))
    return *this;
  Type stored = storedType(element);
  return {*emitter,
          LLVM::GEPOp::create(*emitter, address.getType(), stored, address,
                              ValueRange{emitter->value(elements)}),
          element};
}

Value Emitter::value(Index index) {
  return index.value ? index.value
                     : constant(getIntegerAttr(
                           indexType(),
                           APInt(64, index.number)
                               .trunc(indexType().getIntOrFloatBitWidth())));
}

Value Emitter::resize(Value integer, Type type) {
  if (integer.getType() == type)
    return integer;
  if (integer.getType().getIntOrFloatBitWidth() < type.getIntOrFloatBitWidth())
    return arith::ExtSIOp::create(*this, type, integer);
  return arith::TruncIOp::create(*this, type, integer);
}

Index Emitter::index(Value integer) {
  if (integer.getType() == indexType())
    return {*this, integer};
  if (integer.getType().isInteger(64)) {
    integer = arith::MinSIOp::create(*this, integer,
                                     constant(getI64IntegerAttr(INT32_MAX)));
    integer = arith::MaxSIOp::create(*this, integer,
                                     constant(getI64IntegerAttr(INT32_MIN)));
  }
  return {*this, resize(integer, indexType())};
}

void Emitter::receiveExtents(Shape &extents) { received = &extents; }

Value Emitter::condition(Index zeroOrOne) {
  if (zeroOrOne.value)
    if (auto widened = zeroOrOne.value.getDefiningOp<arith::ExtUIOp>())
      return widened.getIn();
  return arith::TruncIOp::create(*this, getI1Type(), value(zeroOrOne));
}

void Emitter::bindSymbols(ArrayRef<StringRef> names, Value table) {
  symbolNames.assign(names);
  symbolTable = table;
  atoms.clear();
  overflow.reset();
  prologueEnd = value(0).getDefiningOp();
}

/// A result that wrapped is 2^64 away from the same one in floating point.
/// LLVM's own check of a product would call a library in WebAssembly.
template <typename RealOp>
Index Emitter::checked(Index a, Index b, Index plain) {
  if (!overflow || plain.isConstant())
    return plain;
  auto real = [&](Index whole) -> Value {
    return arith::SIToFPOp::create(*this, getF64Type(), value(whole));
  };
  Values reals{real(a), real(b), real(plain)};
  Value error = arith::SubFOp::create(
      *this, RealOp::create(*this, reals[0], reals[1]), reals[2]);
  Value size = math::AbsFOp::create(*this, error);
  Value wrapped = arith::CmpFOp::create(*this, arith::CmpFPredicate::OGT, size,
                                        constant(getF64FloatAttr(0x1p63)));
  overflow = max(*overflow,
                 index(arith::ExtUIOp::create(*this, getI64Type(), wrapped)));
  return plain;
}

Value Emitter::evaluate(const Real &real) {
  using Test = arith::CmpFPredicate;
  Type wide = getF64Type(), type = real.isSingle ? getF32Type() : wide;
  if (real.kind == Real::Number)
    return constant(getF64FloatAttr(real.number));
  if (real.kind == Real::Whole)
    return arith::SIToFPOp::create(*this, wide, value(index(real.whole)));
  Values x;
  for (const Real &operand : real.operands) {
    x.push_back(evaluate(operand));
    if (real.isSingle)
      x.back() = arith::TruncFOp::create(*this, type, x.back());
  }
  // As std::min and std::max choose.
  auto choose = [&](Test test, Value a, Value b, Value yes) -> Value {
    return arith::SelectOp::create(
        *this, arith::CmpFOp::create(*this, test, a, b), yes, x[0]);
  };
  Value result;
  if (real.kind == Real::Add)
    result = arith::AddFOp::create(*this, x[0], x[1]);
  else if (real.kind == Real::Mul)
    result = arith::MulFOp::create(*this, x[0], x[1]);
  else if (real.kind == Real::Min)
    result = choose(Test::OLT, x[1], x[0], x[1]);
  else if (real.kind == Real::Max)
    result = choose(Test::OLT, x[0], x[1], x[1]);
  else {
    Value quotient = arith::DivFOp::create(*this, x[0], x[1]);
    result = choose(Test::UNE, x[1], zero(type, 1), quotient);
  }
  return real.isSingle ? arith::ExtFOp::create(*this, wide, result) : result;
}

/// Without math.floor, which on some processors is a call to the C library.
Index Emitter::round(const Atom &atom) {
  using Test = arith::CmpFPredicate;
  Value real = evaluate(*atom.real);
  for (auto [test, limit] :
       {std::pair(Test::ULT, -LargestFloor), {Test::OGT, LargestFloor}}) {
    Value bound = constant(getF64FloatAttr(limit));
    real = arith::SelectOp::create(
        *this, arith::CmpFOp::create(*this, test, real, bound), bound, real);
  }
  Value whole = arith::FPToSIOp::create(*this, getI64Type(), real);
  if (atom.kind == Atom::Trunc)
    return index(whole);
  Value roundedUp = arith::CmpFOp::create(
      *this, Test::OLT, real,
      arith::SIToFPOp::create(*this, getF64Type(), whole));
  return index(whole) -
         index(arith::ExtUIOp::create(*this, getI64Type(), roundedUp));
}

Index Emitter::evaluate(const Atom &atom) {
  if (atom.real)
    return round(atom);
  if (atom.kind == Atom::Symbol)
    return loadIndex(
        pointer(symbolTable, getI64Type()) +
        (llvm::find(symbolNames, atom.name) - symbolNames.begin()));
  Index a = index(atom.lhs), b = index(atom.rhs);
  if (atom.kind == Atom::Broadcast)
    return select((0 < a) & (a < 2), b, a);
  if (atom.kind != Atom::FloorDiv)
    return atom.kind == Atom::Min ? min(a, b) : max(a, b);
  // Below zero, floor(a/b) = ~(~a/b).
  b = max(b, 1);
  if (provablyAtMost(0, atom.lhs))
    return a / b;
  Index negative = a < 0;
  Index quotient = select(negative, -1 - a, a) / b;
  return select(negative, -1 - quotient, quotient);
}

Index Emitter::index(Dim dim) {
  if (dim.isConstant())
    return dim.constant();
  if (received) {
    if (!llvm::is_contained(*received, dim)) {
      received->push_back(dim);
      std::ignore = emitted.insertArgument(emitted.getNumArguments(),
                                           indexType(), {}, getLoc());
    }
    return index(emitted.getArguments()
                     .end()[llvm::find(*received, dim) - received->end()]);
  }
  InsertionGuard guard(*this);
  setInsertionPoint(prologueEnd);
  Index sum = dim.constantTerm();
  for (const Term &term : dim.terms()) {
    Index product = term.coefficient;
    for (const Atom *atom : term.factors) {
      if (!atoms.contains(atom)) {
        Index computed = evaluate(*atom);
        atoms[atom] = computed;
      }
      product =
          checked<arith::MulFOp>(product, atoms[atom], product * atoms[atom]);
    }
    sum = checked<arith::AddFOp>(sum, product, sum + product);
  }
  return sum;
}

Indices Emitter::indices(ArrayRef<Dim> dims) {
  return llvm::map_to_vector<4>(dims, [&](Dim dim) { return index(dim); });
}

} // namespace fusec::codegen
