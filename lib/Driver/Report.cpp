#include "fusec/Driver/Report.h"

#include "fusec/Graph/Blocks.h"
#include "fusec/Graph/Control.h"
#include "fusec/Graph/Group.h"
#include "fusec/Graph/Ranges.h"
#include "fusec/Passes/Passes.h"

#include "llvm/ADT/SetVector.h"

#include <map>

namespace fusec {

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

Step stepOf(FusedOp kernel) {
  AnchorOp anchor = kernel.getAnchor();
  return {anchor               ? anchor.getKind().str()
          : kernel.getGather() ? "gather"
                               : "map",
          kernel.getScheduleAttr().describe() +
              (multipliesIntegers(kernel) ? " int" : ""),
          toString(kernel.getDomain()), describeNodes(kernel.getLoc())};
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

  size_t numberOf(FusedOp kernel) const { return numbers.at(kernel); }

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

/// The arena, and the model's own blocks at the sizes that a run gives them.
Dim memoryOf(func::FuncOp model) {
  std::map<int64_t, Dim> blocks;
  for (WriterOp op : model.getOps<WriterOp>())
    for (OpResult result : op->getResults())
      if (std::optional<LateResult> late = lateResultOf(result))
        blocks[late->block] = max(blocks[late->block], late->taken.value_or(0));
  Dim bytes = stackedArenaOf(model);
  for (Dim block : llvm::make_second_range(blocks))
    bytes = bytes + block;
  return bytes;
}

GroupReport describeGroup(const Group &group, const Tracer &tracer,
                          ArrayRef<KernelReport> kernels) {
  GroupReport report{tracer.numberOf(group.kernels.front()),
                     tracer.numberOf(group.kernels.back())};
  auto isFromGroup = [&](const OperandReport &operand) {
    return llvm::any_of(operand.kernels, [&](size_t writer) {
      return report.first <= writer && writer <= report.last;
    });
  };
  for (size_t number : llvm::seq(report.last + 1, kernels.size()))
    if (!kernels[number].whyNotGrouped.empty() &&
        llvm::any_of(kernels[number].operands, isFromGroup))
      report.endedBy.push_back(number);
  return report;
}

} // namespace

VariantReport describeKernels(func::FuncOp model, StringRef processor) {
  VariantReport variant{.processor = processor.str()};
  Dim arena = stackedArenaOf(model);
  variant.mostArenaBytes = Ranges(model).of(arena).high;
  BlockTable blocks(model, 0);
  variant.arenaIsFixed = arena.isConstant() && blocks.bounds().empty();
  for (std::optional<Dim> bytes : blocks.bounds())
    variant.mostArenaBytes += bytes ? Ranges(model).of(*bytes).high : INFINITY;
  variant.arena = simplify(memoryOf(model));
  Tracer tracer(model);
  for (FusedOp kernel : kernelsOf(model)) {
    KernelReport &report = variant.kernels.emplace_back();
    report.step = stepOf(kernel);
    report.nodes = nodesOf(kernel.getLoc());
    report.isMap = !kernel.getAnchor() && !kernel.getGather();
    for (Value input : kernel->getOperands())
      report.operands.push_back(tracer.trace(input));
    for (Value result : kernel->getResults())
      report.results.push_back(describe(result).describe());
    if (auto reason = kernel->getAttrOfType<StringAttr>(UnfusedAttrName))
      report.refusal = reason.str();
    if (auto reason = kernel->getAttrOfType<StringAttr>(UngroupedAttrName))
      report.whyNotGrouped = reason.str();
    report.isInteger = multipliesIntegers(kernel);
    report.whyNotInteger = whyNotInteger(kernel);
  }
  for (func::FuncOp function : functionsOf(model))
    for (GroupOp op : function.getOps<GroupOp>())
      variant.groups.push_back(
          describeGroup(Group(op), tracer, variant.kernels));
  for (Value output : model.front().back().getOperands())
    variant.outputs.push_back(tracer.trace(output));
  return variant;
}

} // namespace fusec
