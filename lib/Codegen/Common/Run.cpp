// `run`, and a function like it for each branch and loop body.
#include "Host.h"

#include "fusec/abi.h"

namespace fusec::codegen {

/// Writes one of them. Like `run`, each returns null or a message.
class HostEmitter::FunctionEmitter {
public:
  FunctionEmitter(HostEmitter &host, func::FuncOp function)
      : host(host), function(function), bounds(function),
        e(*host.program.host, nameOf(function),
          SmallVector<Type>(argumentCount(), host.pointer), host.pointer),
        call(e.argument(0)), weights(bytes(e.argument(1))) {}

  void emit() {
    bool isModel = function == host.model;
    isModel ? enterModel() : enterCallee();
    e.bindSymbols(host.symbols, symbols.address);
    host.beginFunction(e, symbols.address, scratch);

    // `prepare` has checked the model's own.
    SmallVector<GuardOp> early = entryGuardsOf(function);
    if (!isModel)
      for (GuardOp guard : early)
        emit(guard);
    DenseSet<Operation *> checked(early.begin(), early.end());
    for (Operation &op : function.front())
      if (!checked.contains(&op))
        TypeSwitch<Operation *>(&op)
            .Case<FusedOp, GuardOp, BindOp, IfOp, LoopOp>(
                [&](auto step) { emit(step); });
    if (isModel)
      reportExtents();
    func::ReturnOp::create(e, null());
  }

private:
  /// The tensors follow these: the arguments, then the results.
  enum CalleeArgument : uint8_t { Call, Weights, Symbols, Scratch, Arena, Own };

  std::string nameOf(func::FuncOp callee) const {
    return callee == host.model ? "run" : callee.getName().str();
  }
  size_t argumentCount() {
    return function == host.model
               ? 2
               : Own + function.getNumArguments() + function.getNumResults();
  }
  Pointer bytes(Value address) { return e.pointer(address, e.getI8Type()); }
  Value field(size_t offset) {
    return loadField(e, call, offset, host.pointer);
  }
  Value null() { return LLVM::ZeroOp::create(e, host.pointer); }
  OperandRange results() { return function.front().back().getOperands(); }

  void enterModel() {
    arena = bytes(field(offsetof(FusecCall, workspace)));
    Pointer inputs =
        e.pointer(field(offsetof(FusecCall, inputs)), host.pointer);
    Pointer outputs =
        e.pointer(field(offsetof(FusecCall, outputs)), host.pointer);
    for (auto [index, input] : llvm::enumerate(function.getArguments()))
      addresses[input] = e.load(inputs + int64_t(index));
    for (auto [index, output] : llvm::enumerate(results()))
      addresses[bufferOf(output)] = e.load(outputs + int64_t(index));

    // The symbols that the run sets follow the caller's, in a copy.
    symbols = e.pointer(field(offsetof(FusecCall, symbols)), host.integer);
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

  void enterCallee() {
    symbols = e.pointer(e.argument(Symbols), host.integer);
    scratch = e.argument(Scratch);
    // As for `run`, LLVM's time on a long function grows faster than its gain.
    constexpr unsigned MostOptimizedKernels = 64;
    if (llvm::range_size(function.getOps<FusedOp>()) > MostOptimizedKernels)
      e.function()->setAttr("passthrough",
                            e.getStrArrayAttr({"noinline", "optnone"}));
    arena = bytes(e.argument(Arena));
    unsigned next = Own;
    for (Value input : function.getArguments())
      addresses[input] = e.argument(next++);
    for (Value output : results())
      addresses[bufferOf(output)] = e.argument(next++);
  }

  Value addressOf(Value tensor) {
    tensor = bufferOf(tensor);
    if (Value known = addresses.lookup(tensor))
      return known;
    if (auto constant = tensor.getDefiningOp<ConstantOp>())
      return (weights + host.offsetOf(constant)).address;
    return roomFor(cast<OpResult>(tensor)).address;
  }

  Values addressesOf(ValueRange tensors) {
    return llvm::map_to_vector<12>(
        tensors, [&](Value tensor) { return addressOf(tensor); });
  }

  Pointer roomFor(OpResult result) {
    auto offsets = result.getOwner()->getAttrOfType<DimsAttr>("offsets");
    return arena + e.index(offsets.getValue()[result.getResultNumber()]);
  }

  Pointer entryOf(StringRef symbol) {
    return symbols + (llvm::find(host.symbols, symbol) - host.symbols.begin());
  }

  Index readFlag(Value address) {
    return 0 < e.index(host.read(e, bytes(address)));
  }

  void emit(FusedOp kernel) {
    auto step = host.steps.find(kernel);
    if (step == host.steps.end())
      return;
    Values tensors = addressesOf(kernel.getInputs());
    tensors.append(addressesOf(kernel.getOutputs()));
    host.launch(e, kernel, step->second, tensors);
  }

  void emit(GuardOp guard) {
    Index fails = 0;
    for (Dim margin : guard.getMargins())
      fails = max(fails, e.index(margin) < 0);
    returnIf(e, fails, host.text(e, guard.getMessage()));
  }

  void emit(BindOp bind) {
    Index value = e.index(
        host.read(e, e.pointer(addressOf(bind.getValue()), host.integer)));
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
    Values arguments{call, weights.address, symbols.address, scratch,
                     (arena + e.index(ownArenaOf(function))).address};
    llvm::append_range(arguments, tensors);
    Value message =
        func::CallOp::create(e, nameOf(callee), host.pointer, arguments)
            .getResult(0);
    Value number = LLVM::PtrToIntOp::create(e, host.integer, message);
    returnIf(e, 0 < e.index(number), message);
  }

  /// Replaces the bounds that `prepare` gave.
  void reportExtents() {
    int64_t position = 0;
    for (Value output : results())
      for (Dim extent : shapeOf(output)) {
        if (bounds.varies(extent)) {
          Pointer extents =
              e.pointer(field(offsetof(FusecCall, output_dims)), host.integer);
          e.store(e.value(e.index(extent)), extents + position);
        }
        ++position;
      }
  }

  HostEmitter &host;
  func::FuncOp function;
  Bounds bounds;
  Emitter e;
  Value call, scratch;
  Pointer weights, symbols, arena;
  /// Of the buffers that have no fixed place in the arena or the weights.
  DenseMap<Value, Value> addresses;
};

void HostEmitter::emitHostFunction(func::FuncOp function) {
  FunctionEmitter(*this, function).emit();
}

} // namespace fusec::codegen
