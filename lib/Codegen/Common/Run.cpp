// `run`, and a function like it for each branch and loop body.
#include "Host.h"
#include "Progress.h"

#include "llvm/ADT/SetVector.h"

namespace fusec::codegen {

/// LLVM's time on a function grows faster than its length, so a long one calls
/// its kernels through pieces of this many.
constexpr size_t PieceKernels = 64;

/// Writes one of them, or a piece of one. Like `run`, each returns null or a
/// message.
class HostEmitter::FunctionEmitter {
public:
  /// `given` are the buffers that follow the arguments of a callee or a piece.
  FunctionEmitter(HostEmitter &host, func::FuncOp function, StringRef name,
                  std::optional<ArrayRef<Value>> given)
      : host(host), function(function), bounds(function),
        e(*host.program.host, name,
          SmallVector<Type>(given ? Own + given->size() : Symbols,
                            host.pointer),
          host.pointer),
        weights(bytes(e.argument(Weights))) {
    given ? enterCallee(*given) : enterModel();
    frame.symbols = symbols.address;
    frame.scratchStride = e.value(e.index(host.scratchBytes));
    frame.slots = host.allocateFrame(e, symbols.address);
  }

  void emitWhole() {
    bool isModel = function == host.model;
    isLong = llvm::range_size(function.getOps<FusedOp>()) > PieceKernels;
    if (isModel || isLong)
      e.leaveUnoptimized();

    DenseMap<Operation *, Dim> workLeft;
    if (isModel) {
      findMemory();
      workLeft = estimateWork(function);
      host.proceed(e, 0, workLeft.at(nullptr));
    }

    // `prepare` has checked the model's own.
    SmallVector<GuardOp> early = entryGuardsOf(function);
    if (!isModel)
      for (GuardOp guard : early)
        emit(guard);
    DenseSet<Operation *> checked(early.begin(), early.end());
    for (Operation &op : function.front()) {
      auto kernel = dyn_cast<FusedOp>(op);
      if (kernel && kernel.getPace())
        continue;
      takeBlocksOf(&op);
      if (kernel)
        queue(kernel);
      if ((isPure(&op) || checked.contains(&op)) && !isa<func::ReturnOp>(op))
        continue;
      flush();
      TypeSwitch<Operation *>(&op).Case<GuardOp, BindOp, IfOp, LoopOp, GroupOp>(
          [&](auto step) { emit(step); });
      if (workLeft.contains(&op))
        host.proceed(e, 0, workLeft.at(&op));
    }
    if (isModel)
      reportExtents();
    func::ReturnOp::create(e, null());
  }

private:
  /// `run` has only the first two. The buffers follow.
  enum CalleeArgument : uint8_t { Call, Weights, Symbols, Scratch, Arena, Own };

  Pointer bytes(Value address) { return e.pointer(address, e.getI8Type()); }
  Value field(CallField name) { return loadField(e, name); }
  Value null() { return LLVM::ZeroOp::create(e, host.pointer); }
  OperandRange results() { return function.front().back().getOperands(); }

  /// What mentions a symbol can't be computed before the point that sets it.
  void rereadSymbols() { e.bindSymbols(host.symbols, symbols.address); }

  void enterModel() {
    symbols = host.completeSymbols(e, field(CallField::Symbols));
    if (host.program.isRandom) {
      Index seed = e.index(field(CallField::Seed));
      for (StringRef part : SeedSymbols) {
        e.store(e.value(seed % (1 << SeedSymbolBits)), entryOf(part));
        seed = seed / (1 << SeedSymbolBits);
      }
      rereadSymbols();
    }
    Pointer inputs = e.pointer(field(CallField::Inputs), host.pointer);
    for (auto [index, input] : llvm::enumerate(function.getArguments()))
      addresses[input] = e.load(inputs + int64_t(index));
  }

  void enterCallee(ArrayRef<Value> given) {
    symbols = e.pointer(e.argument(Symbols), host.integer);
    rereadSymbols();
    frame.scratch = e.argument(Scratch);
    arena = bytes(e.argument(Arena));
    for (auto [number, buffer] : llvm::enumerate(given))
      addresses[bufferOf(buffer)] = e.argument(Own + number);
  }

  void findMemory() {
    if (host.program.blockCount) {
      Index size = e.index(host.arena) +
                   host.scratchCopies(e) * e.index(frame.scratchStride);
      arena = bytes(take(host.arenaBlock(), size,
                         "no memory for the tensors between kernels"));
    } else {
      arena = bytes(field(CallField::Workspace));
      Pointer outputs = e.pointer(field(CallField::Outputs), host.pointer);
      for (auto [index, output] : llvm::enumerate(results()))
        addresses[bufferOf(output)] = e.load(outputs + int64_t(index));
    }
    frame.scratch = (arena + e.index(host.arena)).address;
  }

