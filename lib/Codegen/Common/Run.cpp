// `run`, and a function like it for each branch and loop body.
#include "Host.h"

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
    e.bindSymbols(host.symbols, symbols.address);
    frame = {symbols.address, scratch,
             host.allocateFrame(e, symbols.address, scratch)};
  }

  void emitWhole() {
    bool isModel = function == host.model;
    bool isLong = llvm::range_size(function.getOps<KernelOp>()) > PieceKernels;
    if (isModel || isLong)
      e.leaveUnoptimized();

    // `prepare` has checked the model's own.
    SmallVector<GuardOp> early = entryGuardsOf(function);
    if (!isModel)
      for (GuardOp guard : early)
        emit(guard);
    DenseSet<Operation *> checked(early.begin(), early.end());
    SmallVector<KernelOp> waiting;
    for (Operation &op : function.front()) {
      if (auto kernel = dyn_cast<KernelOp>(op))
        waiting.push_back(kernel);
      if ((isPure(&op) || checked.contains(&op)) && !isa<func::ReturnOp>(op) &&
          waiting.size() < PieceKernels)
        continue;
      isLong ? callPiece(waiting) : launch(waiting);
      waiting.clear();
      TypeSwitch<Operation *>(&op).Case<GuardOp, BindOp, IfOp, LoopOp>(
          [&](auto step) { emit(step); });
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

  void enterModel() {
    arena = bytes(field(CallField::Workspace));
    Pointer inputs = e.pointer(field(CallField::Inputs), host.pointer);
    Pointer outputs = e.pointer(field(CallField::Outputs), host.pointer);
    for (auto [index, input] : llvm::enumerate(function.getArguments()))
      addresses[input] = e.load(inputs + int64_t(index));
    for (auto [index, output] : llvm::enumerate(results()))
      addresses[bufferOf(output)] = e.load(outputs + int64_t(index));

    // The symbols that the run sets follow the caller's, in a copy.
    symbols = e.pointer(field(CallField::Symbols), host.integer);
    int64_t given = std::ssize(symbolsOf(function)),
            all = std::ssize(host.symbols);
    if (all > given) {
      Pointer copy = e.pointer(
          LLVM::AllocaOp::create(e, host.pointer, host.integer, e.value(all)),
          host.integer);
      for (int64_t index : llvm::seq(given))
        e.store(e.load(symbols + index), copy + index);
      symbols = copy;
    }
    e.bindSymbols(host.symbols, symbols.address);
    scratch = (arena + e.index(host.arena)).address;
  }

  void enterCallee(ArrayRef<Value> given) {
    symbols = e.pointer(e.argument(Symbols), host.integer);
    scratch = e.argument(Scratch);
    arena = bytes(e.argument(Arena));
    for (auto [number, buffer] : llvm::enumerate(given))
      addresses[bufferOf(buffer)] = e.argument(Own + number);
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

  Pointer roomFor(OpResult result) {
    ArrayRef<Dim> offsets = *cast<WriterOp>(result.getOwner()).getOffsets();
    return arena + e.index(offsets[result.getResultNumber()]);
  }

  Pointer entryOf(StringRef symbol) {
    return symbols + (llvm::find(host.symbols, symbol) - host.symbols.begin());
  }

  Index readFlag(Value address) {
    return 0 < e.index(host.read(e, frame, bytes(address)));
  }

  void launch(ArrayRef<KernelOp> kernels) {
    for (KernelOp kernel : kernels)
      if (auto step = host.steps.find(kernel); step != host.steps.end())
        host.launch(e, frame, kernel, step->second,
                    addressesOf(tensorsOf(kernel)));
  }

  void callPiece(ArrayRef<KernelOp> kernels) {
    if (kernels.empty())
      return;
    llvm::SmallSetVector<Value, 8> given;
    for (KernelOp kernel : kernels)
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
    Index most = e.index(bounds.largest(Dim::symbol(bind.getSymbol())));
    e.store(e.value(clamp(value, 0, most)), entryOf(bind.getSymbol()));
    // What mentions the symbol can't be computed before this point.
    e.bindSymbols(host.symbols, symbols.address);
  }

  void emit(IfOp branch) {
    Index holds = readFlag(addressOf(branch.getCondition()));
    Values tensors = addressesOf(branch.getInputs());
    tensors.append(addressesOf(branch.getOutputs()));
    SmallVector<func::FuncOp, 2> callees = calleesOf(branch);
    Block *taken[] = {addBlock(e), addBlock(e)}, *after = addBlock(e);
    LLVM::CondBrOp::create(e, e.condition(holds), taken[0], taken[1]);
    for (auto [block, callee] : llvm::zip(taken, callees)) {
      e.setInsertionPointToEnd(block);
      emitCall(callee, tensors);
      LLVM::BrOp::create(e, after);
    }
    e.setInsertionPointToEnd(after);
  }

  void emit(LoopOp loop) {
    size_t carried = loop.getCarried();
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
    e.store(e.value(step), entryOf(loop.getCounter()));
    Values tensors = inputs;
    llvm::copy(current, tensors.begin());
    state = {e.value(step + 1)};
    for (auto [index, result, slice] : llvm::enumerate(
             loop.getOutputs(), calleesOf(loop)[0].getResultTypes())) {
      Dim size = product(shapeOf(slice)) * byteWidth(elementOf(result));
      Index offset =
          index < carried
              ? step % 2 * e.index(roundUp(size, FUSEC_WORKSPACE_ALIGNMENT))
              : step * e.index(size);
      tensors.push_back((roomFor(result) + offset).address);
      if (index < carried)
        state.push_back(tensors.back());
    }
    emitCall(calleesOf(loop)[0], tensors);
    LLVM::BrOp::create(e, state, head);

    e.setInsertionPointToEnd(after);
    for (auto [result, address] : llvm::zip(loop.getOutputs(), current))
      addresses[result] = address;
  }

  /// The callee's arena follows this function's.
  void emitCall(func::FuncOp callee, ValueRange tensors) {
    emitCall(callee.getName(), arena + e.index(ownArenaOf(function)), tensors);
  }

  void emitCall(StringRef name, Pointer room, ValueRange tensors) {
    Values arguments{e.argument(Call), weights.address, symbols.address,
                     scratch, room.address};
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
  Value scratch;
  Frame frame;
  Pointer weights, symbols, arena;
  /// Of the buffers that have no fixed place in the arena or the weights.
  DenseMap<Value, Value> addresses;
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
