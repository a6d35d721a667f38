#include "Host.h"

#include "Progress.h"
#include "Scalars.h"

#include "fusec/Graph/Pixels.h"
#include "fusec/abi.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace fusec::codegen {

HostEmitter::HostEmitter(func::FuncOp model, WeightTable &weights)
    : model(model), symbols(symbolsOf(model)), weights(weights),
      arena(stackedArenaOf(model)), blocks(model, scratchBlock() + 1) {
  MLIRContext *context = model.getContext();
  context->loadDialect<LLVM::LLVMDialect, scf::SCFDialect,
                       vector::VectorDialect>();
  program.host = ModuleOp::create(UnknownLoc::get(context));
  pointer = LLVM::LLVMPointerType::get(context);
  integer = IntegerType::get(context, 64);
  symbols.append(pitchesOf(model));
  for (DeriveOp derive : model.getOps<DeriveOp>())
    symbols.push_back(derive.getSymbol());
  for (func::FuncOp function : functionsOf(model))
    for (StringRef symbol : Bounds(function).symbols())
      if (!llvm::is_contained(symbols, symbol))
        symbols.push_back(symbol);
  for (func::FuncOp function : functionsOf(model))
    for (GroupOp op : function.getOps<GroupOp>())
      for (Group group(op); auto [buffer, keep] : llvm::zip_equal(
                                group.buffers.keys(), *op.getKeeps()))
        rolling[buffer] = {group.roomOf(buffer), group.turn(), keep};
  if (llvm::any_of(kernelsOf(model), std::mem_fn(&FusedOp::getPaceAttr)))
    llvm::append_range(symbols, Turn::Symbols);
  program.isRandom = llvm::is_contained(symbols, SeedSymbols[0]);
  for (GuardOp guard : entryGuardsOf(model))
    for (Dim margin : guard.getMargins())
      guards.emplace_back(margin, guard.getMessage());
}

Program HostEmitter::emit() {
  for (auto [step, kernel] : llvm::enumerate(kernelsOf(model)))
    if (product(kernel.getDomain()) != 0) {
      steps[kernel] = int64_t(step);
      needScratch(kernel, addKernel(kernel));
    }
  program.workspaceBytes = arena + scratchBytes;
  program.scratchBytes = scratchBytes;
  planBlocks();
  emitPrepare();
  proceeder = emitProceed(*program.host);
  if (program.blockCount)
    emitTake();
  for (func::FuncOp function : functionsOf(model))
    emitHostFunction(function);
  return std::move(program);
}

void HostEmitter::needScratch(FusedOp kernel, Dim bytes) {
  auto function = kernel->getParentOfType<func::FuncOp>();
  Bounds bounds(function);
  if (bounds.varies(bytes)) {
    lateScratch[kernel] = roundUp(max(bytes, 0), FUSEC_WORKSPACE_ALIGNMENT);
    blocks.hold(scratchBlock(), lateScratch[kernel], function);
  } else if (!llvm::is_contained(scratchSizes, bytes)) {
    scratchSizes.push_back(bytes);
    scratchBytes = max(scratchBytes, roundUp(bytes, FUSEC_WORKSPACE_ALIGNMENT));
  }
}

Pointer HostEmitter::completeSymbols(Emitter &e, Value given, bool hasPitches) {
  Pointer table = e.pointer(given, integer);
  int64_t sizes = std::ssize(symbolsOf(model));
  int64_t count = sizes + std::ssize(pitchesOf(model));
  if (int64_t all = std::ssize(symbols) + program.blockCount; all > count) {
    Pointer copy = e.pointer(
        LLVM::AllocaOp::create(e, pointer, integer, e.value(all)), integer);
    for (int64_t index : llvm::seq(hasPitches ? count : sizes))
      e.store(e.load(table + index), copy + index);
    table = copy;
  }
  e.bindSymbols(symbols, table.address);
  for (DeriveOp derive : model.getOps<DeriveOp>()) {
    IRMapping values;
    MapOp map = derive.getMap();
    for (Operation &op : map.getBody().without_terminator()) {
      Values operands = llvm::map_to_vector(
          op.getOperands(), [&](Value x) { return values.lookup(x); });
      values.map(op.getResult(0), emitScalar(e, &op, operands, {}));
    }
    e.store(values.lookup(map.getYielded()[0]), table + count++);
    e.bindSymbols(symbols, table.address);
  }
  return table;
}

