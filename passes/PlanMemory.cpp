#include "Support/Arena.h"
#include "fusec/Graph/Addressing.h"
#include "fusec/Graph/Control.h"
#include "fusec/Passes/Passes.h"
#include "fusec/abi.h"

namespace fusec {

#define GEN_PASS_DEF_PLANMEMORYPASS
#include "fusec/Passes/Passes.h.inc"

namespace {

bool isCarried(Value value) {
  auto loop = value.getDefiningOp<LoopOp>();
  return loop && cast<OpResult>(value).getResultNumber() < loop.getCarried();
}

/// For each buffer, the last op that may read it.
DenseMap<Value, Operation *> findLastReaders(Block &body) {
  DenseMap<Value, Operation *> readers;
  auto note = [&](Value tensor, Operation *op) {
    Operation *&reader = readers[bufferOf(tensor)];
    if (!reader || reader->isBeforeInBlock(op))
      reader = op;
  };
  for (Operation &op : llvm::reverse(body)) {
    if (isa<ReshapeOp, MergeOp>(op))
      continue;
    for (Value operand : op.getOperands())
      note(operand, &op);
    for (Value result : op.getResults())
      note(result, &op);
    // A loop that doesn't run gives back its inputs.
    for (auto [input, result] : llvm::zip(op.getOperands(), op.getResults()))
      if (isCarried(result))
        note(input, readers.at(result));
  }
  return readers;
}

/// Whether `kernel` needs of its input `number` only the element that it is
/// about to store in its first result.
bool canUpdate(FusedOp kernel, unsigned number) {
  Value input = kernel.getOperand(number), result = kernel.getResult(0);
  ScheduleAttr schedule = kernel.getScheduleAttr();
  // A loop that doesn't run gives back its input, which may be this one.
  auto mayOverlap = [&](Value other) {
    return bufferOf(other) == bufferOf(input) || isCarried(bufferOf(other));
  };
  if (!schedule || !schedule.computesOnce() ||
      shapeOf(input) != shapeOf(result) ||
      shapeOf(input) != kernel.getDomain() ||
      byteSize(input) != byteSize(result) ||
      llvm::count_if(kernel.getInputs(), mayOverlap) > 1)
    return false;
  // A scatter starts from its source. Other anchors read theirs more than once.
  Addressing addressing(kernel);
  auto readsInStep = [](OpOperand &use) {
    Operation *user = use.getOwner();
    return !isa<AnchorOp>(user) ||
           (isa<ScatterOp>(user) && use.getOperandNumber() == 0);
  };
  auto isDense = [&](const Strided &place) {
    return place.offset == 0 && place.strides == stridesOf(shapeOf(input));
  };
  for (const auto &[tensor, place] : addressing.reads)
    if (place.buffer == number &&
        !(isDense(place) && llvm::all_of(tensor.getUses(), readsInStep)))
      return false;
  return !kernel.getAnchorAs<ReduceOp>() &&
         isDense(addressing.writes[0].second);
}

struct PlanMemory : impl::PlanMemoryPassBase<PlanMemory> {
  void runOnOperation() override {
    func::FuncOp model = getOperation();
    Bounds bounds(model);
    auto roomFor = [&](Value result) {
      Dim bytes = bounds.largest(byteSize(result));
      return isCarried(result) ? 2 * roundUp(bytes, FUSEC_WORKSPACE_ALIGNMENT)
                               : bytes;
    };
    DenseMap<Value, Operation *> lastReader = findLastReaders(model.front());
    DenseMap<Operation *, int64_t> steps;
    for (Operation &op : model.front())
      steps.try_emplace(&op, steps.size());

    std::vector<Buffer> buffers;
    DenseMap<Value, size_t> numbers;
    // A kernel's first result may take over from an input that dies there.
    auto inherit = [&](Value result) -> std::optional<size_t> {
      auto kernel = result.getDefiningOp<FusedOp>();
      if (!kernel || result != kernel.getResult(0))
        return std::nullopt;
      for (auto [number, input] : llvm::enumerate(kernel.getInputs()))
        if (Value old = bufferOf(input);
            numbers.contains(old) && !isCarried(old) &&
            lastReader.at(old) == kernel && canUpdate(kernel, number)) {
          kernel.setUpdates(number);
          return numbers.at(old);
        }
      return std::nullopt;
    };
    for (WriterOp op : model.getOps<WriterOp>())
      for (Value result : llvm::map_range(op->getResults(), bufferOf)) {
        Operation *last = lastReader.at(result);
        if (numbers.contains(result) || isa<func::ReturnOp>(last))
          continue;
        size_t number = inherit(result).value_or(buffers.size());
        if (number == buffers.size())
          buffers.push_back({roomFor(result), steps[op]});
        buffers[number].death = steps[last];
        numbers[result] = number;
      }

    Shape places = placeBuffers(buffers, Ranges(model));
    for (WriterOp op : model.getOps<WriterOp>()) {
      Shape offsets;
      for (Value result : llvm::map_range(op->getResults(), bufferOf))
        offsets.push_back(numbers.contains(result) ? places[numbers[result]]
                                                   : -1);
      op.setOffsetsAttr(DimsAttr::get(&getContext(), offsets));
    }
    model->setAttr(ArenaAttrName, DimsAttr::get(&getContext(), places.back()));
  }
};

} // namespace
} // namespace fusec