  void queue(FusedOp kernel) {
    waiting.push_back(kernel);
    if (waiting.size() == PieceKernels)
      flush();
  }

  void flush() {
    isLong ? callPiece(waiting) : launch(waiting);
    waiting.clear();
  }

  /// Those that `op` is the first to write.
  void takeBlocksOf(Operation *op) {
    for (OpResult result : op->getResults())
      if (auto [block, bytes] = needOf(result); bytes) {
        // The kernels so far may use what the block held.
        flush();
        Value culprit = largestInBlock(result);
        Value address =
            take(block, *bytes, culprit.getLoc(), describe(culprit));
        if (!lateResultOf(result))
          addresses[bufferOf(result)] = address;
      }
  }

  static std::string describe(Value tensor) {
    return "a tensor of " + toString(shapeOf(bufferOf(tensor)));
  }

  /// Of the tensors that lie with `first`, the one that grows fastest.
  static Value largestInBlock(OpResult first) {
    auto weigh = [](Value tensor) {
      return byteSize(tensor)
          .substitute([](StringRef) { return 1 << 12; })
          .constant();
    };
    std::optional<LateResult> home = lateResultOf(first);
    Value largest = first;
    for (Operation *op = first.getOwner(); op && home; op = op->getNextNode())
      for (OpResult result : op->getResults()) {
        std::optional<LateResult> late = lateResultOf(result);
        if (!late || late->block != home->block || result == first)
          continue;
        if (late->taken || isSizedByCallee(result))
          return largest;
        if (weigh(result) > weigh(largest))
          largest = result;
      }
    return largest;
  }

  /// The block to take before `result` is written, and its bytes, if any.
  std::pair<Dim, std::optional<Dim>> needOf(OpResult result) {
    if (std::optional<LateResult> late = lateResultOf(result))
      return {host.blocks.firstOf(function) + late->block, late->taken};
    Value buffer = bufferOf(result);
    if (!isa<WriterOp>(result.getOwner()) ||
        !host.resultBlocks.contains(buffer) || !taken.insert(buffer).second)
      return {};
    return {host.resultBlocks.at(buffer), byteSize(buffer)};
  }

  /// Takes `copies` times `size`, and blames `subject` if it can't.
  Value take(Dim block, Dim size, Location where, StringRef subject,
             Index copies = 1) {
    rereadSymbols();
    e.watchOverflow();
    Index each = e.index(size);
    Index most = INT64_MAX / copies;
    Index all =
        select(max(e.overflowed(), most < each), -1, copies * max(each, 0));
    rereadSymbols();
    std::string nodes = describeNodes(where);
    return take(e.index(block), all,
                nodes + (nodes.empty() ? "" : ": ") + "no memory for " +
                    subject.str());
  }

  Value take(Index block, Index size, StringRef message) {
    Values arguments{e.argument(Call), symbols.address, e.value(block),
                     e.value(size)};
    Value address =
        func::CallOp::create(e, Take, host.pointer, arguments).getResult(0);
    Index isWanted = size < 0;
    isWanted = max(isWanted, 0 < size);
    returnIf(e, isNotNull(e, address) < isWanted, host.text(e, message));
    e.store(address, entryOfBlock(block));
    return address;
  }

  Pointer entryOfBlock(Index block) {
    return (symbols + std::ssize(host.symbols) + block).as(host.pointer);
  }

  Value addressOf(Value tensor) {
    tensor = bufferOf(tensor);
    if (Value known = addresses.lookup(tensor))
      return known;
    if (auto constant = tensor.getDefiningOp<ConstantOp>())
      return (weights + host.weights.offsetOf(constant)).address;
    return roomFor(cast<OpResult>(tensor)).address;
  }

  Values addressesOf(ValueRange tensors) {
    return llvm::map_to_vector<12>(
        tensors, [&](Value tensor) { return addressOf(tensor); });
  }

  Pointer roomFor(OpResult result, Index turn = 0) {
    ArrayRef<Dim> offsets = *cast<WriterOp>(result.getOwner()).getOffsets();
    Pointer first = arena;
    if (std::optional<LateResult> late = lateResultOf(result))
      first = bytes(e.load(
          entryOfBlock(host.blocks.firstOf(function) + late->block + turn)));
    return first + e.index(offsets[result.getResultNumber()]);
  }

  Pointer entryOf(StringRef symbol) {
    return symbols + (llvm::find(host.symbols, symbol) - host.symbols.begin());
  }

  Index readFlag(Value address) {
    return 0 < e.index(host.read(e, frame, bytes(address)));
  }

