// Runs a model, with its branches and loops.
#include "Primitives.h"

#include "fusec/Graph/Control.h"

namespace fusec {
namespace {

using reference::resolve;
using Tensors = SmallVector<HostTensor>;

llvm::Expected<Tensors> call(func::FuncOp function, ArrayRef<HostTensor> inputs,
                             Symbols &symbols, Substitute substitute = {});

int64_t scalarOf(const HostTensor &tensor) {
  return tensor.values<int64_t>()[0];
}

llvm::Error check(GuardOp guard, const Symbols &symbols) {
  for (Dim margin : guard.getMargins())
    if (resolve(margin, symbols) < 0)
      return llvm::createStringError(guard.getMessage());
  return llvm::Error::success();
}

void setSymbols(Operation *op, size_t which, Symbols &symbols) {
  Symbols before = symbols;
  for (auto [symbol, value] : valuesSetBy(op, which))
    symbols[symbol] = resolve(value, before);
}

llvm::Expected<Tensors> iterate(LoopOp loop, Tensors inputs, Symbols &symbols) {
  setSymbols(loop, 0, symbols);
  size_t carried = loop.getCarried();
  Tensors stacks;
  for (Value stack : loop.getOutputs().drop_front(carried))
    stacks.push_back(reference::allocate(stack, symbols));
  func::FuncOp body = calleesOf(loop)[0];
  for (int64_t step : llvm::seq(resolve(loop.getLimit()[0], symbols))) {
    if (loop.getConditional() && !scalarOf(inputs[0]))
      break;
    symbols[loop.getCounter()] = step;
    llvm::Expected<Tensors> results = call(body, inputs, symbols);
    if (!results)
      return results;
    setSymbols(loop, 1, symbols);
    std::copy_n(results->begin(), carried, inputs.begin());
    for (auto [stack, slice] :
         llvm::zip(stacks, llvm::drop_begin(*results, carried)))
      llvm::copy(slice.bytes(),
                 stack.bytes().begin() + step * slice.bytes().size());
  }
  inputs.truncate(carried);
  inputs.append(stacks);
  return inputs;
}

llvm::Expected<Tensors> execute(Operation *op, const Tensors &operands,
                                Symbols &symbols) {
  if (auto guard = dyn_cast<GuardOp>(op)) {
    if (llvm::Error error = check(guard, symbols))
      return error;
    return Tensors();
  }
  if (auto bind = dyn_cast<BindOp>(op)) {
    Bounds bounds(op->getParentOfType<func::FuncOp>());
    int64_t value = scalarOf(operands[0]);
    if (value < 0 || value > resolve(bounds.limitOf(bind.getSymbol()), symbols))
      return llvm::createStringError(bind.getMessage());
    symbols[bind.getSymbol()] = value;
    return Tensors();
  }
  if (isa<DeriveOp>(op))
    return Tensors();
  if (isa<IfOp>(op)) {
    size_t which = scalarOf(operands[0]) ? 0 : 1;
    llvm::Expected<Tensors> results =
        call(calleesOf(op)[which], ArrayRef(operands).drop_front(), symbols);
    if (results)
      setSymbols(op, which, symbols);
    return results;
  }
  if (auto loop = dyn_cast<LoopOp>(op))
    return iterate(loop, operands, symbols);
  return evaluate(op, operands, symbols);
}

llvm::Expected<Tensors> call(func::FuncOp function, ArrayRef<HostTensor> inputs,
                             Symbols &symbols, Substitute substitute) {
  for (GuardOp guard : entryGuardsOf(function))
    if (llvm::Error error = check(guard, symbols))
      return error;

  DenseMap<Value, HostTensor> values;
  for (auto [argument, input] : llvm::zip(function.getArguments(), inputs))
    values[argument] = input;
  auto operandsOf = [&](Operation &op) {
    Tensors operands;
    for (Value operand : op.getOperands())
      operands.push_back(substitute && !isa<func::ReturnOp>(op)
                             ? substitute(operand, values.at(operand))
                             : values.at(operand));
    return operands;
  };
  for (Operation &op : function.front().without_terminator()) {
    llvm::Expected<Tensors> results = execute(&op, operandsOf(op), symbols);
    if (!results)
      return results;
    for (auto [value, result] : llvm::zip(op.getResults(), *results))
      values[value] = result;
  }
  return operandsOf(function.front().back());
}

llvm::Expected<Symbols> bindSymbols(func::FuncOp model,
                                    ArrayRef<HostTensor> inputs) {
  if (inputs.size() != model.getNumArguments())
    return llvm::createStringError("the model takes " +
                                   Twine(model.getNumArguments()) + " inputs");
  Symbols symbols;
  auto bind = [&](Dim dim, int64_t extent) {
    std::optional<StringRef> name = dim.symbolName();
    return name ? symbols.try_emplace(*name, extent).first->second == extent
                : dim == extent;
  };
  for (auto [index, argument, input] :
       llvm::enumerate(model.getArguments(), inputs))
    if (elementOf(argument) != input.element() ||
        !llvm::equal(shapeOf(argument), input.shape(), bind))
      return llvm::createStringError("input " + Twine(index) +
                                     " has the wrong type, or is not " +
                                     toString(shapeOf(argument)));
  for (DeriveOp derive : model.getOps<DeriveOp>())
    symbols[derive.getSymbol()] =
        scalarOf(llvm::cantFail(evaluate(derive.getMap(), {}, symbols))[0]);
  for (StringRef part : SeedSymbols)
    symbols[part] = 0;
  return symbols;
}

} // namespace

llvm::Expected<Tensors> interpret(func::FuncOp model,
                                  ArrayRef<HostTensor> inputs,
                                  Substitute substitute) {
  llvm::Expected<Symbols> symbols = bindSymbols(model, inputs);
  if (!symbols)
    return symbols.takeError();
  return call(model, inputs, *symbols, substitute);
}

} // namespace fusec
