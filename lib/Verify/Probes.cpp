#include "Probes.h"

#include "fusec/Graph/Control.h"

#include "llvm/ADT/MapVector.h"

namespace fusec::verification {
namespace {

/// On a kernel, while it is scheduled: the number of each result's value.
constexpr StringLiteral ValuesAttrName = "fc.values";

/// The merge that `result` is a part of, or else itself.
Value wholeOf(Value result) {
  auto merge =
      result.hasOneUse() ? dyn_cast<MergeOp>(*result.user_begin()) : nullptr;
  return merge ? merge.getResult() : result;
}

void addOutputs(func::FuncOp model, ValueRange values) {
  Operation *end = model.front().getTerminator();
  end->insertOperands(end->getNumOperands(), values);
  Builder builder(model);
  DictionaryAttr name = builder.getDictionaryAttr(
      builder.getNamedAttr(NameAttrName, builder.getStringAttr("probe")));
  for (Type type : values.getTypes())
    std::ignore = model.insertResult(model.getNumResults(), type, name);
}

/// Kernels in branches and loop bodies have no probes.
std::string caveatOf(FusedOp kernel) {
  for (Value input : kernel->getOperands())
    if (Operation *op = storageOf(input).getDefiningOp();
        isa_and_present<IfOp, LoopOp>(op))
      return llvm::formatv("\n  note: it reads the result of {0}, so the fault "
                           "may be in one of that node's kernels",
                           describeNodes(op->getLoc()));
  return "";
}

/// The part of a merge that `result` fills.
SmallVector<Span> boxOf(OpResult result, const Inputs &inputs) {
  if (wholeOf(result) == result)
    return {};
  auto view = cast<FusedOp>(result.getOwner())
                  .getYielded()[result.getResultNumber()]
                  .getDefiningOp<ViewOp>();
  SmallVector<Span> box;
  for (auto [axis, start] : llvm::zip(view.getAxes(), view.getStarts()))
    box.push_back({inputs.resolve(-start).value_or(0),
                   inputs.resolve(shapeOf(view.getSource())[axis] - start)
                       .value_or(INT64_MAX)});
  return box;
}

/// The elements of `values` in the shape and type of `like`, if they fit.
HostTensor recast(const HostTensor &values, const HostTensor &like) {
  if (values.size() != like.size())
    return like;
  HostTensor result(like.shape(), like.element());
  if (like.element().isFloat())
    result.write(0, values.values<double>());
  else
    result.write(0, values.values<int64_t>());
  return result;
}

} // namespace

llvm::Expected<SmallVector<HostTensor>>
interpretStage(func::FuncOp model, const Inputs &inputs, MLIRContext &context,
               const Overrides &overrides) {
  // In the module, where the functions that it calls are.
  OwningOpRef<func::FuncOp> copy =
      cast<func::FuncOp>(OpBuilder(model).clone(*model));
  dissolveKernels(*copy);
  DenseMap<Value, HostTensor> others;
  for (const auto &[number, tensor] : overrides)
    others[copy->front().back().getOperand(number)] = tensor;
  auto outputs =
      interpret(*copy, inputs, [&](Value value, const HostTensor &own) {
        return others.contains(value) ? recast(others.at(value), own) : own;
      });
  if (outputs)
    for (HostTensor &output : *outputs)
      output = toTensor(context, toArray(output));
  return outputs;
}

void Probes::beforePass(Phase phase, func::FuncOp model) {
  if (phase == Phase::Schedule && !std::exchange(hasInterpreted, true))
    interpretKernels(model);
  if (phase == Phase::PlanMemory)
    exposeResults(model);
}

void Probes::isolateKernels(ArrayRef<HostTensor> actual) {
  for (const Probe &probe : std::exchange(probes, {}))
    overrides[probe.value] = actual[probe.output];
  hasInterpreted = false;
  failure.clear();
}

void Probes::interpretKernels(func::FuncOp model) {
  outputCount = model.getNumResults();
  IRMapping copies;
  OwningOpRef<func::FuncOp> copy =
      cast<func::FuncOp>(OpBuilder(model).clone(*model, copies));
  llvm::MapVector<Value, int64_t> wanted;
  for (FusedOp kernel : model.getOps<FusedOp>()) {
    SmallVector<int64_t> numbers;
    for (Value result : kernel.getOutputs())
      numbers.push_back(wanted
                            .try_emplace(copies.lookup(wholeOf(result)),
                                         outputCount + wanted.size())
                            .first->second);
    kernel->setAttr(ValuesAttrName,
                    DenseI64ArrayAttr::get(model.getContext(), numbers));
  }
  addOutputs(*copy, llvm::to_vector(wanted.keys()));
  if (llvm::Error error =
          interpretStage(*copy, inputs, context, overrides).moveInto(values))
    failure = toString(std::move(error));
}

void Probes::exposeResults(func::FuncOp model) {
  DenseMap<Value, size_t> outputOf;
  for (OpOperand &output : model.front().back().getOpOperands())
    outputOf[bufferOf(output.get())] = output.getOperandNumber();
  SmallVector<Value> added;
  for (auto [index, kernel] : llvm::enumerate(model.getOps<FusedOp>())) {
    // A kernel that packs weights has none.
    auto numbers =
        cast_if_present<DenseI64ArrayAttr>(kernel->removeAttr(ValuesAttrName));
    if (!numbers)
      continue;
    Step step = stepOf(kernel);
    for (auto [result, number] :
         llvm::zip(kernel->getResults(), numbers.asArrayRef())) {
      auto [entry, isNew] = outputOf.try_emplace(
          bufferOf(result), model.getNumResults() + added.size());
      if (isNew)
        added.push_back(wholeOf(result));
      probes.push_back(
          {llvm::formatv("kernel {0} ({1}, {2}) is the first that differs: "
                         "{3}{4}\n  note: its result {5} is wrong",
                         index, step.kind, step.algorithm, step.nodes,
                         caveatOf(kernel), result.getResultNumber()),
           entry->second, size_t(number), boxOf(result, inputs),
           isa<EncodeOp>(
               kernel.getYielded()[result.getResultNumber()].getDefiningOp())});
    }
  }
  addOutputs(model, added);
}

std::string Probes::findWrongKernel(ArrayRef<HostTensor> actual,
                                    Tolerance tolerance) const {
  for (const Probe &probe : probes) {
    Comparison comparison =
        compare(actual[probe.output], values[probe.value],
                probe.isImage ? tolerance.forPixels() : tolerance, probe.box);
    if (!comparison.difference.empty())
      return probe.subject + ": " + comparison.difference;
  }
  return "";
}

} // namespace fusec::verification