  void launch(ArrayRef<FusedOp> kernels) {
    for (FusedOp kernel : kernels) {
      if (!host.steps.contains(kernel))
        continue;
      for (const auto &[margin, message] : host.kernelGuards.lookup(kernel))
        returnIf(e, e.index(margin) < 0, host.text(e, message));
      Frame own = frame;
      if (host.lateScratch.contains(kernel)) {
        Dim size = host.lateScratch.at(kernel);
        own.scratch = take(host.scratchBlock(), size, kernel.getLoc(),
                           "the work on " + describe(kernel->getResult(0)),
                           host.scratchCopies(e));
        own.scratchStride = e.value(e.index(size));
      }
      if (kernel.getPace())
        launchTurn(kernel, own);
      else
        host.launch(e, own, kernel, host.steps.at(kernel),
                    addressesOf(tensorsOf(kernel)));
    }
  }

  void launchTurn(FusedOp kernel, Frame own) {
    Turn turn = host.turnIn(e, symbols.address);
    llvm::SmallSetVector<Value, 4> rolls;
    Values tensors;
    for (Value tensor : tensorsOf(kernel)) {
      Value buffer = bufferOf(tensor);
      tensors.push_back(addressOf(buffer));
      if (!host.rolling.contains(buffer))
        continue;
      const PlacedBuffer &rolling = host.rolling.at(buffer);
      Pointer room = bytes(tensors.back());
      tensors.back() = turn.addressOf(rolling, room).address;
      if (rolls.insert(buffer) && rolling.first == kernel)
        host.copy(e, frame, turn.restore(rolling, room));
    }

    Lines lines = turn.enter(kernel);
    Shape domain = kernel.getDomain();
    own.lines = lines.images * lines.count;
    own.allLines = e.index(domain[0] * domain[lines.axis]);
    skipUnless(e, 0 < own.lines, [&] {
      host.launch(e, own, kernel, host.steps.at(kernel), tensors);
    });

    for (Value buffer : rolls)
      if (const PlacedBuffer &rolling = host.rolling.at(buffer);
          rolling.last == kernel)
        host.copy(e, frame, turn.save(rolling, bytes(addressOf(buffer))));
  }

  void emit(GroupOp op) {
    Group group(op);
    for (FusedOp kernel : group.kernels)
      takeBlocksOf(kernel);
    host.turnIn(e, symbols.address).forEach(group, [&] {
      for (FusedOp kernel : group.kernels)
        queue(kernel);
      flush();
    });
    rereadSymbols();
  }

  void callPiece(ArrayRef<FusedOp> kernels) {
    if (kernels.empty())
      return;
    llvm::SmallSetVector<Value, 8> given;
    for (FusedOp kernel : kernels)
      for (Value tensor : tensorsOf(kernel))
        if (addresses.contains(bufferOf(tensor)))
          given.insert(bufferOf(tensor));
    std::string name = "piece_" + std::to_string(host.pieces++);
    FunctionEmitter piece(host, function, name, given.getArrayRef());
    piece.e.leaveUnoptimized();
    piece.launch(kernels);
    func::ReturnOp::create(piece.e, piece.null());
    emitCall(name, arena, addressesOf(given.getArrayRef()));
  }

  void emit(GuardOp guard) {
    Index fails = 0;
    for (Dim margin : guard.getMargins())
      fails = max(fails, e.index(margin) < 0);
    returnIf(e, fails, host.text(e, guard.getMessage()));
  }

  void emit(BindOp bind) {
    Index value = e.index(host.read(
        e, frame, e.pointer(addressOf(bind.getValue()), host.integer)));
    Index most = e.index(bounds.limitOf(bind.getSymbol()));
    Index isOutside = value < 0;
    returnIf(e, max(isOutside, most < value), host.text(e, bind.getMessage()));
    e.store(e.value(value), entryOf(bind.getSymbol()));
    rereadSymbols();
  }

  /// Gives the symbols that `op` sets their first or their second values.
  void setSymbols(Operation *op, size_t which) {
    auto values = valuesSetBy(op, which);
    rereadSymbols();
    Indices numbers =
        e.indices(llvm::to_vector(llvm::make_second_range(values)));
    for (auto [value, number] : llvm::zip(values, numbers))
      e.store(e.value(number), entryOf(value.first));
    rereadSymbols();
  }