/// The workspace is the arena, then the scratch, and then any blocks.
void HostEmitter::emitPrepare() {
  Emitter e(*program.host, Program::Prepare,
            {pointer, integer, pointer, pointer}, pointer);
  e.leaveUnoptimized();
  completeSymbols(e, e.argument(0), /*hasPitches=*/false);
  e.watchOverflow();
  Value refusal = LLVM::ZeroOp::create(e, pointer);
  auto refuse = [&](Index condition, StringRef message) {
    if (condition.is(0))
      return;
    Value test = e.condition(condition);
    refusal = LLVM::SelectOp::create(e, test, text(e, message), refusal);
  };

  Bounds bounds(model);
  Shape extents;
  Index largest = e.index(arena);
  for (Type output : model.getResultTypes()) {
    extents.append(shapeOf(output));
    if (Dim count = product(shapeOf(output)); !bounds.varies(count))
      largest = max(largest, e.index(count));
  }
  Index copies = scratchIsPerThread ? e.index(e.argument(1)) : 1;
  Index scratch = e.index(scratchBytes);
  Index bytes = e.index(arena) + copies * scratch;

  // No machine has this much memory, and below it no sum overflows.
  constexpr int64_t TooLarge = int64_t(1) << 48;
  constexpr StringLiteral TooLargeText = "its tensors would not fit in memory";
  Index tooLarge = TooLarge < largest;
  refuse(max(tooLarge, TooLarge / copies < scratch), TooLargeText);
  // In reverse, so that the earliest failing guard has the last word.
  for (const auto &[margin, message] : llvm::reverse(guards))
    refuse(e.index(margin) < 0, message);
  refuse(e.overflowed(), TooLargeText);

  // A bound that is too large only keeps the caller from allocating by it.
  auto counted = [&](Index amount) {
    return select(max(e.overflowed(), TooLarge < amount), -1, amount);
  };
  for (auto [position, extent] : llvm::enumerate(extents)) {
    std::optional<Dim> most = bounds.allowed(extent);
    Index value = !most                   ? -1
                  : bounds.varies(extent) ? counted(e.index(*most))
                                          : e.index(extent);
    e.store(e.value(value),
            e.pointer(e.argument(2), integer) + int64_t(position));
  }
  if (!program.isBounded) {
    bytes = -1;
  } else if (program.blockCount) {
    Indices rooms = roomsOfBlocks(e, copies);
    for (Index room : llvm::drop_begin(rooms, scratchBlock()))
      bytes = bytes + min(room, TooLarge + 1);
    bytes = counted(bytes);
  }
  e.store(e.value(bytes), e.pointer(e.argument(3), integer));
  func::ReturnOp::create(e, refusal);
}

Turn HostEmitter::turnIn(Emitter &e, Value table) const {
  return {e, e.pointer(table, integer) +
                 (std::ssize(symbols) - std::ssize(Turn::Symbols))};
}

Value HostEmitter::text(Emitter &e, StringRef message) {
  auto [entry, isNew] =
      texts.try_emplace(message, "message_" + std::to_string(texts.size()));
  if (!isNew)
    return LLVM::AddressOfOp::create(e, pointer, entry->second);
  return LLVM::createGlobalString(e.getLoc(), e, entry->second,
                                  message.str() + '\0', LLVM::Linkage::Private);
}

unsigned SameCode::getHashValue(FusedOp kernel) {
  llvm::hash_code hash{};
  kernel->getRegion(0).walk([&](Operation *op) {
    hash = llvm::hash_combine(
        hash,
        OperationEquivalence::computeHash(
            op, [](Value operand) { return hash_value(operand.getType()); },
            OperationEquivalence::ignoreHashValue,
            OperationEquivalence::IgnoreLocations));
  });
  return hash;
}

bool SameCode::isEqual(FusedOp a, FusedOp b) {
  if (a == b || llvm::is_contained({a, b}, getEmptyKey()) ||
      llvm::is_contained({a, b}, getTombstoneKey()))
    return a == b;
  auto settings = [](FusedOp kernel) {
    PaceAttr pace = kernel.getPaceAttr();
    return std::tuple(kernel.getScheduleAttr(), kernel.getUpdatesAttr(),
                      pace ? pace.getAxis() : -1,
                      kernel->getAttr(StridesAttrName));
  };
  return settings(a) == settings(b) &&
         OperationEquivalence::isRegionEquivalentTo(
             &a->getRegion(0), &b->getRegion(0),
             OperationEquivalence::IgnoreLocations);
}

std::string nameKernel(FusedOp kernel, size_t number) {
  Operation *anchor = kernel.getAnchor();
  if (!anchor)
    anchor = kernel.getGather();
  return llvm::formatv(
      "{0}_{1}", anchor ? anchor->getName().stripDialect() : "map", number);
}

std::string failureOf(FusedOp kernel) {
  auto blame = [](Operation *op, int64_t axis) {
    return describeNodes(op->getLoc()) +
           ": an index is out of range for an axis of " +
           shapeOf(op->getOperand(0))[axis].str();
  };
  for (GatherOp gather : kernel.getBody().getOps<GatherOp>())
    if (!gather.getInRange())
      return blame(gather, gather.getFirstIndexed());
  AnchorOp anchor = kernel.getAnchor();
  std::optional<int64_t> axis = anchor ? anchor.getIndexedAxis() : std::nullopt;
  return axis ? blame(anchor, *axis) : "";
}

Block *addBlock(Emitter &e, TypeRange arguments) {
  OpBuilder::InsertionGuard guard(e);
  Region &body = e.function().getBody();
  return e.createBlock(&body, body.end(), arguments,
                       SmallVector<Location>(arguments.size(), e.getLoc()));
}

void skipUnless(Emitter &e, Index test, function_ref<void()> body) {
  Block *inside = addBlock(e), *after = addBlock(e);
  LLVM::CondBrOp::create(e, e.condition(test), inside, after);
  e.setInsertionPointToEnd(inside);
  body();
  LLVM::BrOp::create(e, after);
  e.setInsertionPointToEnd(after);
}

void returnIf(Emitter &e, Index test, Value message) {
  Block *exit = addBlock(e), *rest = addBlock(e);
  LLVM::CondBrOp::create(e, e.condition(test), exit, rest);
  e.setInsertionPointToEnd(exit);
  func::ReturnOp::create(e, message);
  e.setInsertionPointToEnd(rest);
}

} // namespace fusec::codegen
