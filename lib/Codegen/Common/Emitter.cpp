// Control flow, and vectors in registers and in memory.
#include "Emitter.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"

namespace fusec::codegen {

Emitter::Emitter(ModuleOp module, StringRef name, TypeRange arguments,
                 TypeRange results)
    : ImplicitLocOpBuilder(UnknownLoc::get(module.getContext()),
                           module.getContext()) {
  setInsertionPointToEnd(module.getBody());
  emitted =
      func::FuncOp::create(*this, name, getFunctionType(arguments, results));
  setInsertionPointToStart(emitted.addEntryBlock());
}

void Emitter::separateBuffers(FusedOp kernel) {
  unsigned inputs = kernel->getNumOperands(),
           all = inputs + kernel->getNumResults();
  std::optional<uint64_t> updated = kernel.getUpdates();
  for (unsigned buffer : llvm::seq(all))
    if (!updated || (buffer != *updated && buffer != inputs))
      emitted.setArgAttr(emitted.getNumArguments() - all + buffer,
                         LLVM::LLVMDialect::getNoAliasAttrName(),
                         getUnitAttr());
}

Values Emitter::loop(Index begin, Index end, Index step, const Values &initial,
                     CarryingBody body) {
  if (begin.isConstant() && end.isConstant()) {
    if (end.constant() <= begin.constant())
      return initial;
    if (step.isConstant() &&
        end.constant() <= begin.constant() + step.constant())
      return body(begin, initial);
  }
  Values bounds{value(begin), value(end), value(step)};
  return scf::ForOp::create(
             *this, bounds[0], bounds[1], bounds[2], initial,
             [&](OpBuilder &, Location, Value counter, ValueRange carried) {
               scf::YieldOp::create(*this, body(index(counter), carried));
             })
      .getResults();
}

void Emitter::loop(Index begin, Index end, Index step, Body body) {
  loop(begin, end, step, {}, [&](Index counter, const Values &) {
    body(counter);
    return Values();
  });
}

void Emitter::when(Index test, function_ref<void()> then,
                   function_ref<void()> otherwise) {
  if (test.isConstant()) {
    if (auto taken = test.constant() ? then : otherwise)
      taken();
    return;
  }
  auto branch = scf::IfOp::create(*this, condition(test), bool(otherwise));
  InsertionGuard guard(*this);
  setInsertionPoint(branch.thenYield());
  then();
  if (otherwise) {
    setInsertionPoint(branch.elseYield());
    otherwise();
  }
}

Value Emitter::choose(Index test, function_ref<Value()> then, Value otherwise) {
  return choose(test, [&] { return Values{then()}; }, Values{otherwise})[0];
}

Values Emitter::choose(Index test, function_ref<Values()> then,
                       const Values &otherwise) {
  if (test.isConstant())
    return test.constant() ? then() : otherwise;
  return scf::IfOp::create(
             *this, condition(test),
             [&](OpBuilder &, Location) {
               scf::YieldOp::create(*this, then());
             },
             [&](OpBuilder &, Location) {
               scf::YieldOp::create(*this, otherwise);
             })
      .getResults();
}

void Emitter::forEachVector(Index begin, Index end, int64_t width,
                            function_ref<void(Index, Lanes)> body) {
  Index rest = (end - begin) % width;
  loop(begin, end - rest, width, [&](Index at) { body(at, width); });
  when(0 < rest, [&] { body(end - rest, {width, rest}); });
}

Value Emitter::foldVectors(Index count, int64_t width, Value sums,
                           function_ref<Value(Index, Lanes, Value)> body) {
  Index rest = count % width;
  sums = loop(0, count - rest, width, {sums}, [&](Index at, const Values &now) {
    return Values{body(at, width, now[0])};
  })[0];
  auto addRest = [&]() -> Value {
    Value next = body(count - rest, {width, rest}, sums);
    return arith::SelectOp::create(*this, laneMask(width, 0, rest), next, sums);
  };
  return choose(0 < rest, addRest, sums);
}

void Emitter::coverWithVectors(Dim count, int64_t width,
                               function_ref<void(Index, Lanes)> body) {
  if (!provablyAtMost(width, count))
    return forEachVector(0, index(count), width, body);
  loop(0, index(count), width, [&](Index at) {
    body(isMultiple(count, width) ? at : min(at, index(count - width)), width);
  });
}

void Emitter::forEachStretch(Index begin, Index end, ArrayRef<Index> extents,
                             function_ref<void(Indices, Index, Index)> body) {
  ArrayRef<Index> outer = extents.drop_back();
  if (llvm::all_of(outer, [](Index extent) { return extent.is(1); }))
    return body(Indices(outer.size()), begin, end);
  Index length = extents.back(), first = begin / length;
  loop(first, ceilDiv(end, length), [&](Index line) {
    Index start = line * length;
    Indices coordinates = delinearize(line, outer);
    Index from = max(begin - start, 0);
    body(coordinates, from, min(end - start, length));
  });
}

Type Emitter::widen(Type scalar, int64_t width) {
  return width == 1 ? scalar : VectorType::get({width}, scalar);
}

Value Emitter::splat(Value scalar, int64_t width) {
  if (width == 1)
    return scalar;
  return vector::BroadcastOp::create(*this, widen(scalar.getType(), width),
                                     scalar);
}

Value Emitter::constant(TypedAttr scalar, int64_t width) {
  if (width > 1)
    scalar = DenseElementsAttr::get(VectorType::get({width}, scalar.getType()),
                                    Attribute(scalar));
  return arith::ConstantOp::create(*this, scalar);
}

Value Emitter::vectorOf(ArrayRef<Value> scalars) {
  if (scalars.size() == 1)
    return scalars[0];
  return vector::FromElementsOp::create(
      *this, widen(scalars[0].getType(), int64_t(scalars.size())), scalars);
}

Value Emitter::lane(Value vector, int64_t number) {
  if (!isa<VectorType>(vector.getType()))
    return vector;
  return vector::ExtractOp::create(*this, vector, number);
}

Value Emitter::foldLanes(Value vector, function_ref<Value(Value, Value)> join) {
  for (int64_t half = widthOf(vector) / 2; half > 0; half /= 2) {
    auto part = [&](int64_t first) {
      return shuffle(vector, vector,
                     llvm::to_vector(llvm::seq(first, first + half)));
    };
    Value low = part(0);
    vector = join(low, part(half));
  }
  return lane(vector, 0);
}

Value Emitter::iota(Type integer, int64_t width) {
  if (width == 1)
    return zero(integer, 1);
  SmallVector<Attribute> steps;
  for (int64_t lane : llvm::seq(width))
    steps.push_back(getIntegerAttr(integer, lane));
  return arith::ConstantOp::create(
      *this, DenseElementsAttr::get(VectorType::get({width}, integer), steps));
}

Value Emitter::convert(Value value, Type scalar) {
  Type from = getElementTypeOrSelf(value);
  if (from == scalarType(scalar))
    return value;
  if (!from.isF32() && !scalar.isF32())
    return convert(convert(value, getF32Type()), scalar);
  Type type = widen(scalar, widthOf(value));
  if (from.getIntOrFloatBitWidth() < scalar.getIntOrFloatBitWidth())
    return arith::ExtFOp::create(*this, type, value);
  return arith::TruncFOp::create(*this, type, value);
}

Value Emitter::extend(Value value, Type scalar, bool isUnsigned) {
  Type wide = widen(scalarType(scalar), widthOf(value));
  if (wide == value.getType())
    return value;
  if (isUnsigned)
    return arith::ExtUIOp::create(*this, wide, value);
  return arith::ExtSIOp::create(*this, wide, value);
}

Value Emitter::add(Value a, Value b) {
  if (isa<IntegerType>(getElementTypeOrSelf(a)))
    return arith::AddIOp::create(*this, a, b);
  return arith::AddFOp::create(*this, a, b);
}

Value Emitter::subtract(Value a, Value b) {
  if (isa<IntegerType>(getElementTypeOrSelf(a)))
    return arith::SubIOp::create(*this, a, b);
  return arith::SubFOp::create(*this, a, b);
}

Value Emitter::shuffle(Value first, Value second, ArrayRef<int64_t> picks) {
  return vector::ShuffleOp::create(*this, first, second, picks);
}

Value Emitter::intrinsic(const Twine &name, Type result, ValueRange arguments) {
  return LLVM::CallIntrinsicOp::create(*this, result,
                                       getStringAttr("llvm." + name), arguments)
      .getResult(0);
}

Value Emitter::multiplyAdd(Value a, Value b, Value sum) {
  if (isa<IntegerType>(getElementTypeOrSelf(a)))
    return add(arith::MulIOp::create(*this, a, b), sum);
  if (isa<VectorType>(a.getType()))
    return vector::FMAOp::create(*this, a, b, sum);
  return LLVM::FMulAddOp::create(*this, a, b, sum);
}

Value Emitter::fromStored(Value value, Type element) {
  if (!element.isInteger(1))
    return value;
  return arith::CmpIOp::create(*this, arith::CmpIPredicate::ne, value,
                               zero(getI8Type(), widthOf(value)));
}

Value Emitter::toStored(Value value) {
  if (!getElementTypeOrSelf(value).isInteger(1))
    return value;
  return arith::ExtUIOp::create(*this, widen(getI8Type(), widthOf(value)),
                                value);
}

Value Emitter::laneMask(int64_t width, Index first, Index end) {
  auto compare = [&](arith::CmpIPredicate predicate, Index bound) -> Value {
    Value narrow = value(clamp(bound, 0, width), getI32Type());
    Value lanes = iota(getI32Type(), width);
    return arith::CmpIOp::create(*this, predicate, lanes, splat(narrow, width));
  };
  Value mask = compare(arith::CmpIPredicate::slt, end);
  if (first.is(0))
    return mask;
  return arith::AndIOp::create(*this, mask,
                               compare(arith::CmpIPredicate::sge, first));
}

static unsigned alignmentOf(Pointer pointer) {
  if (pointer.alignment)
    return pointer.alignment;
  // A pointer's own is left to the target's data layout.
  return pointer.element.isIntOrFloat() ? byteWidth(pointer.element) : 0;
}

Value Emitter::loadBetween(Pointer from, int64_t width, Index first, Index end,
                           Value fill) {
  auto masked = [&] {
    Value stored = toStored(fill), mask = laneMask(width, first, end);
    return fromStored(LLVM::MaskedLoadOp::create(*this, stored.getType(),
                                                 from.address, mask, stored,
                                                 alignmentOf(from)),
                      from.element);
  };
  // Without fast masks, there are none at all for bytes: each lane is a branch.
  if (!cpu || hasFastMasks() || !from.element.isInteger(8))
    return masked();
  if (first.is(0) && end.isConstant() && end.constant() > 1 &&
      end.constant() < width) {
    Value part = load(from, end.constant());
    auto picks = llvm::to_vector(llvm::seq(width));
    for (int64_t &pick : llvm::drop_begin(picks, end.constant()))
      pick = 0;
    part = shuffle(part, part, picks);
    return arith::SelectOp::create(*this, laneMask(width, 0, end), part, fill);
  }
  Index isWhole = first <= 0;
  isWhole = isWhole & (width <= end);
  Index isPart = max(first, 0) < min(end, width);
  Value partial = choose(isPart & (isWhole ^ 1), masked, fill);
  return choose(isWhole, [&] { return load(from, width); }, partial);
}

/// The lanes that exist, or all of them where that is not yet known.
static int64_t knownLanes(Lanes lanes) {
  return lanes.active.isConstant() ? lanes.active.constant() : lanes.width;
}

/// Whether lanes that far apart are best picked from whole vectors.
static bool isShort(Index stride) {
  constexpr int64_t Most = 4;
  return stride.isConstant() && stride.constant() > 1 &&
         stride.constant() <= Most;
}

Value Emitter::gather(Pointer from, Value offsets) {
  int64_t width = widthOf(offsets);
  Type stored = storedType(from.element);
  Value addresses =
      LLVM::GEPOp::create(*this, widen(from.address.getType(), width), stored,
                          from.address, ValueRange{offsets});
  return fromStored(LLVM::masked_gather::create(
                        *this, widen(stored, width), addresses,
                        constant(getBoolAttr(true), width), ValueRange{},
                        getI32IntegerAttr(int32_t(alignmentOf(from)))),
                    from.element);
}

Value Emitter::load(Pointer from, Lanes lanes, Index stride) {
  if (lanes.width > 1 && stride.is(0))
    return splat(load(from), lanes.width);
  if (lanes.width > 1 && lanes.active.is(lanes.width) && cpu &&
      isShort(stride)) {
    // The last vector ends with the last lane, so nothing past that is read.
    int64_t width = lanes.width, step = stride.constant();
    Value picked = load(from, width);
    for (int64_t part : llvm::seq<int64_t>(1, step)) {
      int64_t start = std::min(part * width, (width - 1) * (step - 1));
      auto picks = llvm::to_vector(llvm::seq(width));
      for (auto [lane, pick] : llvm::enumerate(picks))
        if (int64_t at = int64_t(lane) * step; at >= part * width)
          pick = width + std::min(at - start, width - 1);
        else if (part == 1)
          pick = at;
      picked = shuffle(picked, load(from + start, width), picks);
    }
    return picked;
  }
  if (lanes.width > 1 && !stride.is(1)) {
    Value gathered = zero(from.element, lanes.width);
    for (int64_t lane : llvm::seq(knownLanes(lanes)))
      gathered = vector::InsertOp::create(
          *this, load(from + min(lane, lanes.active - 1) * stride), gathered,
          lane);
    return gathered;
  }
  if (lanes.width > 1 && !lanes.active.is(lanes.width))
    return loadBetween(from, lanes.width, 0, lanes.active,
                       zero(from.element, lanes.width));
  return fromStored(
      LLVM::LoadOp::create(*this, widen(storedType(from.element), lanes.width),
                           from.address, alignmentOf(from)),
      from.element);
}

Value Emitter::loadAs(Type element, Pointer from, Lanes lanes, Index stride) {
  // A broadcast converts only once.
  if (lanes.width > 1 && stride.is(0))
    return splat(loadAs(element, from), lanes.width);
  if (element.isFloat() && from.element.isInteger())
    return arith::SIToFPOp::create(*this, widen(element, lanes.width),
                                   loadAs(getI32Type(), from, lanes, stride));
  Value value = load(from, lanes, stride);
  if (element.isFloat() || byteWidth(element) == byteWidth(from.element))
    return convert(value, element);
  return extend(value, element, from.element.isUnsignedInteger());
}

Pointer Emitter::allocate(Type element, int64_t count) {
  InsertionGuard guard(*this);
  setInsertionPointToStart(&emitted.front());
  return pointer(
      LLVM::AllocaOp::create(*this, pointerType(), storedType(element),
                             constant(getI32IntegerAttr(int32_t(count))),
                             Cpu::CacheLineBytes),
      element);
}

Pointer Emitter::constantBytes(ArrayRef<int8_t> bytes) {
  StringRef text(reinterpret_cast<const char *>(bytes.data()), bytes.size());
  std::string name = "bytes." + llvm::utohexstr(llvm::xxh3_64bits(text));
  if (!emitted->getParentOfType<ModuleOp>().lookupSymbol(name)) {
    OpBuilder outside(emitted);
    LLVM::GlobalOp::create(
        outside, getLoc(), LLVM::LLVMArrayType::get(getI8Type(), bytes.size()),
        /*isConstant=*/true, LLVM::Linkage::Private, name, getStringAttr(text));
  }
  return pointer(LLVM::AddressOfOp::create(*this, pointerType(), name),
                 getI8Type());
}

void Emitter::prefetch(Pointer from, uint32_t level) {
  constexpr uint32_t Read = 0, MostLocal = 3, Data = 1;
  LLVM::Prefetch::create(*this, from.address, Read, MostLocal + 1 - level,
                         Data);
}

void Emitter::store(Value value, Pointer to, Lanes lanes, Index stride) {
  if (lanes.width > 1 && lanes.active.is(lanes.width) && hasFastMasks() &&
      isShort(stride)) {
    value = toStored(value);
    int64_t width = lanes.width, step = stride.constant();
    for (int64_t part : llvm::seq(step)) {
      SmallVector<int64_t> picks;
      SmallVector<bool> isOwn;
      for (int64_t at : llvm::seq(part * width, (part + 1) * width)) {
        picks.push_back(at / step);
        isOwn.push_back(at % step == 0);
      }
      Value mask = arith::ConstantOp::create(
          *this, DenseElementsAttr::get(VectorType::get({width}, getI1Type()),
                                        ArrayRef(isOwn)));
      LLVM::MaskedStoreOp::create(*this, shuffle(value, value, picks),
                                  (to + part * width).address, mask,
                                  alignmentOf(to));
    }
    return;
  }
  if (lanes.width > 1 && (!stride.is(1) || lanes.active.is(1))) {
    // Inactive lanes land on the last active one, which then overwrites them.
    for (int64_t lane : llvm::reverse(llvm::seq(knownLanes(lanes)))) {
      Pointer place = to + min(lane, lanes.active - 1) * stride;
      store(vector::ExtractOp::create(*this, value, lane), place);
    }
    return;
  }
  value = toStored(value);
  if (lanes.width > 1 && !lanes.active.is(lanes.width)) {
    if (hasFastMasks() || !lanes.active.isConstant()) {
      LLVM::MaskedStoreOp::create(*this, value, to.address,
                                  laneMask(lanes.width, 0, lanes.active),
                                  alignmentOf(to));
      return;
    }
    value = vector::ShuffleOp::create(
        *this, value, value,
        llvm::to_vector(llvm::seq(lanes.active.constant())));
  }
  LLVM::StoreOp::create(*this, value, to.address, alignmentOf(to));
}

} // namespace fusec::codegen
