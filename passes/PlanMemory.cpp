#include "fusec/Graph/Control.h"
#include "fusec/Passes/Passes.h"
#include "fusec/abi.h"

namespace fusec {

#define GEN_PASS_DEF_PLANMEMORYPASS
#include "fusec/Passes/Passes.h.inc"

namespace {

class Slots {
public:
  /// Prefers a free slot that is large enough, then any free slot.
  size_t take(Dim bytes) {
    if (free.empty()) {
      sizes.push_back({bytes});
      return sizes.size() - 1;
    }
    auto holds = [&](Dim size) { return provablyAtMost(bytes, size); };
    auto found = llvm::find_if(llvm::reverse(free), [&](size_t slot) {
      return llvm::any_of(sizes[slot], holds);
    });
    if (found == free.rend()) {
      found = free.rbegin();
      llvm::erase_if(sizes[*found],
                     [&](Dim size) { return provablyAtMost(size, bytes); });
      sizes[*found].push_back(bytes);
    }
    size_t slot = *found;
    free.erase(std::next(found).base());
    return slot;
  }

  void release(size_t slot) { free.push_back(slot); }

  /// Where each slot starts, and last, where they all end.
  Shape offsets() const {
    Shape starts{0};
    for (const Shape &candidates : sizes) {
      Dim size = candidates.front();
      for (Dim other : llvm::drop_begin(candidates))
        size = max(size, other);
      starts.push_back(starts.back() +
                       roundUp(size, FUSEC_WORKSPACE_ALIGNMENT));
    }
    return starts;
  }

private:
  /// Per slot, the sizes of which any may turn out the largest.
  std::vector<Shape> sizes;
  std::vector<size_t> free;
};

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

struct PlanMemory : impl::PlanMemoryPassBase<PlanMemory> {
  void runOnOperation() override {
    func::FuncOp model = getOperation();
    Bounds bounds(model);
    auto roomFor = [&](Value result) {
      Dim bytes = bounds.largest(byteSize(result));
      return isCarried(result) ? 2 * roundUp(bytes, FUSEC_WORKSPACE_ALIGNMENT)
                               : bytes;
    };
    auto writes = llvm::IsaPred<FusedOp, IfOp, LoopOp>;
    DenseMap<Value, Operation *> lastReader = findLastReaders(model.front());

    Slots slots;
    DenseMap<Value, size_t> slotOf;
    DenseMap<Operation *, SmallVector<Value, 4>> endsAt;
    for (Operation &op : model.front()) {
      for (Value result : llvm::map_range(op.getResults(), bufferOf))
        if (writes(&op) && !slotOf.contains(result) &&
            !isa<func::ReturnOp>(lastReader.at(result))) {
          slotOf[result] = slots.take(roomFor(result));
          endsAt[lastReader.at(result)].push_back(result);
        }
      // Only now, since nothing may write where it reads.
      for (Value buffer : endsAt.lookup(&op))
        slots.release(slotOf[buffer]);
    }

    Shape starts = slots.offsets();
    for (Operation &op : model.front()) {
      if (!writes(&op))
        continue;
      Shape offsets;
      for (Value result : llvm::map_range(op.getResults(), bufferOf))
        offsets.push_back(slotOf.contains(result) ? starts[slotOf[result]]
                                                  : -1);
      op.setAttr("offsets", DimsAttr::get(&getContext(), offsets));
    }
    model->setAttr(ArenaAttrName, DimsAttr::get(&getContext(), starts.back()));
  }
};

} // namespace
} // namespace fusec
