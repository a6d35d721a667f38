#include "fusec/Driver/Report.h"

#include "fusec/Graph/Blocks.h"
#include "fusec/Graph/Control.h"
#include "fusec/Graph/Ranges.h"
#include "fusec/Passes/Passes.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

namespace fusec {

static Signature::Tensor describe(Value value, StringAttr name = {}) {
  Signature::Tensor tensor{name ? name.str() : "", abiType(elementOf(value))};
  for (Dim dim : shapeOf(value)) {
    tensor.dims.push_back(dim.isConstant() ? dim.constant() : -1);
    tensor.dimNames.push_back(dim.isConstant()   ? ""
                              : dim.symbolName() ? dim.symbolName()->str()
                                                 : dim.str());
  }
  return tensor;
}

Signature signatureOf(func::FuncOp model, StringRef name) {
  Signature signature{name.str()};
  for (StringRef symbol : symbolsOf(model))
    signature.symbols.push_back(symbol.str());
  for (auto [index, input] : llvm::enumerate(model.getArguments()))
    signature.inputs.push_back(describe(
        input, model.getArgAttrOfType<StringAttr>(index, NameAttrName)));
  for (auto [index, output] :
       llvm::enumerate(model.front().back().getOperands()))
    signature.outputs.push_back(describe(
        output, model.getResultAttrOfType<StringAttr>(index, NameAttrName)));
  return signature;
}

std::vector<SizeReport> sizesOf(func::FuncOp model) {
  std::vector<SizeReport> sizes;
  for (func::FuncOp function : functionsOf(model))
    for (Operation &op : function.front())
      for (StringRef symbol : symbolsSetBy(&op))
        if (Dim limit = Bounds(function).limitOf(symbol);
            !provablyAtMost(limit, 1))
          sizes.push_back({symbol.str(), describeNodes(op.getLoc()),
                           limit == LargestExtent &&
                               !Bounds(function).allowed(Dim::symbol(symbol))});
  return sizes;
}

static bool multipliesIntegers(FusedOp kernel) {
  auto product = kernel.getAnchorAs<ProductOp>();
  return product && elementOf(product->getResult(0)).isInteger() &&
         !(kernel.getPacking() && kernel.getPacking().getWinograd());
}

static StringRef whyNotInteger(FusedOp kernel) {
  auto product = kernel.getAnchorAs<ProductOp>();
  if (!product || multipliesIntegers(kernel))
    return "";
  if (elementOf(product->getResult(0)).isInteger())
    return "Winograd's algorithm in floats is faster on this processor";
  auto reason = product->getAttrOfType<StringAttr>(NotIntegerAttrName);
  return reason ? reason.getValue() : "";
}

Step stepOf(KernelOp kernel) {
  SmallVector<FusedOp, 2> stages = stagesOf(kernel);
  auto algorithms = llvm::map_range(stages, [](FusedOp stage) {
    return stage.getScheduleAttr().describe() +
           (multipliesIntegers(stage) ? " int" : "");
  });
  AnchorOp anchor = stages[0].getAnchor();
  return {anchor ? anchor.getKind().str() : "map",
          llvm::join(algorithms, " + "), toString(kernel.getDomain()),
          describeNodes(kernel.getLoc())};
}

namespace {

/// Follows a tensor back through reshapes, merges, branches and loops.
class Tracer {
public:
  explicit Tracer(func::FuncOp model) {
    for (auto [number, kernel] : llvm::enumerate(kernelsOf(model)))
      numbers[kernel] = number;
    for (func::FuncOp function : functionsOf(model))
      for (Operation &op : function.front())
        for (func::FuncOp callee : calleesOf(&op)) {
          for (auto [argument, input] :
               llvm::zip(callee.getArguments(),
                         op.getOperands().take_back(callee.getNumArguments())))
            passed[argument].push_back(input);
          for (auto [result, returned] :
               llvm::zip(op.getResults(), callee.front().back().getOperands()))
            passed[result].push_back(returned);
        }
  }

  OperandReport trace(Value tensor) const {
    OperandReport operand{describe(tensor).describe()};
    llvm::SetVector<Value> sources;
    sources.insert(tensor);
    for (size_t next = 0; next < sources.size(); ++next) {
      Value source = sources[next];
      if (Operation *op = source.getDefiningOp(); numbers.contains(op))
        operand.kernels.push_back(numbers.at(op));
      else if (passed.contains(source))
        sources.insert_range(passed.at(source));
      else if (op)
        sources.insert_range(op->getOperands());
      else
        operand.inputs.push_back(cast<BlockArgument>(source).getArgNumber());
    }
    return operand;
  }

private:
  DenseMap<Operation *, size_t> numbers;
  /// What a callee's argument, or a call's result, stands for.
  DenseMap<Value, SmallVector<Value, 2>> passed;
};

} // namespace

VariantReport describeKernels(func::FuncOp model, StringRef processor) {
  VariantReport variant{.processor = processor.str()};
  Dim arena = stackedArenaOf(model);
  variant.mostArenaBytes = Ranges(model).of(arena).high;
  BlockTable blocks(model, 0);
  variant.arenaIsFixed = arena.isConstant() && blocks.bounds().empty();
  for (std::optional<Dim> bytes : blocks.bounds())
    variant.mostArenaBytes += bytes ? Ranges(model).of(*bytes).high : INFINITY;
  Tracer tracer(model);
  for (KernelOp kernel : kernelsOf(model)) {
    KernelReport &report = variant.kernels.emplace_back();
    report.step = stepOf(kernel);
    report.nodes = nodesOf(kernel.getLoc());
    report.isMap = !stagesOf(kernel)[0].getAnchor();
    for (Value input : kernel->getOperands())
      report.operands.push_back(tracer.trace(input));
    for (Value result : kernel->getResults())
      report.results.push_back(describe(result).describe());
    if (auto reason = kernel->getAttrOfType<StringAttr>(UnfusedAttrName))
      report.refusal = reason.str();
    for (FusedOp stage : stagesOf(kernel)) {
      report.isInteger |= multipliesIntegers(stage);
      if (report.whyNotInteger.empty())
        report.whyNotInteger = whyNotInteger(stage);
    }
  }
  for (Value output : model.front().back().getOperands())
    variant.outputs.push_back(tracer.trace(output));
  return variant;
}

} // namespace fusec
