#include "fusec/Graph/Control.h"

#include "fusec/Graph/Real.h"
#include "fusec/abi.h"

#include "llvm/ADT/StringSet.h"

namespace fusec {

Bounds::Bounds(func::FuncOp function)
    : limits(function->getAttrOfType<DictionaryAttr>(BoundsAttrName)) {
  if (!limits)
    limits = DictionaryAttr::get(function.getContext());
}

SmallVector<StringRef> Bounds::symbols() const {
  return llvm::map_to_vector(
      limits, [](NamedAttribute entry) { return entry.getName().getValue(); });
}

bool Bounds::varies(Dim dim) const {
  return mentions(dim, [&](StringRef name) { return limits.contains(name); });
}

Dim Bounds::largest(Dim size) const {
  // A size may be negative where a guard that waits for a bind will fail.
  return limits.empty() ? size : max(rangeOf(size).high, 0);
}

std::optional<Dim> Bounds::allowed(Dim size) const {
  Bounds trusting = *this;
  trusting.takesAllowances = true;
  // A bound mentions only symbols that were set before its own.
  for (size_t round = 0; round < limits.size() && varies(size); ++round)
    size = trusting.largest(size);
  return varies(size) ? std::nullopt : std::optional(size);
}

Dim Bounds::limitOf(StringRef symbol) const {
  ArrayRef<Dim> entry = limits.getAs<DimsAttr>(symbol).getValue();
  return entry.size() == 1 ? entry[0] : LargestExtent;
}

Bounds::Range Bounds::rangeOf(Dim dim) const {
  auto times = [](Range a, Range b) -> Range {
    if ((a.low == a.high && b.low == b.high) ||
        (provablyAtMost(0, a.low) && provablyAtMost(0, b.low)))
      return {a.low * b.low, a.high * b.high};
    Dim p = a.low * b.low, q = a.low * b.high;
    Dim r = a.high * b.low, s = a.high * b.high;
    return {min(min(p, q), min(r, s)), max(max(p, q), max(r, s))};
  };
  Range total{dim.constantTerm(), dim.constantTerm()};
  for (const Term &term : dim.terms()) {
    Range factors = rangeOf(term.factors.front());
    for (const Atom *atom : llvm::drop_begin(term.factors))
      factors = times(factors, rangeOf(atom));
    if (term.coefficient < 0)
      std::swap(factors.low, factors.high);
    total = {total.low + factors.low * term.coefficient,
             total.high + factors.high * term.coefficient};
  }
  return total;
}

Bounds::Range Bounds::rangeOf(const Atom *atom) const {
  Dim whole = Dim::sum(0, {{1, {atom}}});
  if (!varies(whole))
    return {whole, whole};
  if (atom->kind == Atom::Symbol) {
    ArrayRef<Dim> entry = limits.getAs<DimsAttr>(atom->name).getValue();
    return {0, entry.empty()     ? whole
               : takesAllowances ? entry.back()
                                 : entry[0]};
  }
  if (atom->real) {
    auto [low, high] = rangeOf(*atom->real);
    return {atom->round(low), atom->round(high)};
  }
  Range a = rangeOf(atom->lhs), b = rangeOf(atom->rhs);
  if (atom->kind == Atom::Min)
    return {min(a.low, b.low), varies(a.high) == varies(b.high)
                                   ? min(a.high, b.high)
                               : varies(a.high) ? b.high
                                                : a.high};
  if (atom->kind == Atom::Max)
    return {max(a.low, b.low), max(a.high, b.high)};
  if (atom->kind == Atom::Broadcast)
    return {min(a.low, b.low), max(a.high, b.high)};
  Dim least = max(b.low, 1), most = max(b.high, 1);
  if (varies(most) && provablyAtMost(0, a.low))
    return {0, floorDiv(a.high, least)};
  return {min(floorDiv(a.low, least), floorDiv(a.low, most)),
          max(floorDiv(a.high, least), floorDiv(a.high, most))};
}

std::pair<Real, Real> Bounds::rangeOf(const Real &value) const {
  if (value.kind == Real::Number)
    return {value, value};
  if (value.kind == Real::Whole) {
    auto [low, high] = rangeOf(value.whole);
    return {low, high};
  }
  const Real &right = value.operands[1];
  auto [a, b] = rangeOf(value.operands[0]);
  auto [c, d] = rangeOf(right);
  auto isNeverNegative = [](const Real &x) {
    return provablyAtMost(0, floor(x));
  };
  if (value.kind == Real::Div && c != d && !provablyAtMost(1, ceil(c))) {
    // Any other divisor may come as near to 0 as it likes.
    if (right.kind != Real::Whole || !isNeverNegative(right))
      return {Real::literal(-LargestFloor), Real::literal(LargestFloor)};
    c = max(c.whole, 1);
  }
  // Each operation is monotonic in either operand, and so is its rounding.
  auto corner = [&](const Real &x, const Real &y) {
    return Real(value.kind, x, y, value.isSingle);
  };
  if ((value.kind != Real::Mul && value.kind != Real::Div) ||
      (isNeverNegative(a) && isNeverNegative(c)))
    return value.kind == Real::Div ? std::pair(corner(a, d), corner(b, c))
                                   : std::pair(corner(a, c), corner(b, d));
  auto extreme = [&](Real::Kind kind) {
    auto pick = [&](const Real &x, const Real &y) {
      return x == y ? x : Real(kind, x, y, false);
    };
    return pick(pick(corner(a, c), corner(a, d)),
                pick(corner(b, c), corner(b, d)));
  };
  return {extreme(Real::Min), extreme(Real::Max)};
}

bool mentions(Dim dim, function_ref<bool(StringRef)> test) {
  return llvm::any_of(dim.terms(), [&](const Term &term) {
    return llvm::any_of(term.factors, [&](const Atom *atom) {
      return atom->kind == Atom::Symbol
                 ? test(atom->name)
                 : llvm::any_of(atom->operands(),
                                [&](Dim x) { return mentions(x, test); });
    });
  });
}

SmallVector<std::pair<StringRef, Dim>> valuesSetBy(Operation *op,
                                                   size_t which) {
  auto branch = dyn_cast<IfOp>(op);
  DictionaryAttr sets =
      branch ? branch.getSetsAttr() : cast<LoopOp>(op).getSetsAttr();
  SmallVector<std::pair<StringRef, Dim>> values;
  if (sets)
    for (NamedAttribute entry : sets)
      values.emplace_back(entry.getName(),
                          cast<DimsAttr>(entry.getValue()).getValue()[which]);
  return values;
}

SmallVector<StringRef> symbolsSetBy(Operation *op) {
  if (auto bind = dyn_cast<BindOp>(op))
    return {bind.getSymbol()};
  if (isa<IfOp, LoopOp>(op))
    return llvm::to_vector(llvm::make_first_range(valuesSetBy(op, 0)));
  return {};
}

bool isSizedByCallee(Value value) {
  Operation *op = value.getDefiningOp();
  if (!isa_and_present<IfOp, LoopOp>(op))
    return false;
  SmallVector<StringRef> set = symbolsSetBy(op);
  return mentions(byteSize(value), [&](StringRef name) {
    return llvm::is_contained(set, name);
  });
}

bool isCarried(Value value) {
  auto loop = value.getDefiningOp<LoopOp>();
  return loop && cast<OpResult>(value).getResultNumber() < loop.getCarried();
}

SmallVector<GuardOp> entryGuardsOf(func::FuncOp function) {
  llvm::StringSet<> bound;
  for (Operation &op : function.front())
    bound.insert_range(symbolsSetBy(&op));
  auto waits = [&](Dim margin) {
    return mentions(margin,
                    [&](StringRef name) { return bound.contains(name); });
  };
  SmallVector<GuardOp> guards;
  for (GuardOp guard : function.getOps<GuardOp>())
    if (llvm::none_of(guard.getMargins(), waits))
      guards.push_back(guard);
  return guards;
}

SmallVector<func::FuncOp, 2> calleesOf(Operation *op) {
  auto find = [&](FlatSymbolRefAttr name) {
    return SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(op, name);
  };
  if (auto branch = dyn_cast<IfOp>(op))
    return {find(branch.getOnTrueAttr()), find(branch.getOnFalseAttr())};
  if (auto loop = dyn_cast<LoopOp>(op))
    return {find(loop.getBodyAttr())};
  return {};
}

SmallVector<func::FuncOp> functionsOf(func::FuncOp model) {
  SmallVector<func::FuncOp> functions{model};
  for (size_t next = 0; next < functions.size(); ++next)
    for (Operation &op : functions[next].front())
      functions.append(calleesOf(&op));
  return functions;
}

SmallVector<FusedOp> kernelsOf(func::FuncOp model) {
  SmallVector<FusedOp> kernels;
  for (func::FuncOp function : functionsOf(model))
    llvm::append_range(kernels, function.getOps<FusedOp>());
  return kernels;
}

/// `types`, with the first or the second value of each symbol that `op` sets.
static SmallVector<Type> withValues(TypeRange types, Operation *op,
                                    size_t which) {
  llvm::StringMap<Dim> values;
  for (auto [symbol, value] : valuesSetBy(op, which))
    values[symbol] = value;
  return llvm::map_to_vector(types, [&](Type type) -> Type {
    Shape shape = shapeOf(type);
    for (Dim &extent : shape)
      if (std::optional<StringRef> name = extent.symbolName();
          name && values.contains(*name))
        extent = values[*name];
    return tensorType(shape, cast<ShapedType>(type).getElementType());
  });
}

static LogicalResult expectCallee(Operation *op, func::FuncOp callee,
                                  TypeRange arguments, TypeRange results) {
  auto type = FunctionType::get(op->getContext(), arguments, results);
  if (!callee || callee.getFunctionType() != type)
    return op->emitOpError() << "needs a function of type " << type;
  return success();
}

LogicalResult IfOp::verifySymbolUses(SymbolTableCollection &) {
  for (auto [which, callee] : llvm::enumerate(calleesOf(*this)))
    if (failed(expectCallee(*this, callee, getInputs().getTypes(),
                            withValues(getResultTypes(), *this, which))))
      return failure();
  return success();
}

LogicalResult LoopOp::verifySymbolUses(SymbolTableCollection &) {
  size_t carried = getCarried();
  SmallVector<Type> arguments(getOutputs().take_front(carried).getTypes());
  if (getLimit().size() != 1 ||
      carried > std::min(getNumOperands(), getNumResults()) ||
      !llvm::equal(getInputs().take_front(carried).getTypes(),
                   withValues(arguments, *this, 0)))
    return emitOpError("needs one limit, and a result like each carried input");
  SmallVector<Type> results = withValues(arguments, *this, 1);
  llvm::append_range(arguments, getInputs().drop_front(carried).getTypes());
  Type flag = tensorType({}, IntegerType::get(getContext(), 1));
  if (getConditional() && (results.empty() || results[0] != flag))
    return emitOpError("needs to carry its condition first");
  for (Value stack : getOutputs().drop_front(carried)) {
    Shape shape = shapeOf(stack);
    if (shape.empty() || shape[0] != getLimit()[0])
      return emitOpError("needs stacks as long as its limit");
    shape.erase(shape.begin());
    if (!isMultiple(product(shape) * byteWidth(elementOf(stack)),
                    FUSEC_DEVICE_ALIGNMENT))
      return emitOpError("stacks values that would not stay aligned");
    results.push_back(tensorType(shape, elementOf(stack)));
  }
  return expectCallee(*this, calleesOf(*this)[0], arguments, results);
}

LogicalResult BindOp::verify() {
  Bounds bounds(getOperation()->getParentOfType<func::FuncOp>());
  return bounds.varies(Dim::symbol(getSymbol()))
             ? success()
             : emitOpError("names a symbol that fc.bounds lacks");
}

} // namespace fusec
