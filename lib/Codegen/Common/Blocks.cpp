// Where a run gets its blocks: from its context, at the sizes that it turns out
// to need, or else from a workspace and outputs that are at their bounds.
#include "Host.h"

namespace fusec::codegen {

void HostEmitter::planBlocks() {
  OperandRange outputs = model.front().back().getOperands();
  if (blocks.bounds().empty() && llvm::none_of(outputs, [&](Value output) {
        return llvm::any_of(shapeOf(output), [&](Dim extent) {
          return Bounds(model).varies(extent);
        });
      }))
    return;
  for (auto [block, output] : llvm::enumerate(outputs)) {
    blocks.hold(int64_t(block), byteSize(output), model);
    resultBlocks[bufferOf(output)] = int64_t(block);
  }
  blocks.hold(scratchBlock(), 0, model);
  program.blockCount = std::ssize(blocks.bounds());
  program.isBounded = !llvm::is_contained(blocks.bounds(), std::nullopt);

  for (func::FuncOp function : functionsOf(model))
    for (Operation &op : function.front())
      for (func::FuncOp callee : calleesOf(&op))
        for (auto [result, returned] :
             llvm::zip(op.getResults(), callee.front().back().getOperands())) {
          if (!isSizedByCallee(result))
            continue;
          auto loop = dyn_cast<LoopOp>(op);
          Dim step = loop ? Dim::symbol(loop.getCounter()) : 0;
          resultBlocks[bufferOf(returned)] = blocks.firstOf(function) +
                                             lateResultOf(result)->block +
                                             step - 2 * floorDiv(step, 2);
        }
}

Index HostEmitter::scratchCopies(Emitter &e) {
  return scratchIsPerThread ? e.index(loadField(e, CallField::Threads)) : 1;
}

Indices HostEmitter::roomsOfBlocks(Emitter &e, Index copies) {
  Indices rooms;
  for (std::optional<Dim> bytes : blocks.bounds())
    rooms.push_back(e.index(roundUp(*bytes, FUSEC_WORKSPACE_ALIGNMENT)));
  rooms[arenaBlock()] = e.index(arena) + copies * e.index(scratchBytes);
  // So that the product can't overflow.
  rooms[scratchBlock()] = copies * min(rooms[scratchBlock()], int64_t(1) << 50);
  return rooms;
}

void HostEmitter::emitTake() {
  Emitter e(*program.host, Take, {pointer, pointer, integer, integer}, pointer);
  e.leaveUnoptimized();
  Value null = LLVM::ZeroOp::create(e, pointer);
  Value allocate = e.choose(
      hasField(e, CallField::Allocator),
      [&] { return loadField(e, CallField::Allocate); }, null);
  Block *ask = addBlock(e), *rest = addBlock(e);
  LLVM::CondBrOp::create(e, e.condition(isNotNull(e, allocate)), ask, rest);
  e.setInsertionPointToEnd(ask);
  Values operands{allocate, loadField(e, CallField::Allocator), e.argument(2),
                  e.argument(3)};
  auto type = LLVM::LLVMFunctionType::get(pointer, {pointer, integer, integer});
  func::ReturnOp::create(e,
                         LLVM::CallOp::create(e, type, operands).getResult());

  e.setInsertionPointToEnd(rest);
  if (!program.isBounded) {
    func::ReturnOp::create(e, null);
    return;
  }
  e.bindSymbols(symbols, e.argument(1));
  Index wanted = e.index(e.argument(2)), offset, room;
  Indices rooms = roomsOfBlocks(e, scratchCopies(e));
  for (int64_t block : llvm::seq(program.blockCount)) {
    room = select(wanted < block, room, rooms[block]);
    if (block >= arenaBlock())
      offset = offset + select(block < wanted, rooms[block], 0);
  }
  Index bytes = e.index(e.argument(3));
  returnIf(e, room < select(bytes < 0, INT64_MAX, bytes), null);
  Pointer workspace =
      e.pointer(loadField(e, CallField::Workspace), e.getI8Type());
  Pointer outputs = e.pointer(loadField(e, CallField::Outputs), pointer);
  func::ReturnOp::create(e, e.choose(
                                wanted < arenaBlock(),
                                [&] { return e.load(outputs + wanted); },
                                (workspace + offset).address));
}

} // namespace fusec::codegen
