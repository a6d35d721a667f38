#include "Support/KernelBuilder.h"
#include "fusec/Passes/Passes.h"

namespace fusec {

#define GEN_PASS_DEF_PLACECONCATSPASS
#include "fusec/Passes/Passes.h.inc"

namespace {

/// Each result is one more store in a kernel's epilogue.
constexpr unsigned MostResults = 4;

/// Whether the kernel that computes `part` can also write it elsewhere.
bool canPlace(Value part) {
  auto kernel = cast<FusedOp>(part.getDefiningOp());
  return !kernel.getAnchorAs<SerialOp>() &&
         kernel.getNumResults() < MostResults &&
         !kernel.getYielded()[cast<OpResult>(part).getResultNumber()]
              .getDefiningOp<ViewOp>();
}

/// For each of `parts`, whether a kernel computes it with no barrier between
/// there and `concat`. Before one, the concat's extents may be unknown.
SmallVector<bool> findNear(ArrayRef<Value> parts, Operation *concat) {
  DenseSet<Operation *> unseen;
  for (Value part : parts)
    if (auto kernel = part.getDefiningOp<FusedOp>())
      unseen.insert(kernel);
  for (Operation *op = concat->getPrevNode(); !unseen.empty() && !isBarrier(op);
       op = op->getPrevNode())
    unseen.erase(op);
  SmallVector<bool> isNear;
  for (Value part : parts)
    isNear.push_back(part.getDefiningOp<FusedOp>() &&
                     !unseen.contains(part.getDefiningOp()));
  return isNear;
}

/// Gives the kernel of `part` a result like `whole`, with `part` from `start`.
void place(OpResult part, Type whole, size_t axis, Dim start, OpOperand &slot) {
  auto old = cast<FusedOp>(part.getOwner());
  Operation *yield = old.getBody().getTerminator();
  Value value = yield->getOperand(part.getResultNumber());
  GraphBuilder builder(yield);
  SmallVector<ViewAxis> axes = GraphBuilder::wholeAxes(value);
  axes[axis] = {int64_t(axis), shapeOf(whole)[axis], -start};
  Value padded = builder.view(
      value, axes, builder.getZeroAttr(scalarType(elementOf(value))));
  slot.set(addResult(part, padded, /*replaces=*/part.hasOneUse()));
}

/// The inputs of `kernel` that it joins, if it does nothing else.
SmallVector<Value> partsOf(FusedOp kernel) {
  auto concat = kernel.getAnchorAs<ConcatOp>();
  if (!concat || kernel.getNumResults() != 1 ||
      llvm::any_of(kernel.getBody(),
                   llvm::IsaPred<MapOp, ViewOp, DecodeOp, EncodeOp>))
    return {};
  return llvm::map_to_vector(
      llvm::seq(concat.getNumOperands()),
      [&](unsigned i) { return anchorInput(kernel, i); });
}

void dissolve(FusedOp kernel) {
  SmallVector<Value> parts = partsOf(kernel);
  Value whole = kernel.getResult(0);
  SmallVector<bool> isNear = findNear(parts, kernel);
  size_t placeable = 0;
  for (auto [part, near] : llvm::zip(parts, isNear))
    placeable += near && canPlace(part) ? 1 : 0;
  if (parts.empty() || 2 * placeable < parts.size() ||
      llvm::any_of(
          parts,
          [&](Value part) { return elementOf(part) != elementOf(whole); }))
    return;

  size_t axis = kernel.getAnchorAs<ConcatOp>().getAxis();
  GraphBuilder builder(kernel);
  auto merge = MergeOp::create(builder, whole.getType(), parts);
  whole.replaceAllUsesWith(merge);
  kernel.erase();
  Dim start;
  for (OpOperand &slot : merge->getOpOperands()) {
    if (!isNear[slot.getOperandNumber()] || !canPlace(slot.get())) {
      FusedOp copy = buildCopy(slot.get(), merge);
      copy->setLoc(merge.getLoc());
      slot.set(copy.getResult(0));
    }
    Dim extent = shapeOf(slot.get())[axis];
    place(cast<OpResult>(slot.get()), merge.getType(), axis, start, slot);
    start = start + extent;
  }
}

struct PlaceConcats : impl::PlaceConcatsPassBase<PlaceConcats> {
  void runOnOperation() override {
    // Placing replaces only earlier kernels.
    for (FusedOp kernel :
         llvm::make_early_inc_range(getOperation().getOps<FusedOp>()))
      dissolve(kernel);
  }
};

} // namespace
} // namespace fusec