  void emit(IfOp branch) {
    Index holds = readFlag(addressOf(branch.getCondition()));
    Values tensors = addressesOf(branch.getInputs());
    for (Value output : branch.getOutputs())
      tensors.push_back(isSizedByCallee(output) ? null() : addressOf(output));
    SmallVector<func::FuncOp, 2> callees = calleesOf(branch);
    Block *sides[] = {addBlock(e), addBlock(e)}, *after = addBlock(e);
    LLVM::CondBrOp::create(e, e.condition(holds), sides[0], sides[1]);
    for (auto [which, block, callee] : llvm::enumerate(sides, callees)) {
      e.setInsertionPointToEnd(block);
      rereadSymbols();
      emitCall(callee, tensors);
      setSymbols(branch, which);
      LLVM::BrOp::create(e, after);
    }
    e.setInsertionPointToEnd(after);
    rereadSymbols();
  }

  void emit(LoopOp loop) {
    size_t carried = loop.getCarried();
    setSymbols(loop, 0);
    Values inputs = addressesOf(loop.getInputs()), state{e.value(0)};
    state.append(inputs.begin(), inputs.begin() + carried);
    Block *head = addBlock(e, ValueRange(state).getTypes());
    Block *body = addBlock(e), *after = addBlock(e);
    LLVM::BrOp::create(e, state, head);

    e.setInsertionPointToEnd(head);
    Index step = e.index(head->getArgument(0));
    ValueRange current = head->getArguments().drop_front();
    Index goesOn = step < e.index(loop.getLimit()[0]);
    if (loop.getConditional())
      goesOn = goesOn & readFlag(current[0]);
    LLVM::CondBrOp::create(e, e.condition(goesOn), body, after);

    e.setInsertionPointToEnd(body);
    skipUnless(e, (step + 1) % IterationsPerQuestion < 1, [&] {
      host.proceed(e, IterationsPerQuestion * IterationWork, -1);
    });
    e.store(e.value(step), entryOf(loop.getCounter()));
    Values tensors = inputs;
    llvm::copy(current, tensors.begin());
    for (auto [index, result, slice] : llvm::enumerate(
             loop.getOutputs(), calleesOf(loop)[0].getResultTypes())) {
      if (isSizedByCallee(result)) {
        tensors.push_back(null());
        continue;
      }
      Dim size = product(shapeOf(slice)) * byteWidth(elementOf(result));
      Index offset =
          index < carried
              ? step % 2 * e.index(roundUp(size, FUSEC_WORKSPACE_ALIGNMENT))
              : step * e.index(size);
      tensors.push_back((roomFor(result) + offset).address);
    }
    emitCall(calleesOf(loop)[0], tensors);
    setSymbols(loop, 1);
    state = {e.value(step + 1)};
    for (OpResult result : loop.getOutputs().take_front(carried))
      state.push_back(isSizedByCallee(result)
                          ? roomFor(result, step % 2).address
                          : tensors[inputs.size() + result.getResultNumber()]);
    LLVM::BrOp::create(e, state, head);

    e.setInsertionPointToEnd(after);
    rereadSymbols();
    for (auto [result, address] : llvm::zip(loop.getOutputs(), current))
      addresses[result] = address;
  }

  /// The callee's arena follows this function's.
  void emitCall(func::FuncOp callee, ValueRange tensors) {
    emitCall(callee.getName(), arena + e.index(ownArenaOf(function)), tensors);
  }

  void emitCall(StringRef name, Pointer room, ValueRange tensors) {
    Values arguments{e.argument(Call), weights.address, symbols.address,
                     frame.scratch, room.address};
    llvm::append_range(arguments, tensors);
    Value message =
        func::CallOp::create(e, name, host.pointer, arguments).getResult(0);
    returnIf(e, isNotNull(e, message), message);
  }

  /// Replaces the bounds that `prepare` gave.
  void reportExtents() {
    int64_t position = 0;
    for (Value output : results())
      for (Dim extent : shapeOf(output)) {
        if (bounds.varies(extent)) {
          Pointer extents =
              e.pointer(field(CallField::OutputDims), host.integer);
          e.store(e.value(e.index(extent)), extents + position);
        }
        ++position;
      }
  }

  HostEmitter &host;
  func::FuncOp function;
  Bounds bounds;
  Emitter e;
  Frame frame;
  /// Whether it calls its kernels through pieces, and those of the next piece.
  bool isLong = false;
  SmallVector<FusedOp> waiting;
  Pointer weights, symbols, arena;
  /// Of the buffers that have no fixed place in the arena or the weights.
  DenseMap<Value, Value> addresses;
  /// The results for which it has taken a block.
  DenseSet<Value> taken;
};

void HostEmitter::emitHostFunction(func::FuncOp function) {
  if (function == model)
    return FunctionEmitter(*this, function, Program::Run, std::nullopt)
        .emitWhole();
  SmallVector<Value> given(function.getArguments());
  llvm::append_range(given, function.front().back().getOperands());
  FunctionEmitter(*this, function, function.getName(), given).emitWhole();
}

} // namespace fusec::codegen
